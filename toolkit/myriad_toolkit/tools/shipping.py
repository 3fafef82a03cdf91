"""A Python function in hand, as an entry under `tools:` and the file that goes with it."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from myriad.apps import AppSource
from myriad.errors import InvalidInput


def shipped(function: Callable[..., Any]) -> AppSource:
    """The entry is named after the file, so that a file's functions share one process."""
    plain = inspect.unwrap(function)
    name = getattr(plain, "__qualname__", repr(plain))
    path = Path(plain.__code__.co_filename).resolve() if inspect.isfunction(plain) else None
    if not (name.isidentifier() and path and path.suffix == ".py" and path.is_file()):
        raise InvalidInput(
            f"{name[:100]} cannot be a tool. The server runs a copy of a tool's file, so it should "
            "be a function with a `def` at the top level of a .py file."
        )
    here = Path.cwd()
    file = path.relative_to(here).as_posix() if path.is_relative_to(here) else path.name
    entry = re.sub(r"\W", "_", path.stem)[:63]
    spec = {"tools": {entry: {"python": file, "only": [name]}}}
    return AppSource(spec=spec, files={file: path.read_bytes()})
