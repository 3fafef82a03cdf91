"""The `#SBATCH` lines of a script, as `sbatch` reads them."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from myriad.errors import InvalidInput
from myriad.sbatch import options as slurm
from myriad.typos import typo_of

T = TypeVar("T")

# A job that ran without these would do what its author did not want.
_REFUSED = {
    "begin": "a job cannot be held until a time",
    "hold": "a job cannot be held",
    "container": "a script cannot run in a container. Submit a `command` with an `image`",
    "container-image": "a script cannot run in a container. Submit a `command` with an `image`",
    "input": "a job has no standard input. Redirect it in the script",
    "wrap": "use `myriad run -- COMMAND`",
    "test-only": "use `myriad submit --dry-run`",
    "export-file": "name the variables with --export",
    "gpus-per-socket": "use --gpus-per-node",
    "tres-per-task": "use --gpus-per-task and --cpus-per-task",
}
_INSTEAD = {
    **dict.fromkeys(["output", "error", "open-mode"], "`myriad logs` has the output"),
    **dict.fromkeys(["mail-type", "mail-user"], "a `webhook` can tell of the end"),
    **dict.fromkeys(["account", "qos"], "the job belongs to your token's tenant"),
    **dict.fromkeys(["nice", "priority"], "set `priority`"),
    **dict.fromkeys(["constraint", "nodelist", "exclude"], "choose a `pool`"),
    "signal": "a job gets SIGTERM when it is stopped, and then has its `grace`",
    "exclusive": "the job's chips are its own, but it may share a node",
}
# Sites set these in people's profiles. As in `sbatch`, they win over the script.
_VARIABLES = {
    "SBATCH_ACCOUNT": "account",
    "SBATCH_QOS": "qos",
    "SBATCH_PARTITION": "partition",
    "SBATCH_TIMELIMIT": "time",
}


class Directives:
    """Whatever is not taken from it is, in the end, named as left out."""

    def __init__(self, path: Path, script: str) -> None:
        # Each option's place and value.
        self._options: dict[str, tuple[str, str]] = {}
        self._taken: set[str] = set()
        self.notes: list[str] = []
        has_begun = False
        for number, line in enumerate(script.split("\n"), 1):
            place = f"{path}:{number}"
            if (start := re.match(r"#SBATCH|#SLURM(?=\s*-)", line)) and not has_begun:
                self._read(place, line[start.end() :])
            elif re.match(r"\s*#SBATCH\s+-", line):
                why = "follows a command" if has_begun else "is indented"
                self.notes.append(f"{place}: this #SBATCH {why}, so Slurm ignores it too.")
            elif other := re.match(r"(#PBS|#BSUB)\s+-", line):
                self.notes.append(f"{place}: {other[1]} is not translated. Write it as #SBATCH.")
            has_begun |= line.strip()[:1] not in ("", "#")
        for variable, name in _VARIABLES.items():
            if value := os.environ.get(variable):
                self._options[name] = f"{path}: ${variable}", value
        for name in sorted(self._options.keys() & _REFUSED.keys()):
            raise self.error(name, f"cannot be translated: {_REFUSED[name]}")

    def peek(self, name: str) -> str | None:
        return self._options[name][1] if name in self._options else None

    def take(self, name: str, read: Callable[[str], T]) -> T | None:
        self._taken.add(name)
        try:
            return read(self._options[name][1]) if name in self._options else None
        except ValueError as error:
            raise self.error(name, str(error)) from None

    def note(self, name: str, text: str) -> None:
        self.notes.append(f"{self._options[name][0]}: --{name[:40]}: {text}.")

    def error(self, name: str, problem: str) -> InvalidInput:
        return InvalidInput(f"{self._options[name][0]}: --{name}: {problem}.", "INVALID_SPEC")

    def note_the_rest(self) -> None:
        for name in (name for name in self._options if name not in self._taken):
            self.note(name, "not translated" + (f"; {_INSTEAD[name]}" if name in _INSTEAD else ""))

    def _read(self, place: str, text: str) -> None:
        try:
            options, rest = slurm.parse(shlex.split(text.replace("\xa0", " "), comments=True))
            if rest and rest[0].lower() in ("hetjob", "packjob"):
                raise ValueError("a heterogeneous job cannot be translated")
            if rest:
                raise ValueError(f"{rest[0][:40]!r} is not an option. Write it like --nodes=2")
            for name in options.keys() - slurm.KNOWN:
                if meant := typo_of(name, sorted(slurm.KNOWN)):
                    raise ValueError(f"--{name} is unknown. Slurm has --{meant}")
        except ValueError as error:
            raise InvalidInput(f"{place}: {error}.", "INVALID_SPEC") from None
        for name, value in options.items():
            if name == "requeue":  # The later wins, as with any option.
                self._options.pop("no-requeue", None)
            self._options[name] = place, value
