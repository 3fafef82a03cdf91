"""Runs one rank of a command, inside its worker."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from myriad.errors import MyriadError
from myriad_kernel.drivers.node.gpus import NUMBERING_VARIABLES, VISIBILITY_VARIABLES
from myriad_kernel.drivers.node.processes import BRIEF_GRACE_WALL_S, MARK_VARIABLE, OWNER_VARIABLE
from myriad_kernel.drivers.node.supervisor import Supervisor

# All that a command sees of its node's environment, which may hold tokens and keys.
_INHERITED = (
    "LANG",
    "LC_ALL",
    "TZ",
    "LD_LIBRARY_PATH",
    *NUMBERING_VARIABLES,
    "OMP_NUM_THREADS",
    MARK_VARIABLE,
    OWNER_VARIABLE,
)


def missing_secret(name: str) -> str:
    return f"{name} is not among the tenant's secrets. `myriad secret set {name}` stores it."


class Program:
    def __init__(self, address: str) -> None:
        """The other ranks reach this one at `address`."""
        self._address = address
        self._port = 0
        # Should this worker die, no server can help: the node's Ray may have died too.
        self._supervisor = Supervisor(MARK_VARIABLE, os.environ[MARK_VARIABLE], BRIEF_GRACE_WALL_S)

    async def port(self) -> int:
        """A free one, and the same however often it is asked for."""
        if not self._port:
            family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
            with socket.create_server((self._address, 0), family=family) as listener:
                self._port = listener.getsockname()[1]
        return self._port

    def run(
        self, command: Sequence[str], folder: Path, variables: Mapping[str, str | None]
    ) -> Iterator[int]:
        """Yields its exit status, or minus the signal that ended it.

        A secret that has been deleted is None. That matters only here, to a command not yet begun.
        """
        if missing := [name for name, value in variables.items() if value is None]:
            raise MyriadError(missing_secret(missing[0]), "SECRET_NOT_FOUND")
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            # Myriad's own Python comes first, and with it torchrun.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "HOME": str(folder),
            "PYTHONUNBUFFERED": "1",
            **self._interface(),
            **{name: value or "" for name, value in variables.items()},
            # Last, so that the job's `env` cannot name GPUs that are another's.
            **{name: os.environ[name] for name in VISIBILITY_VARIABLES if name in os.environ},
        }
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise MyriadError(
                f"Cannot run {command[0][:200]!r}: {error.strerror}.", "COMMAND_FAILED"
            ) from None
        self._supervisor.watch_session(process.pid)
        # Its id may then go to another. After a signal it is kept, since this worker may be dying.
        if (status := process.wait()) >= 0:
            self._supervisor.watch_session(None)
        yield status

    def _interface(self) -> dict[str, str]:
        """Gloo would otherwise go by the host's name, which others may not be able to look up."""
        for name, addresses in psutil.net_if_addrs().items():
            if any(each.address == self._address for each in addresses):
                return {"GLOO_SOCKET_IFNAME": name}
        return {}
