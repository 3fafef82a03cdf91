"""What the server asks a node to run, and how that ends."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from myriad_kernel.drivers.node.files.tree import COPY_SEEN_AT
from myriad_kernel.drivers.node.hardware.devices import Grant
from myriad_kernel.drivers.node.hardware.gpus import NO_GPUS, visibility
from myriad_kernel.drivers.node.hardware.stacks import STACKS
from myriad_kernel.drivers.node.sandbox import Sandbox

_DEVICE_FILES = Path("/dev")
# Ranks reach each other through these, whatever their chips are.
_NETWORK_DEVICES = "infiniband"


@dataclass(frozen=True)
class Allocation:
    """The part of its node that a worker of any kind gets."""

    threads: int = 1
    # On a simulated pool: its places among the node's GPUs.
    gpus: tuple[int, ...] = ()
    # On a real pool: its part of the machine, and the site's settings.
    grant: Grant | None = None
    site: Mapping[str, str] = field(default_factory=dict)
    # It is killed if it uses more. Zero for no cap.
    memory_bytes: int = 0
    # For when its machine must stop it without the server.
    grace_wall_s: float = 0.0

    @property
    def cores(self) -> tuple[int, ...]:
        return self.grant.cores if self.grant else ()

    @property
    def chips(self) -> int:
        """Those that really are there."""
        return len(self.grant.devices if self.grant else self.gpus)

    @property
    def accelerators(self) -> int:
        """Those of them that are not cores."""
        return 0 if self.grant and self.grant.variables == NO_GPUS else self.chips

    def device_variables(self, node_environment: Mapping[str, str]) -> dict[str, str]:
        return dict(self.grant.variables) if self.grant else visibility(self.gpus, node_environment)

    def device_files(self) -> list[Path]:
        """Where it is not known which are its devices' own, it gets those of all devices."""
        devices, patterns = self.grant.devices if self.grant else (), [_NETWORK_DEVICES]
        if self.gpus or (self.grant and self.grant.variables != NO_GPUS):
            patterns += [name for stack in STACKS.values() for name in (stack.shared, *stack.needs)]
            if not (devices and all(device.files for device in devices)):
                patterns += [stack.files for stack in STACKS.values()]
        shared = {path for each in filter(None, patterns) for path in _DEVICE_FILES.glob(each)}
        return sorted(shared.union(Path(file) for device in devices for file in device.files))


@dataclass(frozen=True)
class Setup:
    """A script that prepares for a command, with all that it is given."""

    # The tenant's folder of setups on the node.
    cache: Path
    script: str
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The targets of those of the command's mounts that it gets, and what each of them is.
    mounts: tuple[Path, ...] = ()
    versions: tuple[str, ...] = ()

    def digest(self, *more: str) -> str:
        files = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        content = self.script, sorted(files.items()), sorted(self.variables.items()), self.versions
        return hashlib.sha256(ascii((content, more)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Service:
    """What makes a program an HTTP server that only its agent calls. Its folder is temporary."""

    # What it serves, by which a later server knows whether to keep it.
    label: str
    key: str = field(repr=False)
    # Files on the node, by their names in its folder.
    uploads: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Launch:
    """One rank of a command."""

    command: tuple[str, ...]
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The other ranks reach this one there.
    address: str = "127.0.0.1"
    sandbox: Sandbox = field(default_factory=Sandbox)
    setup: Setup | None = None
    # The container, on a node that Slurm has granted.
    image: str = ""
    # Whether `folder` is a copy for this attempt alone.
    is_copy: bool = False
    service: Service | None = None
    # Whether `command` is only the arguments for the Python that the node's agent runs on.
    is_own_python: bool = False

    @property
    def working_folder(self) -> Path:
        """As the program sees it."""
        return COPY_SEEN_AT if self.is_copy and self.sandbox.is_on else self.folder


@dataclass(frozen=True)
class Ending:
    # The exit status, or minus the signal that ended it.
    status: int = 0
    # Why it could not run, as a sentence.
    error: str = ""
    # The cap on its memory, if it was killed for that.
    outgrown_bytes: int = 0
