"""The program of `supervisor.py`: it starts processes for its owner, and lets none outlive it.

It is the first process of a sandbox, and one starts for every command. So it is run as a file, with
the standard library alone. It does without `json`, `socket` and `signal`, whose imports would
nearly double the time that it takes to start.

Each message is a packet of words, on the socket that it is given:

    start N         with descriptors of a marshalled description, stdin, stdout and stderr
    signal N S      for that process's group
    socket          for a TCP socket in its own network
    stop GRACE_S

It answers `ready`, `exited N STATUS`, `failed N REASON`, `socket` and `out-of-memory`. On SIGUSR1
it stops with the grace that it was started with, and answers nothing more.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import ctypes
import marshal
import os
import select
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
# Enough for the server's API to go first.
_NICENESS = 5
_LOOK_WHILE_STOPPING_S = 0.05
_MEASURE_EVERY_S = 1.0
# A process that is stuck in a system call never dies.
_KILLING_S = 15.0


class _Supervisor:
    def __init__(self, owner: socket.socket, mark: str, memory_bytes: int, grace_s: float) -> None:
        self._owner, self._mark, self._memory_bytes = owner, mark.encode(), memory_bytes
        # The owner's number for each process, by its id.
        self._numbers: dict[int, int] = {}
        self._told: set[int] = set()
        self._kill_at: float | None = None
        self._measure_at = 0.0
        self._grace_s, self._is_interrupted = grace_s, False

    def run(self) -> None:
        """Returns once it has been told to stop, or has lost its owner, and nothing is left."""
        woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGUSR1, self._interrupt)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        events = select.poll()
        for descriptor in (woken, self._owner.fileno()):
            events.register(descriptor, select.POLLIN)
        self._send("ready")
        while self._kill_at is None or self._keep_stopping(self._kill_at):
            for descriptor, _ in events.poll(self._rest_ms()):
                if descriptor == woken:
                    os.read(woken, 4096)
                elif not self._obey():
                    events.unregister(descriptor)
            self._reap()
            self._check_memory()
        self._reap()

    def _rest_ms(self) -> float | None:
        if self._kill_at is not None:
            return 1000 * _LOOK_WHILE_STOPPING_S
        return 1000 * _MEASURE_EVERY_S if self._memory_bytes else None

    def _obey(self) -> bool:
        """False once the owner has gone."""
        try:
            packet, extras, _, _ = self._owner.recvmsg(4096, 4096, socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            packet = b""
        match packet.split() or [b"stop", b"0"]:
            case b"start", number:
                self._start(int(number), list(memoryview(extras[0][2]).cast("i")))
            case b"signal", number, signal_number:
                for pid in (pid for pid, each in self._numbers.items() if each == int(number)):
                    with suppress(OSError):
                        os.killpg(pid, int(signal_number))
            case [b"socket"]:
                self._send_socket()
            case b"stop", grace_s:
                self._stop(float(grace_s))
        return bool(packet)

    def _start(self, number: int, descriptors: list[int]) -> None:
        failure, reporter = os.pipe()
        try:
            if (pid := os.fork()) == 0:
                _become(descriptors, reporter)
        except OSError as error:
            pid = 0
            os.write(reporter, str(error.strerror).encode())
        for descriptor in (*descriptors, reporter):
            os.close(descriptor)
        if problem := os.read(failure, 1000):
            self._send("failed", number, problem.decode(errors="replace"))
        else:
            self._numbers[pid] = number
        os.close(failure)

    def _send_socket(self) -> None:
        made = socket.socket()
        descriptor = made.fileno().to_bytes(4, sys.byteorder)
        with suppress(OSError):
            self._owner.sendmsg([b"socket"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)])
        made.close()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if (number := self._numbers.pop(ended[0], None)) is not None:
                    self._send("exited", number, os.waitstatus_to_exitcode(ended[1]))

    def _stop(self, grace_s: float) -> None:
        """Another call can only hasten the end."""
        self._kill_at = min(self._kill_at or float("inf"), time.monotonic() + grace_s)

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        self._stop(self._grace_s)

    def _keep_stopping(self, kill_at: float) -> bool:
        """What a process starts to save its work is left alone while any that was told lives."""
        living, late_s = self._living(), time.monotonic() - kill_at
        self._told &= living
        if not self._told:
            self._told = living
            _send_all(living, signal.SIGTERM)
        if late_s >= 0:
            _send_all(living, signal.SIGKILL)
        return bool(living) and late_s < _KILLING_S

    def _check_memory(self) -> None:
        if self._memory_bytes and time.monotonic() >= self._measure_at:
            self._measure_at = time.monotonic() + _MEASURE_EVERY_S / 2
            if use_more_than(living := self._living(), self._memory_bytes):
                self._send("out-of-memory")
                _send_all(living, signal.SIGKILL)

    def _living(self) -> set[int]:
        """Its descendants, and those that bear the mark with theirs."""
        children: dict[int, list[int]] = {}
        unvisited = [os.getpid()]
        for pid, parent in _processes():
            children.setdefault(parent, []).append(pid)
            if self._mark and self._mark in _read(pid, "environ").split(b"\0"):
                unvisited.append(pid)
        found = set(unvisited)
        while unvisited:
            below = children.pop(unvisited.pop(), [])
            found.update(below)
            unvisited += below
        return found - {os.getpid()}

    def _send(self, *words: object) -> None:
        if not self._is_interrupted:
            with suppress(OSError):
                self._owner.send(" ".join(map(str, words)).encode())


def use_more_than(pids: Collection[int], memory_bytes: int) -> bool:
    """Files' pages are left out, since the kernel can drop them, and shared pages count once."""
    resident = {pid: _sum_bytes(pid, "status", b"RssAnon:", b"RssShmem:") for pid in pids}
    if sum(resident.values()) <= memory_bytes:
        return False  # The exact figure takes a walk of the page tables.
    exact = (_sum_bytes(pid, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:") for pid in resident)
    return sum(map(lambda a, b: a or b, exact, resident.values())) > memory_bytes


def _become(descriptors: list[int], reporter: int) -> None:
    """In the child. It never returns."""
    try:
        description = os.pread(descriptors[0], os.fstat(descriptors[0]).st_size, 0)
        command, folder, environment, has_terminal = marshal.loads(description)
        os.login_tty(os.dup(descriptors[1])) if has_terminal else os.setpgid(0, 0)
        for target, descriptor in enumerate(descriptors[1:]):
            os.dup2(descriptor, target)
        # Python ignores these, and an ignored signal would stay so in the command.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(folder)
        os.execvpe(command[0], command, environment)
    except Exception as error:
        os.write(reporter, (getattr(error, "strerror", None) or str(error))[:200].encode())
    finally:
        os._exit(127)


def _processes() -> Iterator[tuple[int, int]]:
    """The id and the parent's id of each that lives."""
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):  # noqa: PTH208
        fields = _read(pid, "stat").rpartition(b")")[2].split()
        # One whose first thread has ended shows as a zombie, while the others still run.
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):
            yield pid, int(fields[1])


def _sum_bytes(pid: int, file: str, *names: bytes) -> int:
    lines = _read(pid, file).splitlines()
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(names))


def _read(pid: int, file: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{file}", "rb") as source:  # noqa: PTH123
            return source.read()
    except OSError:
        return b""


def _send_all(pids: Collection[int], number: int) -> None:
    """Oldest first, so that a shell hears of it before it sees its child die."""
    for pid in sorted(pids):
        with suppress(OSError):
            os.kill(pid, number)


def _main(
    descriptor: str, mark: str, scratch: str, memory_bytes: str, grace_s: str, *cores: str
) -> None:
    prctl = ctypes.CDLL(None).prctl
    # Whatever it starts stays its descendant, even after a double fork, and cannot trace it.
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    os.nice(max(_NICENESS - os.nice(0), 0))
    with suppress(OSError):  # As when it is given none.
        os.sched_setaffinity(0, map(int, cores))
    os.set_inheritable(int(descriptor), False)
    _Supervisor(
        socket.socket(fileno=int(descriptor)), mark, int(memory_bytes), float(grace_s)
    ).run()
    if scratch:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
