"""The one program that starts Ray's processes: a head for a server, or a node for `myriad join`.

Its owner holds a lock for as long as it lives. Once the lock is free a node ends, and so does a
head unless machines have joined it. Their jobs then go on, and the next server takes the lock.
"""

import fcntl
import json
import os
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event
from typing import IO, Any

import psutil

from myriad.errors import Unavailable
from myriad_kernel.drivers.node.ray_cluster.access import HOME_LABEL, PRIVATE_RAY
from myriad_kernel.drivers.node.supervision.processes import OWNER_VARIABLE, await_exit
from myriad_kernel.drivers.node.supervision.supervisor import Supervisor

# The raylet insists on two agents, and waits to learn any of their ports that it is not given.
_NO_AGENTS = (
    "--dashboard_agent_command=sh -c cat",
    "--runtime_env_agent_command=sh -c cat",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
    "--dashboard_agent_listen_port=-1",
    "--runtime_env_agent_port=-1",
)
# A silent node is given up after 5 × (2 + 0.5) s. With Ray's own figures it takes over a minute.
QUICK_HEALTH_CHECKS = {"RAY_health_check_period_ms": "500", "RAY_health_check_timeout_ms": "2000"}
SCRATCH_LINK = "scratch"
# Ray's sockets lie some 70 characters below this folder, and a socket's path may have 107.
_LONGEST_SCRATCH_PARENT = 16
_SMALLEST_OBJECT_STORE_BYTES = 80 * 2**20
_LOOK_EVERY_WALL_S = 0.1
_ASK_EVERY_WALL_S = 1.0
_ANSWER_WALL_S = 3.0
# By then the head has given this node up, and its jobs may be running elsewhere.
_SILENCE_WALL_S = 15.0


@dataclass(frozen=True)
class Plan:
    # The address at which the other nodes reach this one.
    host: str
    # The head's HOST:PORT. Without it, this is the head.
    head: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Started:
    head: str
    ray_id: str
    scratch: str
    pid: int

    def is_running(self, folder: Path) -> bool:
        """For that very folder, and not for one of which it is a copy."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return __name__ in process.cmdline() and process.environ().get("HOME") == str(folder)
        return False


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Waits for a daemon that is ending. Unlike `flock`, this lock passes to no forked child."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _lock_file(folder) as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


class RayDaemon:
    """Start it while `owning` its folder, which is also the HOME of Ray's processes."""

    def __init__(self, folder: Path, plan: Plan, variables: Mapping[str, str]) -> None:
        # Without this file, Ray's dashboard would ask the cloud metadata addresses where it is.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        unwanted = ("RAY_", "MYRIAD_TOKEN", OWNER_VARIABLE)
        environment = {
            **{name: text for name, text in os.environ.items() if not name.startswith(unwanted)},
            **PRIVATE_RAY,
            **variables,
            "HOME": str(folder),
            "PYTHONUSERBASE": site.getuserbase(),
        }
        self._log = folder / "daemon.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", __name__, json.dumps(asdict(plan))],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                # Ctrl-C goes to the whole group, and Ray must outlast the jobs' grace periods.
                start_new_session=True,
            )

    def started(self) -> Started:
        assert self.process.stdout
        with self.process.stdout as replies:
            reply = json.loads(replies.readline() or "{}")
        if "head" in reply:
            return Started(**reply, pid=self.process.pid)
        self.process.wait()
        raise Unavailable(
            f"Ray did not start: {reply.get('error') or 'it crashed'}. Check that the machine has "
            f"memory, cores and temporary disk space to spare. {self._log} may say more.",
            "RAY_UNREACHABLE",
        )

    def stop(self) -> None:
        """Returns once all that ran under it has ended."""
        self.process.terminate()
        self.process.wait()


def leave_out_unused_services() -> None:
    """Ray has no option against five Python processes that take longer to start than all the rest.

    They are its autoscaler, log monitor, dashboard and two agents. Nor has it one against looking
    for accelerators, which on some machines asks a cloud's metadata address.
    """
    from ray._private import node, services
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    for name in ("start_monitor", "start_log_monitor", "start_api_server"):
        setattr(node.Node, name, lambda *_, **__: None)
    setattr(ResourceAndLabelSpec, "_get_current_node_accelerator", lambda *_: (None, 0))  # noqa: B010
    start_process = services.start_ray_process

    def start_without_agents(command: list[str], kind: str, **options: Any) -> Any:
        return start_process([*command, *(_NO_AGENTS if kind == "raylet" else ())], kind, **options)

    setattr(services, "start_ray_process", start_without_agents)  # noqa: B010


def _run(plan: Plan) -> None:
    replies, folder, stopping = os.fdopen(os.dup(1), "w"), Path.home(), Event()
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    scratch = _make_scratch(folder / SCRATCH_LINK)
    with (
        _lock_file(folder) as lock,
        Supervisor(mark=f"{OWNER_VARIABLE}={scratch}", scratch=scratch),
    ):
        # Ray's workers would otherwise write their titles over their environment.
        os.environ.update({OWNER_VARIABLE: str(scratch), "SPT_NOENV": "1"})
        try:
            node = _start(plan, scratch)
        except Exception as error:  # Ray raises a plain one when it times out.
            cause = " ".join(str(error).split())[:300].rstrip(".")
            print(json.dumps({"error": cause}), file=replies, flush=True)
            raise
        reply = {"head": node.gcs_address, "ray_id": node.node_id, "scratch": str(scratch)}
        print(json.dumps(reply), file=replies, flush=True)
        try:
            (_keep_node if plan.head else _keep_head)(node, lock, stopping)
        finally:
            _stop(node)


def _start(plan: Plan, scratch: Path) -> Any:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    leave_out_unused_services()
    parameters = RayParams(
        gcs_address=plan.head,
        node_ip_address=plan.host,
        # The kernel allots a machine's cores and devices, so Ray's other users must find none.
        num_cpus=0 if plan.head else None,
        labels=dict(plan.labels),
        include_dashboard=False,
        object_store_memory=_SMALLEST_OBJECT_STORE_BYTES,
        temp_dir=str(scratch),
    )
    return Node(parameters, head=not plan.head, shutdown_at_exit=False)


def _keep_head(node: Any, lock: IO[str], stopping: Event) -> None:
    while node.remaining_processes_alive() and not stopping.wait(_LOOK_EVERY_WALL_S):
        if _is_replaced():
            return
        if _take(lock):
            if not _has_machines(node):
                return  # With the lock, so that the next server waits until this head has gone.
            fcntl.lockf(lock, fcntl.LOCK_UN)
            stopping.wait(_ASK_EVERY_WALL_S)


def _is_replaced() -> bool:
    """By a standby on another machine. The machines must leave this head in order to join it."""
    try:
        return str((Path.home() / SCRATCH_LINK).readlink()) != os.environ[OWNER_VARIABLE]
    except OSError as error:
        return isinstance(error, FileNotFoundError) and Path.home().exists()


def _has_machines(node: Any) -> bool:
    with suppress(Exception):  # A slow answer must not end their jobs.
        listed = node.get_gcs_client().get_all_node_info(timeout=_ANSWER_WALL_S).values()
        return any(HOME_LABEL in each.labels and each.state == each.ALIVE for each in listed)
    return True


def _keep_node(node: Any, lock: IO[str], stopping: Event) -> None:
    from ray import NodeID

    ours, silent_wall_s = [NodeID.from_hex(node.node_id)], 0.0
    while node.remaining_processes_alive() and silent_wall_s < _SILENCE_WALL_S:
        began_s = time.monotonic()
        if stopping.wait(_ASK_EVERY_WALL_S) or _take(lock):
            return
        try:
            if not all(node.get_gcs_client().check_alive(ours, timeout=_ANSWER_WALL_S)):
                return
            silent_wall_s = 0.0
        except Exception:  # Ray has a kind for each of gRPC's.
            silent_wall_s += min(time.monotonic() - began_s, _ASK_EVERY_WALL_S + _ANSWER_WALL_S)


def _stop(node: Any) -> None:
    """Workers go first, or they would report that their commands were killed, which fails jobs."""
    raylet = node.all_processes["raylet"][0].process
    workers, offspring = [], []
    with suppress(psutil.Error):
        if raylet.poll() is None:
            workers = psutil.Process(raylet.pid).children()
            offspring = psutil.Process(raylet.pid).children(recursive=True)
    if not node.head:
        for worker in workers:
            with suppress(psutil.Error):
                worker.suspend()
        raylet.terminate()  # It tells the head that it is leaving.
        with suppress(subprocess.TimeoutExpired):
            raylet.wait(1.0)
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()
    node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
    await_exit(offspring)  # The workers' supervisors end them.


def _lock_file(folder: Path) -> IO[str]:
    return (folder / "owner.lock").open("a")


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _make_scratch(link: Path) -> Path:
    """A folder with a short path for Ray's sockets and logs, which admins find through `link`."""
    parent = tempfile.gettempdir()
    short_parent = parent if len(parent) <= _LONGEST_SCRATCH_PARENT else "/tmp"
    link.unlink(missing_ok=True)
    link.symlink_to(tempfile.mkdtemp(prefix="myriad-ray-", dir=short_parent))
    return link.readlink()


if __name__ == "__main__":
    _run(Plan(**json.loads(sys.argv[1])))
    os._exit(0)  # Ray's client would go on looking for its head.
