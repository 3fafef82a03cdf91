"""Hard caps on a command's memory and cores, where the host has delegated a cgroup (v2) to us.

Elsewhere its supervisor measures its memory, and only sets its affinity.
"""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
# A cgroup that has children may hold no process itself.
_OURS = "myriad"


class Cgroup:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def ran_out_of_memory(self) -> bool:
        with suppress(OSError):
            if self._folder:
                return "\noom_kill 0\n" not in (self._folder / "memory.events").read_text()
        return False

    def remove(self) -> None:
        with suppress(OSError):
            if self._folder:
                self._folder.rmdir()


NONE = Cgroup(None)


def has_killed_for_memory() -> bool:
    """Whether the cgroup that this process was started in has, as Slurm's does."""
    return Cgroup(_own()).ran_out_of_memory()


def capped(pid: int, memory_bytes: int, cores: Sequence[int]) -> Cgroup:
    """Move a process into a new cgroup, where that can be done."""
    if (parent := delegated()) is None:
        return NONE
    folder = parent / f"job-{secrets.token_hex(8)}"
    optional = {"memory.swap.max": "0", "cpuset.cpus": ",".join(map(str, cores))}
    try:
        folder.mkdir()
        (folder / "memory.max").write_text(str(memory_bytes))
        for name, value in optional.items():
            with suppress(OSError):
                (folder / name).write_text(value)
        (folder / "cgroup.procs").write_text(str(pid))
    except OSError:
        Cgroup(folder).remove()
        return NONE
    return Cgroup(folder)


@cache
def delegated() -> Path | None:
    """systemd marks a unit that has `Delegate=`. Any other cgroup is not ours to change."""
    with suppress(OSError):
        own = _own().parent if _own().name == _OURS else _own()
        os.getxattr(own, "user.delegate")
        if "memory" not in (controllers := (own / "cgroup.controllers").read_text().split()):
            return None
        (own / _OURS).mkdir(exist_ok=True)
        for pid in (own / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (own / _OURS / "cgroup.procs").write_text(pid)
        wanted = (f"+{name}" for name in ("cpuset", "memory") if name in controllers)
        (own / "cgroup.subtree_control").write_text(" ".join(wanted))
        return own
    return None


def _own() -> Path:
    return _ROOT / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
