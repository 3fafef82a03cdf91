"""Runs `myriad` in a fork of a process that has imported it, which saves most of its start.

Each run is a real process, with its own environment, streams, signals and exit status. The guides'
commands and the demo's server start afresh, so a module that they forget to import is noticed.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# These are read as a process starts, so a run that changes one needs another warm process.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "OMP_", "TZ")


class Forked:
    """As much of `subprocess.Popen` as tests use."""

    def __init__(self, arguments, environment, stdout, stderr):
        self.args, self.returncode = [*map(str, arguments)], None
        fixed = frozenset(it for it in environment.items() if it[0].startswith(_READ_AT_START))
        request = json.dumps([self.args, environment, Path.cwd()], default=str)
        self._replies, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            descriptors = theirs.fileno(), stdout.fileno(), stderr.fileno()
            socket.send_fds(_warm_process(fixed), [request.encode()], descriptors)
        self.pid = int(self._replies.recv(32))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._replies], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._replies:
                self.returncode = int(self._replies.recv(32))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _warm_process(fixed):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            env=dict(fixed),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(lambda: (ours.close(), process.kill(), process.wait()))
    return ours


def _warm_up():
    """Nothing here may start a thread, or import Ray, which reads its settings on import."""
    gc.disable()
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    import rich.table  # noqa: F401

    import myriad_ops.server.assembly  # noqa: F401
    from myriad.resources import Resource
    from myriad.validation import Spec
    from myriad_ops.cli.app import build_app
    from myriad_ops.server import solvers

    import_module(solvers.PLACEMENT)
    build_app()
    models = [Resource, Spec]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    gc.freeze()
    gc.enable()


def _await_run(requests):
    """Returns in each new process, with its request. A parent in between reports its status."""
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, 2**20, 3)
        if not request:
            sys.exit()
        if not os.fork():
            requests.close()
            if not (pid := os.fork()):
                return json.loads(request), descriptors
            with suppress(BrokenPipeError):
                os.write(descriptors[0], b"%d" % pid)
                os.write(descriptors[0], b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _run(request, descriptors):
    sys.argv[1:], environment, folder = request
    os.dup2(descriptors[1], 1)
    os.dup2(descriptors[2], 2)
    for descriptor in descriptors:
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    try:
        runpy.run_module("myriad_ops", run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        # All that the interpreter does at its end, but for taking every module apart.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ended.code or 0)


if __name__ == "__main__":
    _warm_up()
    _run(*_await_run(socket.socket(fileno=int(sys.argv[1]))))
