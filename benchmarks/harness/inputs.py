"""What a benchmark needs from outside the repository."""

import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path


class Missing(Exception):
    """The benchmark is skipped, for the reason given."""


@dataclass(frozen=True)
class Inputs:
    data: Path | None
    scratch: Path
    """An empty folder of this benchmark's own."""
    kept: Path
    """A folder that all the benchmarks of one run share."""
    baseline: Path | None = None
    """An earlier checkout, to be timed in the same run."""

    def file(self, name: str) -> Path:
        """A trace or data set, anywhere under `--data`."""
        if self.data is None:
            raise Missing(f"it needs {name}. Give its folder with --data")
        if not (found := sorted(self.data.rglob(name))):
            raise Missing(f"{name} is not under {self.data}")
        return found[0].resolve()

    def program(self, *names: str) -> str:
        """The first of these that is installed."""
        if not (found := next(filter(None, map(shutil.which, names)), None)):
            raise Missing(f"{names[0]} is not installed")
        return found

    def model(self, hub_id: str) -> Path:
        """A model's folder in the Hugging Face cache. No benchmark downloads anything."""
        from huggingface_hub import try_to_load_from_cache

        if not importlib.util.find_spec("torch"):
            raise Missing("torch is not installed. Run: make install")
        if not isinstance(weights := try_to_load_from_cache(hub_id, "model.safetensors"), str):
            raise Missing(f"{hub_id} is not in the Hugging Face cache. Run: hf download {hub_id}")
        return Path(weights).parent
