"""What `myriad up` was asked for."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sqlalchemy import URL

from myriad.home import Home
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.hardware.discovery import detect_capacity


@dataclass(frozen=True, kw_only=True)
class Settings:
    home: Home
    # What to set an empty home up with, and whether the user named it.
    cluster: ClusterSpec
    cluster_given: bool
    speed: float
    # PostgreSQL. Without it, the tables are in the home.
    database: URL | None
    # How long a leader may be silent before a standby takes over.
    takeover_wall_s: float

    host: str
    port: int
    http_port: int
    tls_cert: Path | None
    tls_key: Path | None
    # What clients outside call the HTTP port, where that is not its address.
    public_url: str | None
    # For each token. Zero is no limit.
    most_calls_per_s: float

    ray_address: str | None
    tray_actors: int
    # The most that real jobs may have on any node.
    cpus: float | None
    memory_bytes: int | None
    # The most that a Ray node keeps of models and data sets that are not in use.
    node_cache_bytes: int

    @property
    def private_paths(self) -> tuple[Path, ...]:
        """No sandbox shows these."""
        return self.home.root, *([self.tls_key.absolute()] if self.tls_key else [])

    @cached_property
    def capacity(self) -> Resources:
        """What this machine offers real jobs."""
        found = detect_capacity()
        millicores = found.millicores if self.cpus is None else round(self.cpus * 1000)
        memory_bytes = self.memory_bytes or found.memory_bytes
        return replace(found, millicores=millicores, memory_bytes=memory_bytes)
