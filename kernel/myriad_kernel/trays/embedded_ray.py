"""A private Ray that dies with the server, and that talks to nothing but loopback."""

import logging
import os
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ENVIRONMENT = {
    # Despite its name, this keeps Ray on 127.0.0.1 on Linux too. Without it, Ray finds its own
    # address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Trays are tiny, so killing one under memory pressure would cost a job and free nothing.
    "RAY_memory_monitor_refresh_ms": "0",
}
_SCRATCH_PREFIX = "myriad-ray-"
# Ray's sockets lie some 70 characters below this folder, and a socket's path may have 107.
_LONGEST_SCRATCH_PARENT = 16
_SMALLEST_OBJECT_STORE_BYTES = 80 * 2**20


@contextmanager
def embedded_ray(folder: Path) -> Iterator[None]:
    """Run Ray with `folder` as its HOME. Enter on the main thread: Ray's processes die with it."""
    assert "ray" not in sys.modules, "Ray reads its settings on import, so they must come first"
    folder.mkdir(exist_ok=True)
    # Unless this file exists, Ray asks the cloud metadata addresses which cloud it is on.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(_ENVIRONMENT, HOME=str(folder), PYTHONUSERBASE=site.getuserbase())
    import ray

    with _scratch(folder / "scratch") as scratch:
        try:
            ray.init(
                address="local",
                include_dashboard=False,
                num_gpus=0,
                object_store_memory=_SMALLEST_OBJECT_STORE_BYTES,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
            )
            yield
        finally:
            ray.shutdown()


@contextmanager
def _scratch(link: Path) -> Iterator[Path]:
    """A short-named folder for Ray's sockets and logs. `link` lets a later start clear it away."""
    _clear(link)
    parent = tempfile.gettempdir()
    short_parent = parent if len(parent) <= _LONGEST_SCRATCH_PARENT else "/tmp"
    link.symlink_to(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=short_parent))
    try:
        yield link.readlink()
    finally:
        _clear(link)


def _clear(link: Path) -> None:
    with suppress(OSError):
        if link.readlink().name.startswith(_SCRATCH_PREFIX):
            shutil.rmtree(link.readlink(), ignore_errors=True)
    link.unlink(missing_ok=True)
