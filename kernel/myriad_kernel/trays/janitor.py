"""A small process that clears up after Ray, however the server ends.

Ray's main processes die with the server, but its agents then spend a minute trying to report
that. The janitor remembers the server's descendants, and ends them when its standard input
closes, which the system sees to even after `kill -9`.
"""

import os
import select
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# Inherited by all that the server starts, so that one born since the last look is found too.
OWNER_VARIABLE = "MYRIAD_SCRATCH"
_LOOK_EVERY_S = 2.0


@contextmanager
def janitor(scratch: Path) -> Iterator[Callable[[], object]]:
    """Afterwards, end the processes started meanwhile and delete `scratch`.

    Yields a function that makes the janitor look for new processes at once.
    """
    spared = [str(child.pid) for child in psutil.Process().children(recursive=True)]
    command = [sys.executable, "-m", __name__, str(scratch), str(os.getpid()), *spared]
    # In a session of its own, so that a signal to the server's whole group leaves it working.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
    ) as child:
        pipe = child.stdin
        assert pipe is not None
        os.environ[OWNER_VARIABLE] = str(scratch)
        yield lambda: pipe.write(b".")


def _watch(scratch: str, server_pid: int, spared: set[int]) -> None:
    # A psutil.Process knows its start time, so a reused pid is never mistaken for it.
    known: set[psutil.Process] = set()
    while not select.select([sys.stdin], [], [], _LOOK_EVERY_S)[0] or os.read(0, 1):
        with suppress(psutil.Error):
            known = {process for process in known if process.is_running()}
            if os.getppid() == server_pid:
                known.update(psutil.Process(server_pid).children(recursive=True))
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get(OWNER_VARIABLE) == scratch:
            known.add(process)
    for process in known:
        if process.pid not in spared:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1], int(sys.argv[2]), {os.getpid(), *map(int, sys.argv[3:])})
