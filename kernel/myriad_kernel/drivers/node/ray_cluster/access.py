"""What a process needs in order to be part of a Ray cluster, and to contact nothing else."""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

LOOPBACK = "127.0.0.1"
QUIET_RAY = {
    # Despite its name, this holds on Linux too. A process that is given no address then takes
    # 127.0.0.1, where it would find its own by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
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
TLS_VARIABLES = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
# Of a machine that has joined: the namespace of its server's home, its name, and who ran `join`.
HOME_LABEL, NAME_LABEL, IDENTITY_LABEL = "myriad/home", "myriad/name", "myriad/identity"


@dataclass(frozen=True)
class RayKeys:
    """Whoever has them can run code on every node. Either may be empty."""

    token: str = field(repr=False)
    # PEM: the key and the certificate of the authority that each node's TLS trusts.
    authority: str = field(repr=False)

    @classmethod
    def new(cls, host: str) -> Self:
        """Nothing on loopback needs encrypting."""
        from myriad_kernel.drivers.node.ray_cluster import tls

        return cls(secrets.token_hex(32), "" if host == LOOPBACK else tls.new_authority())

    def install(self, folder: Path, host: str) -> dict[str, str]:
        """Write them for the node at `host`. Returns the variables by which Ray finds them."""
        (files := folder / ".ray").mkdir(mode=0o700, parents=True, exist_ok=True)
        variables = {"RAY_AUTH_MODE": "token" if self.token else "disabled"}
        contents = {"RAY_AUTH_TOKEN_PATH": ("auth_token", self.token.encode())}
        if self.authority:
            from myriad_kernel.drivers.node.ray_cluster import tls

            variables["RAY_USE_TLS"] = "1"
            names = "node.pem", "node.key", "authority.pem"
            issued = zip(names, tls.issue(self.authority.encode(), host), strict=True)
            contents |= dict(zip(TLS_VARIABLES[1:], issued, strict=True))
        for variable, (name, content) in contents.items():
            write_secret(files / name, content)
            variables[variable] = str(files / name)
        return variables


def write_secret(path: Path, content: bytes) -> None:
    """Whole or not at all, since a worker may be reading it."""
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
