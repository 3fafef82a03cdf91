"""The files of a new app."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from myriad.errors import InvalidInput, suggest
from myriad.specs.apps import SPEC_FILE

_TEMPLATES = Path(__file__).with_name("templates")
# Templates, and text that YAML 1.2 might read as something else. PyYAML knows only 1.1.
_NOT_PLAIN = re.compile(r"\{\{|^[-+.\d]|^(?i:true|false|null)$|[\x85\xa0\u2028\u2029]")


def from_template(template: str, **settings: str) -> dict[str, str]:
    """Its files, in which each field named in `settings` has that value. Comments stay."""
    folders = {folder.name: folder for folder in sorted(_TEMPLATES.iterdir())}
    if (folder := folders.get(template.lower())) is None:
        raise InvalidInput(f"--template: unknown name. {suggest(template, folders)}")
    files = {path.name: path.read_text() for path in sorted(folder.iterdir()) if path.is_file()}
    setting = re.compile(rf"^( *)({'|'.join(settings)}): .*", re.MULTILINE)
    files[SPEC_FILE] = setting.sub(
        lambda found: f"{found[1]}{found[2]}: {_scalar(settings[found[2]])}", files[SPEC_FILE]
    )
    return files


def from_spec(spec: Mapping[str, Any]) -> dict[str, str]:
    first = {name: spec[name] for name in ("name", "description") if name in spec}
    rest = {name: value for name, value in spec.items() if name not in first}
    parts = (
        yaml.dump(part, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        for part in (first, rest)
    )
    # Escaped, or the reader would take a no-break space for a plain one that was pasted.
    return {SPEC_FILE: "\n".join(parts).replace("\xa0", "\\_")}


def write_folder(folder: Path, files: Mapping[str, str]) -> None:
    if taken := [folder / name for name in files if (folder / name).exists()]:
        raise InvalidInput(f"{taken[0]} exists. Choose another folder.", "FILE_EXISTS")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"Cannot write {folder}: {error.strerror}.", "UNWRITABLE_FILE") from None


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./-]+", text) and not _NOT_PLAIN.search(text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


class _Dumper(yaml.SafeDumper):
    """Writes templates and lists as the manual does."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        is_quoted = tag.endswith(":str") and _NOT_PLAIN.search(value)
        return super().represent_scalar(tag, value, '"' if is_quoted else style)

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)
