"""Notices writes to an app's folder, where no sandbox makes it read-only.

Permissions would not do, since they do not bind root, as whom a container often runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from myriad_toolkit.tools.protocol import failed

WHERE_TO_WRITE = "Keep data in a writable path under `mounts`, and scratch files in /tmp."
# Far more than an app may have.
_MOST_PATHS = 10_000


@contextmanager
def kept_unchanged(folder: Path) -> Iterator[None]:
    before = set(_files(folder))
    yield
    if changed := before.symmetric_difference(_files(folder)):
        name = min(changed)[0].relative_to(folder)
        raise failed(
            f"It ran, but a tool changed {name} in the app's folder, which the next deployment or "
            f"restart replaces. {WHERE_TO_WRITE}"
        )


def _files(folder: Path) -> Iterator[tuple[Path, int, int]]:
    for path in islice(folder.rglob("*"), _MOST_PATHS):
        with suppress(OSError):  # Another call may be deleting it.
            if "__pycache__" not in path.parts and path.is_file():
                status = path.stat()
                yield path, status.st_size, status.st_mtime_ns
