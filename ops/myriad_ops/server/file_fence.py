"""Keeps a leader that has been replaced from changing any file.

A leader whose whole machine was frozen wakes together with its guard, and has some milliseconds
before that kills it. It would use them on what it had decided before: to delete the models' files
that it does not know, or to put an old checkpoint over a new one. Python announces every change to
a file to audit hooks, so one hook covers all code, in every thread.

Only a call that had been announced before the freeze, or a write to an open file, still happens.
So drafts have names that the next leader does not use, and uploads are written at fixed offsets.
An open knowledge base is kept safe by SQLite's locks.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_CHANGES = frozenset(
    {
        *("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.symlink"),
        *("os.truncate", "sqlite3.connect", "subprocess.Popen"),
    }
)
_WRITING = os.O_WRONLY | os.O_RDWR


@contextmanager
def fenced_files(require_current: Callable[[], None]) -> Iterator[None]:
    """Calls `require_current`, which may read files, before each change to one."""
    is_leading = True

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if is_leading and (event in _CHANGES or (event == "open" and arguments[2] & _WRITING)):
            require_current()

    sys.addaudithook(check)
    try:
        yield
    finally:
        is_leading = False  # A hook cannot be removed.
