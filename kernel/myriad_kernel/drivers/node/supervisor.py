"""A small process that clears up after this one, however this one ends."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from myriad_kernel.drivers.node import processes

# In a subshell, because Ray kills a dying worker's children, and only those. It is a shell that
# waits, since a Python for each worker would cost memory.
_RUN_ONCE_INPUT_ENDS = '(last=; while read -r line; do last=$line; done; exec "$@" "$last"); :'


class Supervisor:
    """Ends all processes with `variable=value` in their environment, and their descendants.

    It does so once this process has closed it, dropped it or died, even by `kill -9`, and then
    deletes `scratch`. It has a session of its own, so a signal to our whole group misses it.
    """

    def __init__(
        self, variable: str, value: str, grace_wall_s: float, scratch: Path | None = None
    ) -> None:
        arguments = variable, value, str(grace_wall_s), str(scratch or "")
        program = sys.executable, "-Pm", __name__, *arguments
        self._process = subprocess.Popen(
            ["sh", "-c", _RUN_ONCE_INPUT_ENDS, "myriad", *program],
            # Unmarked, or another supervisor might end it before its own work is done.
            env={name: text for name, text in os.environ.items() if not name.startswith("MYRIAD_")},
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def watch_session(self, session: int | None) -> None:
        """An orphan that was given no environment can be known only by its session."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{session or ''}\n".encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()


def _clear_up(variable: str, value: str, grace_wall_s: str, scratch: str, session: str) -> None:
    processes.end_all(
        lambda: {
            *processes.marked(variable, value.__eq__),
            *(processes.in_session(int(session)) if session else ()),
        },
        float(grace_wall_s),
    )
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(*sys.argv[1:])
