"""Ends a worker's processes. All of it runs on the worker's own node."""

import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil

# Set in all that a worker starts, as `namespace/epoch/nonce`, so that its orphans can be found.
MARK_VARIABLE = "MYRIAD_WORKER"
# The same for all that a server with a private Ray starts. It names that Ray's folder.
OWNER_VARIABLE = "MYRIAD_SCRATCH"

BRIEF_GRACE_WALL_S = 1.5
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


def terminate_offspring(worker: Birth | None, mark: str, told: Collection[Birth]) -> list[Birth]:
    """Send SIGTERM, and return those that have had it and still live. Repeat it with those.

    What they start in order to save their work is left alone for as long as one of them lives.
    """
    if alive := [birth for birth in told if birth.process()]:
        return alive
    for process in _offspring(worker, mark):
        with suppress(psutil.Error):
            alive.append(Birth.of(process))
            process.terminate()
    return alive


def kill_offspring(worker: Birth | None, mark: str, told: Collection[Birth]) -> None:
    """`told` may be orphans by now, which nothing else would find."""
    _kill([*_offspring(worker, mark), *filter(None, map(Birth.process, told))])
    # Again and again, since a process may fork between being seen and being killed.
    while children := _offspring(worker, mark):
        _kill(children)


def ensure_gone(worker: Birth) -> None:
    """Ray has been told to kill it, and reports a death by any other hand as a fault."""
    if process := worker.process():
        _await_exit([process])
        _kill([process])


def kill_leftovers(
    namespace: str, is_live: Callable[[int], bool], grace_wall_s: float = BRIEF_GRACE_WALL_S
) -> None:
    """All that was started under this home's leases, except those whose epoch is live."""

    def is_leftover(mark: str) -> bool:
        return mark.startswith(f"{namespace}/") and not is_live(int(mark.split("/")[1]))

    end_all(lambda: marked(MARK_VARIABLE, is_leftover), grace_wall_s)


def _offspring(worker: Birth | None, mark: str) -> list[psutil.Process]:
    """Its descendants, which once it has died are known only by their mark."""
    with suppress(psutil.Error):
        if process := worker and worker.process():
            return list(filter(_is_alive, process.children(recursive=True)))
    return marked(MARK_VARIABLE, lambda found: found == mark)


def marked(variable: str, is_wanted: Callable[[str], bool]) -> list[psutil.Process]:
    """With their descendants, to which a command may have given no environment."""
    found = set()
    for process in psutil.process_iter(["environ"]):
        if is_wanted((process.info["environ"] or {}).get(variable, "")):
            with suppress(psutil.Error):
                found |= {process, *process.children(recursive=True)}
    return list(filter(_is_alive, found))


def in_session(session: int) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            found += [process] * (os.getsid(process.pid) == session)
    return list(filter(_is_alive, found))


def end_all(find: Callable[[], Collection[psutil.Process]], grace_wall_s: float) -> None:
    """Those that linger after SIGTERM are killed, even if they could not be found again."""
    if (found := find()) and grace_wall_s:
        _signal(found, psutil.Process.terminate)
        _await_exit(found, grace_wall_s)
    _kill(list(filter(_is_alive, found)))
    for _ in range(_MOST_KILLS):
        if not (left := find()):
            return
        _kill(left)


def _kill(processes: Collection[psutil.Process]) -> None:
    _signal(processes, psutil.Process.kill)
    _await_exit(processes)


def _signal(processes: Iterable[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            send(process)


def _await_exit(processes: Collection[psutil.Process], wall_s: float = BRIEF_GRACE_WALL_S) -> None:
    """By polling, since they are not our children."""
    deadline_s = time.monotonic() + wall_s
    while any(map(_is_alive, processes)) and time.monotonic() < deadline_s:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
