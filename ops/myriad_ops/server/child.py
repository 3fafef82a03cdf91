"""A throwaway server in a child process, for the demo, tests and benchmarks."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, Any, Self

from myriad import Client
from myriad.errors import Unavailable
from myriad.home import Home

_START_WALL_S = 120.0
_STOP_WALL_S = 30.0


class ChildServer:
    """Runs `myriad up` on free ports. Its log goes to `server.log` in the home."""

    def __init__(self, folder: Path, *options: str) -> None:
        self.home = Home(folder)
        self.log = folder / "server.log"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.home.address_file.unlink(missing_ok=True)
        with self.log.open("a") as log:
            arguments = ["up", "--port=0", "--http-port=0", *options]
            own = {"MYRIAD_HOME": str(folder), "MYRIAD_DATABASE": ""}
            self.process = self._launch(arguments, os.environ | own, log)

    def _launch(
        self, arguments: list[str], environment: dict[str, str], log: IO[str]
    ) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "myriad_ops", *arguments]
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )

    def client(self, **options: Any) -> Client:
        """An admin's client, once the server is ready."""
        deadline = time.monotonic() + _START_WALL_S
        while not self.home.address_file.exists():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise Unavailable(f"The server did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.05)
        address, token = self.home.address_file.read_text(), self.home.token_file.read_text()
        return Client(address, options.pop("token", token), **options)

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(_STOP_WALL_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
