"""`myriad app new`, and an app's file as the commands take it."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.apps import app_view as view
from myriad_ops.cli.output import JsonFlag, note, print_json

if TYPE_CHECKING:
    from myriad.apps import AppSource
    from myriad_toolkit.workflows.scope import CheckedApp

AppFile = Annotated[Path, typer.Argument(metavar="APP.yaml", help="Or the folder that holds it.")]
_LONGEST_DESCRIPTION = 1000


def read(file: Path) -> tuple["AppSource", "CheckedApp"]:
    from myriad.specs.apps import lines_of, load_app, spec_file
    from myriad_toolkit.apps.validation import check_offline

    source = load_app(file)
    with lines_of(spec_file(file)):
        return source, check_offline(source)


def new(
    folder: Annotated[Path, typer.Argument(help="Where to write it. It also names the app.")],
    description: Annotated[str, typer.Argument(help="What it should do, in one sentence.")] = "",
    template: Annotated[
        str | None, typer.Option(help="Instead: chat (the default), ask, review or agent.")
    ] = None,
    model: Annotated[
        str, typer.Option(help="The model that the app asks.")
    ] = "HuggingFaceTB/SmolLM2-360M-Instruct",
    knowledge: Annotated[str, typer.Option(help="The knowledge base that it searches.")] = "docs",
    drafter: Annotated[
        str | None, typer.Option(help="A served model to read the description, instead of rules.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Start an app from a template, or draft one from a description."""
    from myriad.specs.apps import SPEC_FILE
    from myriad.specs.chat import ModelName
    from myriad.validation import Name, validate
    from myriad_toolkit.drafting import folders

    if " " in folder.name.strip() and not description:
        raise InvalidInput(f"Name a folder first: myriad app new my-app {shlex.quote(str(folder))}")
    settings = {
        "name": validate(Name, folder.resolve().name, lambda _: "FOLDER"),
        "model": validate(ModelName, model, lambda _: "--model"),
        "knowledge": validate(Name, knowledge, lambda _: "--knowledge"),
    }
    if sentence := " ".join(description.split()):
        if template:
            raise InvalidInput("Give a description or --template, not both.")
        files = _drafted(sentence, drafter, settings)
    elif drafter:
        raise InvalidInput("--drafter needs a description to read.")
    else:
        files = folders.from_template(template or "chat", **settings)
    folders.write_folder(folder, files)

    blocks = list(read(folder)[1].blocks.values())
    if as_json:
        print_json({"name": settings["name"], "file": folder / SPEC_FILE, "blocks": blocks})
    else:
        view.print_blocks(blocks)
    note(f"\nWrote {folder / SPEC_FILE}. Next: myriad app deploy {shlex.quote(str(folder))}")


def _drafted(sentence: str, drafter: str | None, settings: dict[str, str]) -> dict[str, str]:
    from myriad_toolkit.drafting.composer import compose
    from myriad_toolkit.drafting.folders import from_spec
    from myriad_toolkit.drafting.outline import outline_by_model, outline_by_rules

    if len(sentence) > _LONGEST_DESCRIPTION or not sentence.isprintable():
        raise InvalidInput(f"Describe it in at most {_LONGEST_DESCRIPTION:,} printable characters.")
    if drafter:
        with myriad.Client() as client:
            outline = outline_by_model(sentence, client, drafter)
    else:
        outline = outline_by_rules(sentence)
    return from_spec(compose(outline, description=sentence, **settings).build().spec)
