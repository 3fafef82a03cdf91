"""Stand-in GPUs, behind the real NVML binding."""

import atexit
import os
import shutil
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path

import pytest

_HEALTHY = {
    "used_bytes": 0,
    "celsius": 40,
    "slowdown_celsius": 90,
    "shutdown_celsius": 95,
    "milliwatts": 70_000,
    "busy_percent": 0,
    "corrected_errors": 0,
    "uncorrected_errors": 0,
    "throttle_reasons": 0,
    # Whether it has fallen off the bus.
    "lost": 0,
}


class Cards:
    """One machine's, for a process that is started with `environment`. They suit `l40s`."""

    def __init__(self, folder, count=4, name="NVIDIA L40S", memory_bytes=46068 * 2**20):
        self._folder = folder
        self.uuids = [f"GPU-{uuid.uuid4()}" for _ in range(count)]
        libraries = filter(None, [str(library().parent), os.environ.get("LD_LIBRARY_PATH")])
        self.environment = {"STAND_IN_CARDS": str(folder), "LD_LIBRARY_PATH": ":".join(libraries)}
        folder.mkdir(parents=True)
        (folder / "xids").touch()
        for card, its in enumerate(self.uuids):
            (folder / str(card)).mkdir()
            self.set(card, uuid=its, name=name, minor=card, memory_bytes=memory_bytes, **_HEALTHY)

    def set(self, card, **values):
        """A value of None is one that the card does not support."""
        for name, value in values.items():
            file = self._folder / str(card) / name
            if value is None:
                file.unlink()
            else:
                file.with_suffix(".new").write_text(str(value))
                file.with_suffix(".new").replace(file)

    def xid(self, card, code):
        """Only those who are listening already hear of it."""
        with (self._folder / "xids").open("a") as events:
            events.write(f"{card} {code}\n")


@cache
def library():
    if not shutil.which("gcc"):
        pytest.skip("the stand-in for NVML needs gcc")
    built = Path(tempfile.mkdtemp(prefix="nvml-"), "libnvidia-ml.so.1")
    atexit.register(shutil.rmtree, built.parent)
    source = Path(__file__).with_name("nvml.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", built, source], check=True)
    return built
