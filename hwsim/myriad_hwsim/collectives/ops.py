"""The collective operations, with sizes as nccl-tests counts them."""

import re
from enum import StrEnum

from myriad.errors import InvalidInput, suggest


class Op(StrEnum):
    """A size is the whole buffer, the gathered output, or what one member starts with."""

    ALL_REDUCE = "all_reduce"
    ALL_GATHER = "all_gather"
    REDUCE_SCATTER = "reduce_scatter"
    ALL_TO_ALL = "all_to_all"
    BROADCAST = "broadcast"
    SEND = "send"

    @classmethod
    def parse(cls, text: str) -> "Op":
        """Read any usual spelling: `all-reduce`, `AllReduce`, `alltoall_perf`, `send_recv`."""
        bare = re.sub(r"[\s_-]", "", text.lower()).removesuffix("perf").removesuffix("recv")
        for op in cls:
            if op.replace("_", "") == bare:
                return op
        choices = [op.value for op in cls]
        raise InvalidInput(f"Unknown collective {text[:80]!r}. {suggest(text, choices)}")

    def bus_factor(self, members: int) -> float:
        """The bytes that each member of a ring sends, for each byte of the size."""
        if self in (Op.BROADCAST, Op.SEND):
            return 1.0
        return (2 if self is Op.ALL_REDUCE else 1) * (members - 1) / members
