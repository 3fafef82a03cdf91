"""Runs a program in a fork of a process that has imported it, which saves most of its start.

Each run is a real process, with its own environment, streams, signals and exit status. The README's
commands, the demo and most of Ray's workers start afresh, so that way is tested too.
"""

import atexit
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
# These are read as a process starts, so a run that changes one needs another warm process.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "OMP_", "TZ")


class Forked:
    """As much of `subprocess.Popen` as tests use. The process is killed once this is dropped."""

    def __init__(self, address, arguments, environment, streams):
        """`streams` are the descriptors of its stdin, stdout and stderr."""
        self.args, self.returncode = [*map(str, arguments)], None
        request = json.dumps([self.args, dict(environment), Path.cwd()], default=str)
        self._replies, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as requests:
            requests.connect(address)
            socket.send_fds(requests, [request.encode()], [*streams, theirs.fileno()])
        self.pid = int(self._replies.recv(32))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout=None):
        if self.returncode is None:
            (waiting := select.poll()).register(self._replies, select.POLLIN)
            if not waiting.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._replies:
                self.returncode = int(self._replies.recv(32))
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def myriad(arguments, environment, stdout, stderr, typed=""):
    with tempfile.TemporaryFile("w+") as stdin:
        stdin.write(typed)
        stdin.seek(0)
        streams = [each.fileno() for each in (stdin, stdout, stderr)]
        return Forked(_address("myriad", environment), arguments, environment, streams)


def variables_for(program):
    """With these, whatever starts `myriad` or `ray_worker` gets a fork. See `sitecustomize.py`."""
    return {"PYTHONPATH": str(_HERE), f"WARM_{program.upper()}": _address(program, os.environ)}


def _address(program, environment):
    fixed = frozenset(each for each in environment.items() if each[0].startswith(_READ_AT_START))
    return _start(program, fixed)


@cache
def _start(program, fixed):
    folder = tempfile.mkdtemp(prefix="warm-")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as requests:
        requests.bind(address := f"{folder}/socket")
        process = subprocess.Popen(
            [sys.executable, "-P", _HERE / "preloaded.py", program, str(requests.fileno())],
            env=dict(fixed),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # Or its forks would take their own for a file that can seek.
            pass_fds=[requests.fileno()],
        )
    atexit.register(lambda: (process.communicate(), shutil.rmtree(folder)))
    return address
