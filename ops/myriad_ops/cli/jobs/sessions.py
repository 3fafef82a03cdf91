"""`myriad exec` and `myriad forward`: ways into a running command."""

import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad_ops.cli.jobs.jobs import JobId
from myriad_ops.cli.output import JsonFlag, console, note, print_json

if TYPE_CHECKING:
    from myriad.resources import Terminal

Rank = Annotated[int, typer.Option(min=0, help="Which of the job's trays, counted from 0.")]
_SHELL = "command -v bash >/dev/null && exec bash; exec sh"
_CHUNK_BYTES = 2**16


def exec(
    job_id: JobId,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND…", help="By default, a shell.")
    ] = None,
    rank: Rank = 0,
    as_json: JsonFlag = False,
) -> None:
    """Run a program beside a running command, and exit with its status."""
    # As with `myriad run`, one word that holds spaces is a line for the shell.
    words = command or [_SHELL]
    line = words[0] if len(words) == 1 and any(map(str.isspace, words[0].strip())) else words
    with myriad.Client() as client:
        if as_json:
            result = client.exec(job_id, line, rank=rank, stdin=b"" if os.isatty(0) else _stdin())
            texts = {"stdout": result.stdout, "stderr": result.stderr}
            texts_as_json = {name: data.decode(errors="replace") for name, data in texts.items()}
            print_json({"status": result.status, **texts_as_json})
        else:
            with _keyboard() as (terminal, stdin):
                result = client.exec(
                    job_id,
                    line,
                    rank=rank,
                    stdin=stdin,
                    stdout=sys.stdout.buffer,
                    stderr=sys.stderr.buffer,
                    terminal=terminal,
                )
    raise typer.Exit(result.status)


def forward(
    job_id: JobId,
    port: Annotated[int, typer.Argument(min=1, max=65535, help="On which the job listens.")],
    local_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default the same. 0 picks a free one.")
    ] = None,
    rank: Rank = 0,
    as_json: JsonFlag = False,
) -> None:
    """Reach a command's notebook or TensorBoard from this machine, until Ctrl-C."""

    def tell(error: Exception) -> None:
        note(f"warning: {error}")

    with myriad.Client() as client:
        here = _same_if_free(port) if local_port is None else local_port
        with client.forward(job_id, port, local_port=here, rank=rank, on_error=tell) as forwarded:
            if as_json:
                print_json({"address": f"127.0.0.1:{forwarded.port}", "port": forwarded.port})
            else:
                console().print(f"Port {port} of {job_id} is at http://127.0.0.1:{forwarded.port}")
            sys.stdout.flush()
            with suppress(KeyboardInterrupt):
                job = client.wait(job_id)
                note(f"{job.id} has ended: {job.state}.")


def _same_if_free(port: int) -> int:
    """It is taken, for one, where the job runs on this very machine."""
    import socket

    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return port
    return 0


def _stdin() -> Iterator[bytes]:
    with suppress(OSError):
        yield from iter(lambda: os.read(0, _CHUNK_BYTES), b"")


@contextmanager
def _keyboard() -> Iterator[tuple["Terminal | None", Iterator["bytes | Terminal"]]]:
    """Where stdin is a terminal, every key goes to the program, Ctrl-C included."""
    if not os.isatty(0):
        yield None, _stdin()
        return
    import termios
    import tty

    events: queue.SimpleQueue[bytes | Terminal | None] = queue.SimpleQueue()

    def listen() -> None:
        for data in _stdin():
            events.put(data)
        events.put(None)

    def typed() -> Iterator["bytes | Terminal"]:
        """It is first read once the program runs. Until then, Ctrl-C gives up the wait."""
        if is_open.acquire(blocking=False):
            tty.setraw(0, termios.TCSADRAIN)
            if not os.isatty(1):  # Whatever reads our output may print to this terminal.
                modes = termios.tcgetattr(0)
                termios.tcsetattr(0, termios.TCSADRAIN, [modes[0], before[1], *modes[2:]])
            is_open.release()
            threading.Thread(target=listen, daemon=True).start()
            yield from iter(events.get, None)

    before, is_open = termios.tcgetattr(0), threading.Lock()
    signal.signal(signal.SIGWINCH, lambda *_: events.put(_terminal()))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield _terminal(), typed()
    finally:
        is_open.acquire()
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _terminal() -> "Terminal":
    from myriad.resources import Terminal

    columns, rows = os.get_terminal_size(0)
    kind = os.environ.get("TERM", "xterm")
    return Terminal(rows=rows, columns=columns, kind=kind, spares_stdout=not os.isatty(1))
