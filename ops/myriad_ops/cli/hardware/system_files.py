"""The system files that a command uses: those in the home, then those that it is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from myriad.home import Home
from myriad_ops.cli.inputs import CALIBRATION_SUFFIX

if TYPE_CHECKING:
    from myriad_hwsim import Catalog


def system_paths(files: Sequence[Path] | None) -> list[Path]:
    in_home = sorted(
        Home.from_environment().systems_folder.glob("*.y*ml"),
        # A calibration corrects a system that another file may define.
        key=lambda path: (path.name.endswith(CALIBRATION_SUFFIX), path),
    )
    return [*in_home, *(files or ())]


def catalog_with(files: Sequence[Path] | None) -> "Catalog":
    from myriad_hwsim import load_catalog

    return load_catalog(system_paths(files))
