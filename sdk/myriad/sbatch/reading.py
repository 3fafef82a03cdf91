"""A batch script as the spec of a command."""

import hmac
import logging
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.documents import parse_document
from myriad.files.text import read_text
from myriad.sbatch import shell
from myriad.sbatch.allocation import (
    FOLDER_VARIABLE,
    KEY_VARIABLE,
    LOGIN_VARIABLE,
    SCRIPT_VARIABLE,
    SET_VARIABLES,
)
from myriad.sbatch.destination import Destination, Server, destination_of
from myriad.sbatch.directives import Directives
from myriad.sbatch.job_fields import fields_of
from myriad.specs.real_jobs import CommandSpec
from myriad.validation import field_name, validate

_log = logging.getLogger(__name__)

# It travels as a variable, which colleagues cannot read: scripts often hold keys.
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


def read_batch_script(
    path: Path, server: Server | None = None, arguments: Sequence[str] = ()
) -> CommandSpec:
    """Logs a warning for each thing that it cannot translate."""
    script = read_text(path, 4 * _LONGEST_SCRIPT_BYTES)  # It may be in UTF-32.
    if len(script.encode()) > _LONGEST_SCRIPT_BYTES:
        problem = "longer than the limit of 64 kB. Move some of it to a file that it runs"
        raise InvalidInput(f"{path}: {problem}.", "FILE_TOO_LARGE")
    commands = re.sub(r"^[ \t]*#.*", "", script, flags=re.MULTILINE)
    if not commands.strip() or "\0" in script:
        raise InvalidInput(f"{path}: this is not a script with a command to run.", "INVALID_SPEC")
    given, own = Directives(path, script), _own_fields(path, script)
    destination = destination_of(given, own, server)
    fields = fields_of(given, path.name, destination, server)
    notes = list(_what_it_lacks(commands, fields["env"], destination))
    works_in_place, words = FOLDER_VARIABLE in fields["env"], " ".join([commands, *arguments])
    if "files" not in own and not works_in_place and (files := _named_files(words, path)):
        own["files"] = {name: str(each) for name, each in files.items()}
        notes.append(f"sending {', '.join(files)}. For others, add `#MYRIAD files: […]`.")
    key = hmac.new(_SALT, script.encode(), "sha256").hexdigest()
    env = fields["env"] | own.pop("env") | {SCRIPT_VARIABLE: script.lstrip(), KEY_VARIABLE: key}
    fields |= own | {"env": env, "command": (*_LAUNCHER, *arguments)}
    spec = validate(CommandSpec, fields, lambda _: str(path))
    fields["env"] |= _from_this_shell(path, spec, commands, given, destination, notes)
    spec = validate(CommandSpec, fields, lambda _: str(path))
    for note in (*given.notes, *(f"{path}: {note}" for note in notes)):
        _log.warning(note)
    return spec


def _from_this_shell(
    path: Path,
    spec: CommandSpec,
    commands: str,
    given: Directives,
    destination: Destination,
    notes: list[str],
) -> dict[str, str]:
    """Further variables, which give way to all that the job sets."""
    taken = {*spec.env, *spec.secrets, *spec.sweep}
    environment = {name: value for name, value in os.environ.items() if name not in taken}
    sends_all = "ALL" in (given.peek("export") or "ALL").upper().split(",")
    variables, keys = shell.named_in(commands if sends_all else "", environment)
    if variables:
        notes.append(f"sending this shell's {', '.join(variables)}.")
    if keys:  # With one left empty, `rm -r $SCRATCH/$RUN` would remove too much.
        raise InvalidInput(
            f"{path}: it reads what may be a key from this shell: {', '.join(keys)}. Store each "
            f"with `myriad secret set`, and add `#MYRIAD secrets: [{', '.join(keys)}]`. Send one "
            f"that is no key with `#SBATCH --export=ALL,{keys[0]}`.",
            "INVALID_SPEC",
        )
    if destination.is_own_slurm:
        has_own_software = spec.setup or spec.requirements
        login = shell.login_of(environment, sends_all and not has_own_software)
        variables[LOGIN_VARIABLE] = shell.packed(login)
    return variables


def _own_fields(path: Path, script: str) -> dict[str, Any]:
    """`#MYRIAD field: value` lines, which Slurm takes for comments."""
    found = (re.match(r"#MYRIAD\s+(.*)", line) for line in script.split("\n"))
    if not (text := "\n".join(each[1] if each else "" for each in found)).strip():
        return {"env": {}}
    fields = {field_name(name): value for name, value in parse_document(path, text).data.items()}
    for name in sorted(fields.keys() & {"kind", "command"}):
        raise InvalidInput(f"{path}: #MYRIAD cannot set {name}.", "INVALID_SPEC")
    if not isinstance(env := fields.get("env") or {}, dict):
        raise InvalidInput(f"{path}: env: should be `NAME: value` pairs.", "INVALID_SPEC")
    return fields | {"env": env}


def _what_it_lacks(
    commands: str, env: Mapping[str, str], destination: Destination
) -> Iterator[str]:
    absent = set(_ABSENT_COMMAND.findall(commands))
    if absent := absent - {"module"} if destination.is_own_slurm else absent:
        yield f"not translated, and so run as the node has them: {', '.join(sorted(absent))}."
    if not destination.is_own_slurm and re.search(r"[\s=]~/|\$\{?HOME\b", commands):
        yield "~ and $HOME are the job's own folder."
    used, assigned = (
        set(re.findall(pattern, commands)) for pattern in (r"\$\{?(SLURMD?_\w+)", r"\b(SLURM\w+)=")
    )
    if unset := sorted(used - assigned - SET_VARIABLES - env.keys()):
        yield f"not translated, and so not set: {', '.join(unset)}."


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
