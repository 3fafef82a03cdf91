"""A private Ray that dies with the server, and that talks to nothing but loopback."""

import logging
import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from myriad.errors import Unavailable
from myriad_kernel.drivers.node.processes import OWNER_VARIABLE
from myriad_kernel.drivers.node.supervisor import Supervisor

QUIET_RAY = {
    # Despite its name, this keeps Ray on 127.0.0.1 on Linux too. Without it, Ray finds its own
    # address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
PRIVATE_RAY = QUIET_RAY | {
    # Trays are tiny, so killing one under memory pressure would cost a job and free nothing.
    "RAY_memory_monitor_refresh_ms": "0",
    # Enough for the API to go first. At Ray's 15, any other busy program would starve a replica.
    "RAY_worker_niceness": "5",
    # With no dashboard, nobody reads these, and every call to an actor would pay for them.
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_timeline": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    # Workers would be started in advance, one for each core, and most never used.
    "RAY_prestart_worker_first_driver": "0",
    # Ray warns of a fault once it has four times this many workers, and the trays alone take 16.
    "RAY_worker_maximum_startup_concurrency": str(max(os.cpu_count() or 1, 8)),
    # By default Ray remembers 100,000 dead actors, and lets each log grow to 3 GB.
    "RAY_maximum_gcs_destroyed_actor_cached_count": "100",
    "RAY_ROTATION_MAX_BYTES": str(10**7),
    "RAY_ROTATION_BACKUP_COUNT": "1",
    # No autoscaler wants to know the load.
    "RAY_gcs_pull_resource_loads_period_milliseconds": "60000",
    # The agents' stand-ins then read a pipe from the raylet, and end with it.
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
}
# The raylet insists on two agents, and waits to learn any of their ports that it is not given.
_NO_AGENTS = (
    "--dashboard_agent_command=sh -c cat",
    "--runtime_env_agent_command=sh -c cat",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
    "--dashboard_agent_listen_port=-1",
    "--runtime_env_agent_port=-1",
)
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
    # Without this file, Ray's dashboard would ask the cloud metadata addresses where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(PRIVATE_RAY, HOME=str(folder), PYTHONUSERBASE=site.getuserbase())
    scratch = _make_scratch(folder / "scratch")
    with supervised(scratch):
        import ray

        try:
            _detach_from_terminal()
            _start(scratch, gpus)
            yield
        finally:
            ray.shutdown()


def supervised(scratch: Path) -> Supervisor:
    """Ray's daemons die with the server, but its folder would stay, and so would a stuck worker."""
    supervisor = Supervisor(mark=f"{OWNER_VARIABLE}={scratch}", scratch=scratch)
    # Ray's workers would otherwise write their titles over their environment.
    os.environ.update({OWNER_VARIABLE: str(scratch), "SPT_NOENV": "1"})
    return supervisor


def delete_logs_of(pid: int) -> None:
    """Ray would keep three files for every worker that there has been."""
    if scratch := os.environ.get(OWNER_VARIABLE):
        for file in Path(scratch).glob(f"session_latest/logs/*worker-*[-_]{pid}.*"):
            file.unlink(missing_ok=True)


def leave_out_unused_services() -> None:
    """Ray has no option against five Python processes that take longer to start than all the rest.

    They are its autoscaler, log monitor, dashboard and two agents.
    """
    from ray._private import node, services

    for name in ("start_monitor", "start_log_monitor", "start_api_server"):
        setattr(node.Node, name, lambda *_, **__: None)
    start_process = services.start_ray_process

    def start_without_agents(command: list[str], kind: str, **options: Any) -> Any:
        return start_process([*command, *(_NO_AGENTS if kind == "raylet" else ())], kind, **options)

    setattr(services, "start_ray_process", start_without_agents)  # noqa: B010


def _detach_from_terminal() -> None:
    """Ctrl-C goes to the whole process group, and Ray must outlast the jobs' grace periods."""
    from ray._private import services

    detached = partial(subprocess.Popen, start_new_session=True)
    setattr(services, "ConsolePopen", detached)  # noqa: B010


def _start(scratch: Path, gpus: int) -> None:
    import ray

    leave_out_unused_services()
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
    except Exception as error:  # Ray raises a plain one when it times out.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise Unavailable(
            f"Ray did not start: {cause}. Check that the machine has memory and cores to spare, "
            f"and room in {scratch.parent}.",
            "RAY_UNREACHABLE",
        ) from None


def _make_scratch(link: Path) -> Path:
    """A folder with a short path for Ray's sockets and logs, which admins find through `link`."""
    parent = tempfile.gettempdir()
    short_parent = parent if len(parent) <= _LONGEST_SCRATCH_PARENT else "/tmp"
    link.unlink(missing_ok=True)
    link.symlink_to(tempfile.mkdtemp(prefix="myriad-ray-", dir=short_parent))
    return link.readlink()
