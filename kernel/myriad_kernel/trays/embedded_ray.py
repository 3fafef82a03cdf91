"""A private Ray that dies with the server, and that talks to nothing but loopback."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from myriad_kernel.trays.janitor import janitor

QUIET_RAY = {
    # Despite its name, this keeps Ray on 127.0.0.1 on Linux too. Without it, Ray finds its own
    # address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
_ENVIRONMENT = QUIET_RAY | {
    # Trays are tiny, so killing one under memory pressure would cost a job and free nothing.
    "RAY_memory_monitor_refresh_ms": "0",
    # Enough for the API to go first. At Ray's 15, any other busy program would starve a replica.
    "RAY_worker_niceness": "5",
}
# Ray's sockets lie some 70 characters below this folder, and a socket's path may have 107.
_LONGEST_SCRATCH_PARENT = 16
_SMALLEST_OBJECT_STORE_BYTES = 80 * 2**20


@contextmanager
def embedded_ray(folder: Path, gpus: int = 0) -> Iterator[None]:
    """Run Ray with `folder` as its HOME.

    Enter on the main thread, whose end Ray's processes follow, and before anything uses gRPC,
    whose threads do not survive the forks.
    """
    assert "ray" not in sys.modules, "Ray reads its settings on import, so they must come first"
    (folder / ".ray").mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / ".ray/auth_token").touch(mode=0o600)
    (folder / ".ray/auth_token").write_text(secrets.token_hex(32))
    # Unless this file exists, Ray asks the cloud metadata addresses which cloud it is on.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(_ENVIRONMENT, HOME=str(folder), PYTHONUSERBASE=site.getuserbase())
    scratch = _make_scratch(folder / "scratch")
    with janitor(scratch) as note_processes:
        import ray

        try:
            ray.init(
                address="local",
                include_dashboard=False,
                num_gpus=gpus,
                object_store_memory=_SMALLEST_OBJECT_STORE_BYTES,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
            )
            note_processes()
            yield
        finally:
            ray.shutdown()


def _make_scratch(link: Path) -> Path:
    """A folder with a short path for Ray's sockets and logs, which admins find through `link`."""
    parent = tempfile.gettempdir()
    short_parent = parent if len(parent) <= _LONGEST_SCRATCH_PARENT else "/tmp"
    link.unlink(missing_ok=True)
    link.symlink_to(tempfile.mkdtemp(prefix="myriad-ray-", dir=short_parent))
    return link.readlink()
