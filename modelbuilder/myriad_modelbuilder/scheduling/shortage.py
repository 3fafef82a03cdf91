"""Which of the host's resources a job is short of, in words."""

from typing import NamedTuple

from myriad.units import format_bytes
from myriad_kernel.host import Resources


class Shortage(NamedTuple):
    # The spec's field, which is also the option of `myriad up`.
    field: str
    # Bytes, or thousandths of a core or a GPU.
    needed: int
    left: int

    @property
    def needed_text(self) -> str:
        if self.field == "memory":
            return f"{format_bytes(self.needed)} of memory"
        noun = "core" if self.field == "cpus" else "GPU"
        return f"{self.needed / 1000:g} {noun}{'s' * (self.needed != 1000)}"

    @property
    def left_text(self) -> str:
        return format_bytes(self.left) if self.field == "memory" else f"{self.left / 1000:g}"


def shortage(needs: Resources, room: Resources) -> Shortage:
    """For needs that the room does not hold."""
    each = (
        Shortage("gpus", needs.milligpus, max(room.milligpus, 0)),
        Shortage("memory", needs.memory_bytes, max(room.memory_bytes, 0)),
        Shortage("cpus", needs.millicores, max(room.millicores, 0)),
    )
    return next(short for short in each if short.needed > short.left)
