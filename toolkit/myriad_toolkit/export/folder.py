"""The files of an export."""

import re
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from myriad.apps import AppSource
from myriad.errors import InvalidInput
from myriad.specs.apps import SPEC_FILE
from myriad_toolkit.apps.validation import check_offline, unpack
from myriad_toolkit.drafting.folders import from_spec
from myriad_toolkit.export.keys import secrets_of, without_keys

# Of the spec and its files, so that none of those can clash with the export's own.
APP_FOLDER = "app"
_TEMPLATES = Path(__file__).with_name("templates")
_RENDERED = {
    "README.md": "README.md.jinja",
    "Dockerfile": "Dockerfile.jinja",
    ".dockerignore": "dockerignore.jinja",
    "requirements.txt": "requirements.txt.jinja",
}


@dataclass(frozen=True, kw_only=True)
class Export:
    name: str
    folder: Path
    files: list[str]
    # What it needs where it runs.
    models: list[str]
    knowledge: list[str]
    secrets: list[str]
    # Those of the secrets that took the place of a key in the spec.
    replaced: list[str]


def export(source: AppSource, folder: Path) -> Export:
    """`folder` must be new or empty."""
    checked = check_offline(source)
    source, replaced = without_keys(source)
    spec = {SPEC_FILE: from_spec(source.spec)[SPEC_FILE].encode()}
    files = {f"{APP_FOLDER}/{name}": content for name, content in (source.files | spec).items()}
    result = Export(
        name=checked.spec.name,
        folder=folder,
        files=sorted([*_RENDERED, *files]),
        models=sorted(checked.models),
        knowledge=sorted(checked.knowledge),
        secrets=secrets_of(source),
        replaced=replaced,
    )
    _write(_rendered(result) | files, folder)
    return result


def _rendered(app: Export) -> dict[str, bytes]:
    templates = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    # Docker allows fewer characters in a name than we do.
    image = "-".join(re.findall(r"[a-z0-9]+", app.name.lower())) or "app"
    return {
        name: templates.get_template(template).render(app=app, image=image).encode()
        for name, template in _RENDERED.items()
    }


def _write(files: dict[str, bytes], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidInput(f"{folder} is not empty. Choose another folder.", "FILE_EXISTS")
        unpack(files, folder)
    except OSError as error:
        raise InvalidInput(f"Cannot write {folder}: {error.strerror}.", "UNWRITABLE_FILE") from None
