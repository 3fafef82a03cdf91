"""Finds and ends processes that have no supervisor, or have lost it. It runs on their node."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil

# Set in all that a worker starts, as `namespace/epoch/nonce`, so that its orphans can be found.
MARK_VARIABLE = "MYRIAD_WORKER"
# The same for all that a server with a private Ray starts. It names that Ray's folder.
OWNER_VARIABLE = "MYRIAD_SCRATCH"

_EXIT_WALL_S = 1.5
# A process may fork before it is killed, but one that is stuck in a system call never dies.
_MOST_KILLS = 10


@dataclass(frozen=True, slots=True)
class Birth:
    """Names a process even after its id has been given to another."""

    pid: int
    unix_s: float

    @classmethod
    def of(cls, process: psutil.Process) -> Self:
        return cls(process.pid, process.create_time())

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(process.create_time() - self.unix_s) < 2 and _is_alive(process):
                return process
        return None


def kill_offspring(worker: Birth | None, mark: str) -> None:
    """Its descendants, which once it has died are known only by their mark."""

    def find() -> list[psutil.Process]:
        with suppress(psutil.Error):
            if process := worker and worker.process():
                return list(filter(_is_alive, process.children(recursive=True)))
        return marked(MARK_VARIABLE, mark.__eq__)

    _kill_all(find)


def kill_orphans(mark: str, session: int | None) -> None:
    """One that was given no environment can be known only by its session."""
    _kill_all(lambda: {*marked(MARK_VARIABLE, mark.__eq__), *_in_session(session)})


def ensure_gone(worker: Birth) -> None:
    """Ray has been told to kill it, and reports a death by any other hand as a fault."""
    if process := worker.process():
        await_exit([process])
        _kill([process])


def kill_leftovers(namespace: str, is_live: Callable[[int], bool]) -> None:
    """All that was started under this home's leases, except those whose epoch is live."""

    def is_leftover(mark: str) -> bool:
        return mark.startswith(f"{namespace}/") and not is_live(int(mark.split("/")[1]))

    _kill_all(lambda: marked(MARK_VARIABLE, is_leftover))


def marked(variable: str, is_wanted: Callable[[str], bool]) -> list[psutil.Process]:
    """With their descendants, to which a command may have given no environment."""
    found = set()
    for process in psutil.process_iter(["environ"]):
        if is_wanted((process.info["environ"] or {}).get(variable, "")):
            with suppress(psutil.Error):
                found |= {process, *process.children(recursive=True)}
    return list(filter(_is_alive, found))


def _in_session(session: int | None) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            found += [process] * (os.getsid(process.pid) == session)
    return list(filter(_is_alive, found))


def _kill_all(find: Callable[[], Collection[psutil.Process]]) -> None:
    for _ in range(_MOST_KILLS):
        if not (left := find()):
            return
        _kill(left)


def _kill(processes: Collection[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    await_exit(processes)


def await_exit(processes: Collection[psutil.Process], most_wall_s: float = _EXIT_WALL_S) -> None:
    """By polling, since they are not our children."""
    deadline_s = time.monotonic() + most_wall_s
    while any(map(_is_alive, processes)) and time.monotonic() < deadline_s:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
