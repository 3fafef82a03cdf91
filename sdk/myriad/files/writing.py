"""Writing a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from myriad.errors import InvalidInput


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` once it is complete. A pipe is written directly."""
    draft = None
    try:
        if not path.exists() or path.is_file():
            target = path.resolve()
            draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        with (draft or path).open("w", encoding="utf-8", newline="") as file:
            yield file
        if draft:
            draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.", "UNWRITABLE_FILE") from None
    finally:
        if draft:
            with suppress(OSError):
                draft.unlink()


def refuse_to_overwrite(out: Path | None, inputs: Iterable[Path]) -> None:
    if out and any(os.path.realpath(out) == os.path.realpath(path) for path in inputs):
        raise InvalidInput(f"--out: {out} is also an input. Choose another name.")
