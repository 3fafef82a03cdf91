"""Starts a worker that needs torch, and spares it what the libraries do for nothing."""

import gc
import sys
from pkgutil import resolve_name
from typing import Any

TARGET = f"{__name__}:start"


def start(worker: str, *arguments: object) -> Any:
    """Make a `module:Class`, in a process that hosts nothing else."""
    # Wherever transformers finds SciPy it imports it, for the losses of object detection.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    # Importing makes a million objects that never die, and each collection would walk them all.
    gc.disable()
    try:
        kind = resolve_name(worker)
        gc.freeze()
    finally:
        gc.enable()
    return kind(*arguments)
