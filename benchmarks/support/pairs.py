"""A leader and its standby, on one home and one database."""

import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from benchmarks.support.servers import MYRIAD
from myriad import Client
from myriad.home import Home

Process = subprocess.Popen[bytes]
Launch = Callable[[list[str], dict[str, str], IO[str]], Process]


def _afresh(arguments: list[str], environment: dict[str, str], log: IO[str]) -> Process:
    return subprocess.Popen(
        [*MYRIAD, *arguments], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
    )


class Pair:
    """Its servers are 0 and 1. Each keeps its address when it is started again."""

    def __init__(self, folder: Path, url: str, *options: str, launch: Launch = _afresh) -> None:
        self.home, self._folder = Home(folder / "home"), folder
        self._options, self._launch = (f"--database={url}", "--http-port=0", *options), launch
        # While this is bound, nobody else is given its port on any address.
        self._reserved = socket.create_server(("127.0.0.1", 0))
        self._port = self._reserved.getsockname()[1]
        self.address = ",".join(f"{self.host(which)}:{self._port}" for which in (0, 1))
        self.servers: dict[int, Process] = {}
        self._paused: list[psutil.Process] = []

    def host(self, which: int) -> str:
        return f"127.0.0.{2 + which}"

    def start(self, which: int, *options: str) -> None:
        place = f"--host={self.host(which)}", f"--port={self._port}"
        environment = os.environ | {"MYRIAD_HOME": str(self.home.root)}
        with self.log(which).open("w") as log:
            arguments = ["up", *place, *self._options, *options]
            self.servers[which] = self._launch(arguments, environment, log)

    def log(self, which: int) -> Path:
        return self._folder / f"server-{which}.log"

    def logged(self, which: int, event: str) -> list[dict[str, Any]]:
        """Raises if the server has ended without."""
        has_ended, text = self.servers[which].poll() is not None, self.log(which).read_text()
        lines = (line for line in text.split("\n")[:-1] if f'"event": "{event}"' in line)
        if not (found := list(map(json.loads, lines))) and has_ended:
            raise RuntimeError(f"Server {which} has ended:\n{text[-3000:]}")
        return found

    def client(self, **options: Any) -> Client:
        return Client(self.address, self.home.token_file.read_text(), **options)

    def pause(self, which: int, with_children: bool) -> None:
        """With its children it is a frozen machine, on which nothing can end it."""
        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(self.servers[which].pid)
            self._paused = [server, *(server.children() if with_children else ())]
        self._signal_paused(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal_paused(signal.SIGCONT)
        self._paused = []

    def close(self) -> None:
        self.resume()
        for server in self.servers.values():
            server.kill()
            server.wait()
        self._reserved.close()

    def _signal_paused(self, number: int) -> None:
        for process in self._paused:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
