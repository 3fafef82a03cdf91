"""A small process that clears up after Ray, however the server ends.

Ray's daemons die with the server, but its folder would stay, and so would a worker that is stuck.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from myriad_kernel.drivers.node.processes import marked, run_after_us

# Inherited by all that the server starts.
OWNER_VARIABLE = "MYRIAD_SCRATCH"


@contextmanager
def janitor(scratch: Path) -> Iterator[None]:
    """Afterwards, end the processes started meanwhile and delete `scratch`."""
    with run_after_us(__name__, str(scratch)):
        # Ray's workers would otherwise write their titles over their environment.
        os.environ.update({OWNER_VARIABLE: str(scratch), "SPT_NOENV": "1"})
        yield


def delete_logs_of(pid: int) -> None:
    """Ray would keep three files for every worker that there has been."""
    if scratch := os.environ.get(OWNER_VARIABLE):
        for file in Path(scratch).glob(f"session_latest/logs/*worker-*[-_]{pid}.*"):
            file.unlink(missing_ok=True)


def _clear_up(scratch: str) -> None:
    for process in marked(OWNER_VARIABLE, lambda found: found == scratch):
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(sys.argv[1])
