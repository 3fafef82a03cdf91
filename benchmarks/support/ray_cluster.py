"""A Ray cluster of several nodes on loopback, kept by a process of its own."""

import json
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from myriad_kernel.drivers.node.files.disk import FOLDER_VARIABLE
from myriad_kernel.drivers.node.ray_cluster.access import PRIVATE_RAY
from myriad_kernel.drivers.node.ray_cluster.daemon import leave_out_unused_services
from myriad_kernel.drivers.node.supervision.processes import OWNER_VARIABLE
from myriad_kernel.drivers.node.supervision.supervisor import Supervisor

_SMALL = {"object_store_memory": 80 * 2**20, "memory": 8 * 10**9}


@dataclass(frozen=True)
class RayNode:
    name: str
    # Each has its own, so that nothing works merely because the machine is shared.
    folder: Path


class RayCluster:
    """Its head takes no work. `environment` is what a server needs in order to join."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.nodes: dict[str, RayNode] = {}
        self.environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        scratch = tempfile.mkdtemp(prefix="myriad-ray-", dir="/tmp")
        own = {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase(), "RAY_TMPDIR": scratch}
        own |= {"RAY_worker_niceness": "0"}
        self._process = subprocess.Popen(
            [sys.executable, __file__],
            env=os.environ | PRIVATE_RAY | self.environment | own,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self._answer()

    def add_node(
        self,
        cpus: int = 2,
        folder: Path | None = None,
        gpus: int = 0,
        environment: dict[str, str] | None = None,
    ) -> RayNode:
        folder = folder or Path(tempfile.mkdtemp(prefix="node-", dir=self._folder))
        variables = {FOLDER_VARIABLE: str(folder), **(environment or {})}
        node = RayNode(self._ask("add", cpus, gpus, variables), folder)
        self.nodes[node.name] = node
        return node

    def kill_node(self, name: str) -> None:
        """With no warning, and its disk goes with it."""
        self._ask("kill", name)
        shutil.rmtree(self.nodes.pop(name).folder, ignore_errors=True)

    def actors(self) -> Any:
        return self._ask("actors")

    def close(self) -> None:
        self._process.communicate(timeout=120)

    def _ask(self, *request: object) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Any:
        assert self._process.stdout
        return next(json.loads(line[1:]) for line in self._process.stdout if line[0] == "=")


def _serve() -> None:
    cluster_utils: Any = import_module("ray.cluster_utils")

    def answer(value: object) -> None:
        print(f"={json.dumps(value)}", flush=True)

    leave_out_unused_services()
    # By default, Ray takes 15 s to give a node up.
    head: dict[str, Any] = {"num_cpus": 0, "include_dashboard": False}
    head |= {"_system_config": {"health_check_period_ms": 500}}
    cluster, nodes = cluster_utils.Cluster(initialize_head=True, head_node_args=head | _SMALL), {}
    answer(cluster.address)
    for line in sys.stdin:
        match json.loads(line):
            case "add", cpus, gpus, variables:
                sizes = {"num_cpus": cpus, "num_gpus": gpus} | _SMALL
                node = cluster.add_node(env_vars=variables, wait=False, **sizes)
                nodes[node.node_id[:8]] = node
                answer(node.node_id[:8])
            case "kill", name:
                answer(cluster.remove_node(nodes.pop(name), allow_graceful=False))
            case ("actors",):
                actors = cluster.global_state.actor_table(None).values()
                answer([actor["Name"] for actor in actors if actor["State"] != "DEAD"])
    cluster.shutdown()


if __name__ == "__main__":
    scratch = os.environ["RAY_TMPDIR"]
    with Supervisor(mark=f"{OWNER_VARIABLE}={scratch}", scratch=Path(scratch)):
        os.environ.update({OWNER_VARIABLE: scratch, "SPT_NOENV": "1"})
        _serve()
