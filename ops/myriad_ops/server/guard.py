"""Kills a server once its home names a later term: `python guard.py FILE TERM PID`.

It is a process of its own, so a leader that is paused or stuck never wakes to touch the home, and
its locks and local jobs end with it. It watches the home rather than the database, because a leader
that has lost only the database could still do harm. It imports nothing of Myriad's.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

LOOK_EVERY_WALL_S = 0.05
_DETAIL = "Another server has taken over, so this one ends. Start it again, and it stands by."


def is_over(file: Path, term: int) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return bool(json.loads(file.read_bytes())["number"] > term)
    return False


def end(pid: int) -> None:
    """With no clearing up, since what it would clear up is now the new leader's."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    line = {"event": "deposed", "level": "error", "timestamp": now, "detail": _DETAIL}
    with suppress(OSError):
        os.write(2, f"{json.dumps(line)}\n".encode())
    os.kill(pid, signal.SIGKILL)


def _watch(file: Path, term: int, server: int) -> None:
    while os.getppid() == server:
        if is_over(file, term):
            return end(server)
        time.sleep(LOOK_EVERY_WALL_S)
    return None


if __name__ == "__main__":
    _watch(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
