"""The child of a `ProcessSolver`: it forks a worker for each question that is being answered.

The server has threads and locks, and so cannot fork. This process has imported what questions need,
so a new worker is ready at once, and killing one is all that it takes to cancel a question.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe, wait
from typing import NamedTuple, NoReturn


class Message(NamedTuple):
    """To this process, a pickled question, or None to cancel it.

    From it, the pickled pair of an answer and an error, or None if the worker died.
    """

    number: int
    body: bytes | None


class _Worker(NamedTuple):
    pid: int
    pipe: Connection


def serve(server: Connection, preload: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends us.
    parent = multiprocessing.parent_process()
    assert parent is not None
    _exit_on_close(parent.sentinel)
    gc.disable()  # Imports make many objects and no garbage.
    import_module(preload)
    gc.freeze()
    gc.enable()
    with suppress(EOFError, ConnectionError):
        server.send(os.getpid())
        _Workers(server).run()


class _Workers:
    def __init__(self, server: Connection) -> None:
        self._server = server
        self._busy: dict[int, _Worker] = {}
        # One is kept, for what it has cached.
        self._idle: _Worker | None = None
        # Only this process holds the writing end, so workers learn when it is gone.
        self._lifeline = os.pipe()

    def run(self) -> NoReturn:
        while True:
            ready = wait([self._server, *(worker.pipe for worker in self._busy.values())])
            for number in [n for n, worker in self._busy.items() if worker.pipe in ready]:
                self._collect(number)
            if self._server in ready:
                number, question = self._server.recv()
                if question is not None:
                    self._start(number, question)
                elif worker := self._busy.pop(number, None):
                    _end(worker)

    def _start(self, number: int, question: bytes) -> None:
        worker, self._idle = self._idle or self._fork(), None
        self._busy[number] = worker
        with suppress(ConnectionError):  # It has died, which collecting will show.
            worker.pipe.send_bytes(question)

    def _collect(self, number: int) -> None:
        worker, outcome = self._busy.pop(number), None
        with suppress(EOFError, OSError):
            outcome = worker.pipe.recv_bytes()
        if outcome is None or self._idle:
            _end(worker)
        else:
            self._idle = worker
        self._server.send(Message(number, outcome))

    def _fork(self) -> _Worker:
        ours, theirs = Pipe()
        if (pid := os.fork()) == 0:
            try:
                self._server.close()
                os.close(self._lifeline[1])
                _exit_on_close(self._lifeline[0])
                while True:
                    theirs.send_bytes(_outcome(theirs.recv_bytes()))
            finally:
                os._exit(1)
        theirs.close()
        return _Worker(pid, ours)


def _outcome(question: bytes) -> bytes:
    try:
        return pickle.dumps((pickle.loads(question)(), None))
    except Exception as error:
        error.add_note(f"In the solver's process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))


def _end(worker: _Worker) -> None:
    os.kill(worker.pid, signal.SIGKILL)
    os.waitpid(worker.pid, 0)
    worker.pipe.close()


def _exit_on_close(descriptor: int) -> None:
    def watch() -> None:
        wait([descriptor])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
