"""Runs one rank of a command, inside its worker."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from myriad.errors import MyriadError
from myriad_kernel.trays.janitor import OWNER_VARIABLE
from myriad_kernel.work.contract import MARK_VARIABLE

# All that a command sees of the server's environment, which may hold tokens and keys.
_INHERITED = (
    "LANG",
    "LC_ALL",
    "TZ",
    "LD_LIBRARY_PATH",
    "CUDA_VISIBLE_DEVICES",
    "OMP_NUM_THREADS",
    MARK_VARIABLE,
    OWNER_VARIABLE,
)


class Program:
    def run(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> int:
        """Its exit status, or minus the signal that ended it."""
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            # The server's own Python comes first, and with it torchrun.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "HOME": str(folder),
            "PYTHONUNBUFFERED": "1",
            **variables,
        }
        try:
            return subprocess.call(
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
