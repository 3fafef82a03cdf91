"""What the serving engines do differently by default, and which layouts each can start."""

import unicodedata
from typing import NamedTuple

_HOME_STACK = "cuda"  # of every engine here
_SPELLINGS = {"tensorrtllm": "trtllm", "tensorrt": "trtllm"}


class Engine(NamedTuple):
    title: str = "the engine"
    # Memory that the cache never gets: a share of the whole chip, and of what is still free.
    spare_share: float = 0.1
    spare_share_of_free: float = 0.0
    # Whether it sets aside room to sample for its largest batch, whatever the load.
    reserves_logits: bool = True
    # Whether a request takes cache as it grows, rather than all of it at the start.
    grows_cache: bool = True
    # Whether a sliding-window layer lets go of the keys that it has passed.
    frees_windows: bool = True
    # Layouts that it can start.
    splits_grouped_experts: bool = True  # ep between 1 and tp
    uneven_experts: bool = True
    splits_grouped_attention: bool = True  # attention_dp between 1 and tp
    speculates_in_pipeline: bool = True


ENGINES = {
    "vllm": Engine("vLLM", splits_grouped_experts=False, speculates_in_pipeline=False),
    "sglang": Engine(
        "SGLang", reserves_logits=False, uneven_experts=False, speculates_in_pipeline=False
    ),
    "trtllm": Engine(
        "TensorRT-LLM",
        spare_share=0.0,
        spare_share_of_free=0.1,
        reserves_logits=False,
        grows_cache=False,
        frees_windows=False,
        uneven_experts=False,
        splits_grouped_attention=False,
    ),
}
_ANY_ENGINE = Engine()


def engine_key(engine: str | None) -> str:
    """`vLLM` is `vllm`, and `TensorRT-LLM` is `trtllm`."""
    bare = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", engine or "").lower()))
    return _SPELLINGS.get(bare, bare)


def is_ported(engine: str | None, stack: str) -> bool:
    """Whether it runs away from the stack that its kernels were written for.

    An engine that is named but unknown is taken to be the chip maker's own.
    """
    return stack != _HOME_STACK and engine_key(engine) in ("", *ENGINES)


def engine_named(engine: str | None) -> Engine:
    """An unknown one takes any layout, and as much memory as the hungriest."""
    return ENGINES.get(engine_key(engine), _ANY_ENGINE)
