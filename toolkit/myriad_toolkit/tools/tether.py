"""`tether.py GRACE_S COMMAND…` runs a command that cannot outlive whoever writes to its input.

It must lead a process group. A watcher kills that group once the input is closed, as happens even
when the writer is killed. A thread would not do: the command may be stuck, or not be Python.
"""

import os
import select
import signal
import sys
import time


def tethered(command: list[str], grace_s: float) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, str(grace_s), *command]


def _watch(grace_s: float) -> None:
    # Or the reader of the command's output would never see its end.
    os.close(1)
    os.close(2)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    time.sleep(grace_s)
    os.killpg(os.getpgrp(), signal.SIGKILL)


def _main(grace_s: str, *command: str) -> None:
    if os.getpgrp() != os.getpid():
        sys.exit("This must be started in a process group of its own.")
    if os.fork() == 0:
        _watch(float(grace_s))
    # Python ignores it, and an ignored signal would stay so in the command.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")


if __name__ == "__main__":
    _main(*sys.argv[1:])
