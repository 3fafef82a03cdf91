"""A batch script as the spec of a command."""

import hmac
import logging
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.documents import parse_document
from myriad.files.text import read_text
from myriad.sbatch.allocation import KEY_VARIABLE, SCRIPT_VARIABLE, SET_VARIABLES
from myriad.sbatch.directives import Directives, Server, fields_of
from myriad.specs.real_jobs import CommandSpec
from myriad.validation import field_name, validate

_log = logging.getLogger(__name__)

# It travels as a variable, which viewers cannot read: scripts often hold keys.
_LONGEST_SCRIPT_BYTES = 64_000
_LAUNCHER = ("python3", "-E", "-P", "-m", "myriad.sbatch.launcher")
_ABSENT_COMMAND = re.compile(
    r"(?:^|[;&|(`])[ \t]*(module|mpirun|mpiexec|sbatch|sbcast|scancel|squeue|sacct|sinfo"
    r"|scontrol(?! +show +hostname))\s",
    re.MULTILINE,
)
_START_OF_PATH = re.compile(r'(?<![\w./~$}+-])(?:\./|\$\{?SLURM_SUBMIT_DIR\}?"?/)?([\w.+-]+)')
# A script gets the same key each time that one program reads it, so that a request can be repeated.
_SALT = secrets.token_bytes(32)


def read_batch_script(path: Path, server: Server | None = None) -> CommandSpec:
    """Logs a warning for each thing that it cannot translate."""
    script = read_text(path, 4 * _LONGEST_SCRIPT_BYTES)
    if len(script.encode()) > _LONGEST_SCRIPT_BYTES:
        problem = "longer than the limit of 64 kB. Move some of it to a file that it runs"
        raise InvalidInput(f"{path}: {problem}.", "FILE_TOO_LARGE")
    commands = re.sub(r"^[ \t]*#.*", "", script, flags=re.MULTILINE)
    if not commands.strip() or "\0" in script:
        raise InvalidInput(f"{path}: this is not a script with a command to run.", "INVALID_SPEC")
    given = Directives(path, script)
    fields = fields_of(given, path.name, server)
    own, notes = _own_fields(path, script), [*given.notes, *_what_it_lacks(path, commands)]
    if "files" not in own and (files := _named_files(commands, path)):
        own["files"] = {name: str(each) for name, each in files.items()}
        notes.append(f"{path}: sending {', '.join(files)}. For others, add `#MYRIAD files: […]`.")
    own_env = own.pop("env", None) or {}
    if not isinstance(own_env, dict):
        raise InvalidInput(f"{path}: env: should be `NAME: value` pairs.", "INVALID_SPEC")
    key = hmac.new(_SALT, script.encode(), "sha256").hexdigest()
    fields["env"] |= own_env | {SCRIPT_VARIABLE: script.lstrip(), KEY_VARIABLE: key}
    spec = validate(CommandSpec, fields | own | {"command": _LAUNCHER}, lambda _: str(path))
    for note in notes:
        _log.warning(note)
    return spec


def _own_fields(path: Path, script: str) -> dict[str, Any]:
    """`#MYRIAD field: value` lines, which Slurm takes for comments."""
    found = (re.match(r"#MYRIAD\s+(.*)", line) for line in script.split("\n"))
    if not (text := "\n".join(each[1] if each else "" for each in found)).strip():
        return {}
    fields = {field_name(name): value for name, value in parse_document(path, text).data.items()}
    for name in sorted(fields.keys() & {"kind", "command"}):
        raise InvalidInput(f"{path}: #MYRIAD cannot set {name}.", "INVALID_SPEC")
    return fields


def _what_it_lacks(path: Path, commands: str) -> Iterator[str]:
    if absent := sorted(set(_ABSENT_COMMAND.findall(commands))):
        yield f"{path}: not translated, and so run as the node has them: {', '.join(absent)}."
    used, assigned = (
        set(re.findall(pattern, commands)) for pattern in (r"\$\{?(SLURMD?_\w+)", r"\b(SLURM\w+)=")
    )
    if unset := sorted(used - assigned - SET_VARIABLES):
        yield f"{path}: not translated, and so not set: {', '.join(unset)}."


def _named_files(commands: str, script: Path) -> dict[str, Path]:
    """No file system is shared, so what the script names by a relative path goes with it.

    A whole folder might be someone's home. Python files bring those that they could import.
    """
    words = set(_START_OF_PATH.findall(commands))
    modules = set(re.findall(r"\s-m\s+(\w+)", commands))
    found: dict[str, Path] = {}
    for folder in (Path.cwd(), script.absolute().parent):
        present = set(os.listdir(folder)) - {script.name, *found}  # noqa: PTH208
        names = present & (words | modules | {f"{module}.py" for module in modules})
        # A bare word such as `echo data` is no path, unless it is a file's or has a slash.
        names = {name for name in names if _is_meant(folder / name, commands, modules)}
        if any(name.endswith(".py") for name in names):
            names |= {name for name in present if _is_importable(folder / name)}
        found |= {name: folder / name for name in sorted(names)}
    return found


def _is_meant(path: Path, commands: str, modules: set[str]) -> bool:
    name = re.escape(path.name)
    as_folder = re.search(rf"(\./|\bcd +|\s--?[\w-]+[ =]){name}(?![\w.+-])|{name}/", commands)
    return path.is_file() or (path.is_dir() and bool(as_folder or path.name in modules))


def _is_importable(path: Path) -> bool:
    return os.path.isfile(path if path.suffix == ".py" else path / "__init__.py")  # noqa: PTH113
