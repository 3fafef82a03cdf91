"""Starts the tasks that `srun` sends to this tray, and streams their output back."""

import os
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

from myriad.sbatch import allocation as a

_LONGEST_LINE_BYTES = 2**16
_SIGNAL_SKEW_S = 0.5


def with_devices(environment: Mapping[str, str], chips: Sequence[int]) -> dict[str, str]:
    """Seeing only these of the job's chips on this tray. Simulated chips have no devices."""
    narrowed, tray_chips = dict(environment), int(environment.get("MYRIAD_TRAY_CHIPS", 0))
    for name, value in environment.items():
        if "VISIBLE" in name and value and len(devices := value.split(",")) == tray_chips:
            narrowed[name] = ",".join(devices[chip] for chip in chips)
    return narrowed


class Agent:
    def __init__(self, address: str, environment: Mapping[str, str]) -> None:
        self._listener = listening(address, 0)
        self.address, self.port = address, self._listener.getsockname()[1]
        # Set once the whole job has been told to stop.
        self.stopping = threading.Event()
        self._environment, self._folder = environment, str(Path.cwd())
        self._running: set[subprocess.Popen[bytes]] = set()
        self._changed = threading.Condition()
        threading.Thread(target=self._accept, daemon=True).start()

    def finish(self) -> None:
        """Tasks end with the script, unless they are using the job's grace period."""
        if self._running and not self.stopping.wait(_SIGNAL_SKEW_S):
            for task in list(self._running):
                _signal(task, signal.SIGKILL)
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def _accept(self) -> None:
        while True:
            connected, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=[connected], daemon=True).start()

    def _serve(self, connected: socket.socket) -> None:
        with suppress(OSError, EOFError, AuthenticationError):
            connection = a.authenticated(connected, is_server=True)
            order = a.receive_json(connection)
            try:
                task = self._start(order)
            except OSError as error:
                problem = f"srun: cannot run {order['command'][0]}: {error.strerror}\n"
                connection.send_bytes(a.STDERR + os.fsencode(problem))
                connection.send_bytes(a.EXIT + b"127")
                while connection.recv_bytes():  # Closing with input unread would lose the reply.
                    pass
                return
            self._running.add(task)
            try:
                self._attend(task, connection)
            finally:
                with self._changed:
                    self._running.remove(task)
                    self._changed.notify_all()

    def _start(self, order: dict[str, Any]) -> subprocess.Popen[bytes]:
        def here(text: str) -> str:
            return text.replace(order["folder"], self._folder)

        own = with_devices(self._environment, order["chips"])
        changed = {name: value and here(value) for name, value in order["variables"].items()}
        if order["folder"] != self._folder and order["cwd"].startswith(order["folder"]):
            Path(here(order["cwd"])).mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(
            list(map(here, order["command"])),
            cwd=here(order["cwd"]),
            env={name: value for name, value in (own | changed).items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,
        )

    def _attend(self, task: subprocess.Popen[bytes], connection: Connection) -> None:
        lock = threading.Lock()

        def relay(kind: bytes, pipe: IO[bytes]) -> None:
            while line := pipe.readline(_LONGEST_LINE_BYTES):
                with lock, suppress(OSError):
                    connection.send_bytes(kind + line)

        pipes = (a.STDOUT, task.stdout), (a.STDERR, task.stderr)
        relays = [threading.Thread(target=relay, args=each, daemon=True) for each in pipes]
        obeying = threading.Thread(target=self._obey, args=[task, connection], daemon=True)
        for thread in (*relays, obeying):
            thread.start()
        # Unreaped, it keeps its id, so the signal can reach only what it has left behind.
        os.waitid(os.P_PID, task.pid, os.WEXITED | os.WNOWAIT)
        if not self.stopping.is_set():
            _signal(task, signal.SIGKILL)
        for thread in relays:
            thread.join()
        status = task.wait()
        connection.send_bytes(a.EXIT + b"%d" % (status if status >= 0 else 128 - status))

    def _obey(self, task: subprocess.Popen[bytes], connection: Connection) -> None:
        assert task.stdin is not None
        with suppress(OSError, EOFError):
            while message := connection.recv_bytes():
                kind, data = message[:1], message[1:]
                # A job's SIGTERM reaches every process, and a second could cut a checkpoint short.
                if kind == a.SIGNAL and not self.stopping.wait(_SIGNAL_SKEW_S):
                    _signal(task, int(data))
                elif kind == a.STDIN:
                    with suppress(OSError, ValueError):
                        task.stdin.write(data)
                        task.stdin.flush() if data else task.stdin.close()
        if not self.stopping.is_set():
            _signal(task, signal.SIGKILL)


def listening(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=1024)


def _signal(task: subprocess.Popen[bytes], number: int) -> None:
    if task.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(task.pid, number)
