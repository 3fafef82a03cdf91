"""How a job's own program tells Myriad of its steps."""

import json
import os
import time
from contextlib import suppress
from typing import Any, SupportsFloat, SupportsIndex

REPORT_VARIABLE = "MYRIAD_REPORT_FILE"


def report(
    step: SupportsIndex | None = None,
    *,
    checkpoint: bool = False,
    pause: bool = False,
    **figures: SupportsFloat | None,
) -> None:
    """Say that `step` has finished, as in `report(7, loss=2.31)`. Outside a job it does nothing.

    `checkpoint` says that a restart would go on from this step, and `pause` that the next step
    may be long in coming. Any rank may call it. A figure that is no number is left out.
    """
    if not (path := os.environ.get(REPORT_VARIABLE)):
        return
    line: dict[str, object] = {"unix_s": time.time()}
    for name, value in {**figures, "step": step, "rank": os.environ.get("RANK")}.items():
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            line[name] = _number(value)
    line |= {name: True for name, flag in (("checkpoint", checkpoint), ("pause", pause)) if flag}
    # Training matters more than its report. One write keeps ranks' lines apart.
    with suppress(OSError), open(path, "ab", buffering=0) as file:  # noqa: PTH123 (a light import)
        file.write(json.dumps(line).encode() + b"\n")


def _number(value: Any) -> float:
    # A tensor that is part of a graph warns when it is made a float.
    number = float(value.item() if hasattr(value, "item") else value)
    return int(number) if number.is_integer() else number
