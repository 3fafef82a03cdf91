"""Ends a worker's processes. All of it runs on the worker's own node."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil

# Set in all that a worker starts, as `namespace/epoch/nonce`, so that its orphans can be found.
MARK_VARIABLE = "MYRIAD_WORKER"

_TERMINATE_WALL_S = 1.5
# In a subshell, because Ray kills a dying worker's children, and only those.
_RUN_ONCE_INPUT_ENDS = '(last=; while read -r line; do last=$line; done; exec "$@" "$last"); :'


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


def run_after_us(module: str, argument: str) -> "subprocess.Popen[bytes]":
    """Run a module once this process has closed the result, dropped it or died, even by `kill -9`.

    It has a session of its own, so that a signal to our whole group leaves it working. Its second
    argument is the last line that was written to it.
    """
    return subprocess.Popen(
        ["sh", "-c", _RUN_ONCE_INPUT_ENDS, "myriad", sys.executable, "-Pm", module, argument],
        # Unmarked, or another that clears up might end it before its own work is done.
        env={name: value for name, value in os.environ.items() if not name.startswith("MYRIAD_")},
        stdin=subprocess.PIPE,
        start_new_session=True,
    )


class Watchman:
    """Ends all that this worker has started, should the worker die or drop this.

    A server cannot: the node's Ray may have died too, while its machine lives on.
    """

    def __init__(self) -> None:
        self._process = run_after_us(__name__, os.environ[MARK_VARIABLE])

    def watch_session(self, session: int | None) -> None:
        """An orphan that was given no environment can be known only by its session."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{session or ''}\n".encode())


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


def see_off(worker: Birth) -> None:
    """Ray has been told to kill it, and reports a death by any other hand as a fault."""
    if process := worker.process():
        _await_exit([process])
        _kill([process])


def kill_strays(
    namespace: str, is_live: Callable[[int], bool], grace_wall_s: float = _TERMINATE_WALL_S
) -> None:
    """All that was started under this home's leases, except those whose epoch is live."""

    def is_stray(mark: str) -> bool:
        return mark.startswith(f"{namespace}/") and not is_live(int(mark.split("/")[1]))

    _terminate(marked(MARK_VARIABLE, is_stray), grace_wall_s)
    while strays := marked(MARK_VARIABLE, is_stray):
        _kill(strays)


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


def _in_session(session: int) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            found += [process] * (os.getsid(process.pid) == session)
    return list(filter(_is_alive, found))


def _terminate(
    processes: Collection[psutil.Process], grace_wall_s: float = _TERMINATE_WALL_S
) -> None:
    """Those that linger are killed now, since once orphaned they might not be found again."""
    _signal(processes, psutil.Process.terminate)
    _await_exit(processes, grace_wall_s)
    _kill(list(filter(_is_alive, processes)))


def _kill(processes: Collection[psutil.Process]) -> None:
    _signal(processes, psutil.Process.kill)
    _await_exit(processes)


def _signal(processes: Iterable[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            send(process)


def _await_exit(processes: Collection[psutil.Process], wall_s: float = _TERMINATE_WALL_S) -> None:
    """By polling, since they are not our children."""
    deadline_s = time.monotonic() + wall_s
    while any(map(_is_alive, processes)) and time.monotonic() < deadline_s:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _end_orphans(mark: str, session: str) -> None:
    def orphans() -> set[psutil.Process]:
        return {*_offspring(None, mark), *(_in_session(int(session)) if session else ())}

    _terminate(orphans())
    while left := orphans():
        _kill(left)


if __name__ == "__main__":
    _end_orphans(*sys.argv[1:])
