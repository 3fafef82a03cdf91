"""Batch scripts for `sbatch`."""

import math
import re
from collections.abc import Mapping

# Slurm reads a directive's quotes, spaces, `#` and `%` in its own way, so no value may hold one.
_VALUE = re.compile(r"[A-Za-z0-9_.,:/@+&|*()\[\]-]+")
_LONGEST_NAME = 64


def batch_script(directives: Mapping[str, str | int | bool | None], body: str) -> str:
    """True is a directive with no value, and False or None leaves one out."""
    lines = ["#!/bin/bash"]
    for name, value in directives.items():
        if value is True:
            lines.append(f"#SBATCH --{name}")
        elif value is not None and value is not False:
            if not _VALUE.fullmatch(str(value)):
                raise ValueError(f"{value!r:.80} cannot stand in an #SBATCH line.")
            lines.append(f"#SBATCH --{name}={value}")
    # Slurm reads no directive after the first command, whatever the body holds.
    return "\n".join([*lines, "set -euo pipefail", body])


def job_name(label: str) -> str:
    """Any text as a name that a directive can hold."""
    return "-".join(re.findall(r"[A-Za-z0-9_.]+", label))[:_LONGEST_NAME] or "job"


def time_limit(seconds: float) -> str:
    """Rounded up to Slurm's whole minutes."""
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours // 24}-{hours % 24:02}:{minutes:02}:00"
