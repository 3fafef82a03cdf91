"""An app's file, as the commands take it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from myriad.apps import AppSource
    from myriad_toolkit.workflows.scope import CheckedApp

AppFile = Annotated[Path, typer.Argument(metavar="APP.yaml", help="Or the folder that holds it.")]


def read(file: Path) -> tuple["AppSource", "CheckedApp"]:
    from myriad.specs.apps import lines_of, load_app, spec_file
    from myriad_toolkit.apps.validation import check_offline

    source = load_app(file)
    with lines_of(spec_file(file)):
        return source, check_offline(source)
