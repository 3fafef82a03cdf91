"""What a benchmark needs from outside the repository."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.harness import stand_ins

T = TypeVar("T")

# Folders of the environment that hold programs of their own. `.ci/run` makes the first.
_BESIDE_PYTHON = ("llama", "aiconfigurator")


class Missing(Exception):
    """The benchmark is skipped, for the reason given."""


@dataclass(frozen=True)
class Inputs:
    data: Path | None
    scratch: Path
    """An empty folder of this benchmark's own."""
    kept: Path
    """A folder that all the benchmarks of one run share."""
    quick: bool = False
    """Only to see that the code runs: sizes are tiny, and files and models are stand-ins."""

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def environment(self) -> dict[str, str]:
        """For the benchmark and all that it starts."""
        folders = (str(Path(sys.prefix, name, "bin")) for name in _BESIDE_PYTHON)
        return {
            "MYRIAD_HOME": str(self.scratch / "home"),
            "PATH": os.pathsep.join((os.environ["PATH"], *folders)),
            "HF_HUB_OFFLINE": "1",
        } | self.size({}, {"HF_HUB_CACHE": str(self.kept / "hub")})

    def file(self, name: str) -> Path:
        """A trace or data set, anywhere under `--data`."""
        if self.quick:
            return stand_ins.file(name, self.scratch / "stand-ins")
        if self.data is None:
            raise Missing(f"it needs {name}. Give its folder with --data")
        if not (found := sorted(self.data.rglob(name))):
            raise Missing(f"{name} is not under {self.data}")
        return found[0].resolve()

    def program(self, *names: str) -> str:
        """The first of these that is installed."""
        if not (found := next(filter(None, map(shutil.which, names)), None)):
            raise Missing(f"{names[0]} is not installed. docs/figures.md says how to get it")
        return found

    def model(self, hub_id: str) -> Path:
        """A model's folder in the Hugging Face cache. No benchmark downloads anything."""
        from huggingface_hub import try_to_load_from_cache

        if not importlib.util.find_spec("torch"):
            raise Missing("torch is not installed. Run: make install")
        if self.quick:
            return stand_ins.model(hub_id, self.kept / "hub")
        if not isinstance(weights := try_to_load_from_cache(hub_id, "model.safetensors"), str):
            raise Missing(f"{hub_id} is not in the Hugging Face cache. Run: hf download {hub_id}")
        return Path(weights).parent
