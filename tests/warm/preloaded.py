"""The warm process, which forks for each request until its stdin is closed."""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

# Loading must start no thread, nor import Ray, which reads its settings on import.


def load_myriad():
    os.environ["GRPC_VERBOSITY"] = "ERROR"
    from myriad.resources import Resource
    from myriad.validation import Spec
    from myriad_ops.cli.app import build_app
    from myriad_ops.server.solvers import PLACEMENT

    for module in ("myriad_ops.server.assembly", PLACEMENT, "rich.table"):
        import_module(module)
    build_app()
    models = [Resource, Spec]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    return lambda: runpy.run_module("myriad_ops", run_name="__main__", alter_sys=True)


def load_ray_worker():
    import_module("myriad_modelbuilder.models.serving.engine.worker")
    import_module("transformers.models.llama.modeling_llama")

    def run():
        os.setsid()  # Ray ends a worker's whole group.
        del sys.argv[0]
        runpy.run_path(sys.argv[0], run_name="__main__")

    return run


def await_request(requests):
    """Returns in each new process, with its request and its streams."""
    while requests in select.select([requests, sys.stdin], [], [])[0]:
        request, descriptors, *_ = socket.recv_fds(requests, 2**20, 4)
        if not os.fork():
            requests.close()
            *streams, replies = descriptors
            if pid := os.fork():
                watch(pid, replies)
            os.close(replies)
            return json.loads(request), streams
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def watch(pid, replies):
    """Report the child's pid and status, and kill it if whoever asked for it has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(OSError):
        os.write(replies, b"%d" % pid)
    if replies in select.select([replies, os.pidfd_open(pid)], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    with suppress(OSError):
        os.write(replies, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def main():
    gc.disable()
    run = {"myriad": load_myriad, "ray_worker": load_ray_worker}[sys.argv[1]]()
    gc.freeze()
    gc.enable()
    (sys.argv[1:], environment, folder), streams = await_request(
        socket.socket(fileno=int(sys.argv[2]))
    )
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    if first := environment.get("WARM_FIRST"):  # A test's file, which patches the program.
        runpy.run_path(first, run_name="__main__")
    try:
        run()
    except SystemExit as ended:
        # All that the interpreter does at its end, but for taking every module apart.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ended.code or 0)


if __name__ == "__main__":
    main()
