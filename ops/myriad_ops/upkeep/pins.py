"""Files held open, so that they can still be read after the server has deleted them."""

import errno
import os
import resource
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

_SPARE_DESCRIPTORS = 100
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


class Pins:
    """Hard links would do too, but a backup that is killed would leave them to fill the disk."""

    def __init__(self) -> None:
        self.held: dict[Path, IO[bytes]] = {}
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._room = most - _SPARE_DESCRIPTORS

    def pin(self, paths: Iterable[Path]) -> None:
        """Hold what is at each path now, or else what was there before, while there is room."""
        for path in paths:
            if path in self.held or len(self.held) < self._room:
                with suppress(PermissionError):  # `take` raises it again.
                    self._hold(path)

    def take(self, path: Path) -> IO[bytes] | None:
        """The file, for the caller to close. None if it went before it could be held."""
        return self.held.pop(path, None) or _open_plain(path)

    def close(self) -> None:
        for file in self.held.values():
            file.close()

    def _hold(self, path: Path) -> None:
        if file := _open_plain(path):
            if former := self.held.get(path):
                former.close()
            self.held[path] = file


def _open_plain(path: Path) -> IO[bytes] | None:
    """A job's folder may hold links to anywhere, and pipes that would never end."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return os.fdopen(descriptor, "rb", buffering=0)
    os.close(descriptor)
    return None
