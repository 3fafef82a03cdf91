"""What the server works out about a real fine-tune, so that it can be planned."""

from typing import Annotated

from pydantic import Field

from myriad.specs.jobs import ModelSource
from myriad.validation import Count, LargeCount, Spec

_Bytes = Annotated[int, Field(ge=0, lt=2**63)]


class TuningNeeds(Spec):
    """The memory of one process, on one kind of chip."""

    alone_bytes: _Bytes
    ddp_bytes: _Bytes
    # Under FSDP each needs the first, and an equal part of the second.
    fsdp_bytes: _Bytes
    sharded_bytes: _Bytes
    # The tokens that it packs into one forward pass.
    pass_tokens: Count

    def bytes_each(self, processes: int, is_sharded: bool) -> int:
        if processes == 1:
            return self.alone_bytes
        return self.fsdp_bytes + self.sharded_bytes // processes if is_sharded else self.ddp_bytes


class TuningWorkload(Spec):
    """These are estimates, since the server runs no tokenizer."""

    model: ModelSource
    row_tokens: Count
    answer_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    batch_rows: Count
    steps: LargeCount
    on_cpu: TuningNeeds
    on_gpu: TuningNeeds
