"""How a run is spread over chips, and the rules that make a layout possible."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from myriad_hwsim.arguments import require_choice, require_counts
from myriad_hwsim.models import ModelShape
from myriad_hwsim.training.frameworks import Framework
from myriad_hwsim.training.run import TrainingRun

SHARDINGS = ("none", "zero1", "zero2", "fsdp")
SHARDS_GRADIENTS = ("zero2", "fsdp")
RECOMPUTES = ("none", "selective", "full")
# Narrower slices of an expert multiply too slowly to be worth the memory that they save.
_NARROWEST_EXPERT_SLICE = 2048


@dataclass(frozen=True)
class Layout:
    """Uses tp × pp × dp × cp chips. `ep` is carved out of one pipeline stage's chips."""

    tp: int = 1
    pp: int = 1
    dp: int = 1
    cp: int = 1
    ep: int = 1
    vp: int = 1  # interleaved chunks in each pipeline stage
    micro_batch: int = 1
    sharding: str = "zero1"
    recompute: str = "none"
    sequence_parallel: bool = True  # means nothing while tp is 1
    flash_attention: bool = True
    etp: int | None = None  # chips that split each expert; None leaves it to `expert_tp`

    def __post_init__(self) -> None:
        require_counts(self, "tp", "pp", "dp", "cp", "ep", "vp", "micro_batch")
        if self.etp is not None:
            require_counts(self, "etp")
        require_choice("sharding", self.sharding, SHARDINGS)
        require_choice("recompute", self.recompute, RECOMPUTES)

    @property
    def chips(self) -> int:
        return self.tp * self.pp * self.dp * self.cp

    def with_settings(self, **settings: int | str) -> "Layout":
        """`dataclasses.replace` without the checks, which would be much of a search's time."""
        changed = object.__new__(Layout)
        vars(changed).update(vars(self), **settings)
        return changed


class Stage(NamedTuple):
    """One stage of a pipeline. The first also holds the embedding, and the last the output."""

    layers: int
    position: int = 0
    depth: int = 1

    @property
    def first(self) -> bool:
        return self.position == 0

    @property
    def last(self) -> bool:
        return self.position == self.depth - 1


def micro_batches(run: TrainingRun, layout: Layout) -> int:
    """How many the busiest replica runs in a step."""
    return -(-run.global_batch // (layout.dp * layout.micro_batch))


def interleave_group(micro_batches: int, pp: int) -> int:
    """How many micro-batches pass through a chunk before the next chunk has its turn.

    Every group must fill the pipeline, the last one too, so this is `pp` only where that divides.
    """
    sizes = range(pp, micro_batches)
    return next((n for n in sizes if not 0 < micro_batches % n < pp), micro_batches)


def expert_tp(shape: ModelShape, layout: Layout) -> int:
    """Over how many chips each expert's matrices are split: unless stated, all of tp or one."""
    if shape.experts and layout.etp:
        return layout.etp
    if shape.experts is None or layout.ep == 1:
        return layout.tp
    wide = shape.experts.width >= _NARROWEST_EXPERT_SLICE * layout.tp
    return layout.tp if wide and (layout.cp * layout.dp) % layout.ep == 0 else 1


def sharding_in(stage: Stage, layout: Layout, framework: Framework) -> str:
    """What the layout's sharding comes to in this stage, for traffic and for memory."""
    kept = framework.pipeline_keeps_weights and stage.depth > 1
    return "zero1" if kept and layout.sharding != "none" else layout.sharding


def split_layers(run: TrainingRun, pp: int) -> tuple[Stage, ...]:
    """Equal stages where the layers divide. Otherwise the ends, which have extras, get fewer."""
    return _split_layers(run.shape.layers, run.prediction_layers, pp)


@lru_cache(maxsize=1024)
def _split_layers(layers: int, prediction_layers: int, pp: int) -> tuple[Stage, ...]:
    output_slots = 0 if layers % pp == 0 else min(1 + prediction_layers, layers // pp - 1)
    each, left_over = divmod(layers + output_slots, pp)
    counts = [each + (0 < position <= left_over) for position in range(pp)]
    counts[-1] -= output_slots
    return tuple(Stage(count, position, pp) for position, count in enumerate(counts))


@lru_cache(maxsize=1024)
def distinct_stages(stages: tuple[Stage, ...]) -> tuple[tuple[Stage, int], ...]:
    """The earliest stage of each kind, which is also its fullest, and how many are like it."""
    alike: dict[tuple[int, bool, bool], list[Stage]] = {}
    for stage in stages:
        alike.setdefault((stage.layers, stage.first, stage.last), []).append(stage)
    return tuple((group[0], len(group)) for group in alike.values())


def layout_problem(run: TrainingRun, layout: Layout) -> str | None:
    """Why the run cannot be laid out so, or None. Memory is a separate question."""
    return (
        grouping_problem(run, layout)
        or _tensor_problem(run.shape, layout.tp)
        or _sequence_problem(run.seq_len, layout)
        or _expert_problem(run.shape, layout)
        or _batch_problem(run.global_batch, layout)
        or _pipeline_problem(run, layout)
    )


def grouping_problem(run: TrainingRun, layout: Layout) -> str | None:
    """Those problems that leave nothing to time, because the chips form no stages or groups."""
    shape, ep, stage_chips = run.shape, layout.ep, layout.tp * layout.cp * layout.dp
    if layout.pp > shape.layers:
        return f"pp {layout.pp} is more than the model's {shape.layers} layers."
    if shape.experts is None and ep > 1:
        return f"ep is {ep}, but the model has no experts. Set it to 1."
    if stage_chips % ep:
        return f"ep {ep} must divide a pipeline stage's tp × cp × dp = {stage_chips} chips."
    if shape.experts and layout.etp and stage_chips % (ep * layout.etp):
        return (
            f"ep {ep} × etp {layout.etp} must divide a pipeline stage's "
            f"tp × cp × dp = {stage_chips} chips."
        )
    return None


def _tensor_problem(shape: ModelShape, tp: int) -> str | None:
    if shape.heads % tp:
        return f"tp {tp} must divide the model's {shape.heads} attention heads."
    if shape.kv_heads % tp and tp % shape.kv_heads:
        return (
            f"tp {tp} must divide the model's {shape.kv_heads} KV heads, or be a multiple of them."
        )
    if shape.mlp_width % tp:
        return f"tp {tp} must divide the model's MLP width of {shape.mlp_width}."
    return None


def _sequence_problem(seq_len: int, layout: Layout) -> str | None:
    # Each rank takes one early and one late piece, so that causal attention is balanced.
    if layout.cp > 1 and seq_len % (2 * layout.cp):
        return f"cp {layout.cp} needs a seq_len that divides by {2 * layout.cp}, unlike {seq_len}."
    if layout.cp > 1 and not layout.flash_attention:
        return "Context parallelism needs flash attention. Turn that on, or set cp to 1."
    if layout.sequence_parallel and (seq_len // layout.cp) % layout.tp:
        return (
            f"Sequence parallelism needs a seq_len that divides by tp × cp = "
            f"{layout.tp * layout.cp}, unlike {seq_len}. Turn it off, or change one of them."
        )
    return None


def _expert_problem(shape: ModelShape, layout: Layout) -> str | None:
    ep = layout.ep
    if shape.experts is None:
        return None
    if shape.experts.count % ep:
        return f"ep {ep} must divide the model's {shape.experts.count} experts."
    if shape.experts.width % (ways := expert_tp(shape, layout)):
        axis = "etp" if layout.etp else "tp"
        return f"{axis} {ways} must divide the experts' width of {shape.experts.width}."
    if ep > 1 and layout.tp > 1 and not layout.sequence_parallel:
        return "With both tp and ep above 1, sequence parallelism must be on."
    return None


def _batch_problem(global_batch: int, layout: Layout) -> str | None:
    if layout.dp * layout.micro_batch > global_batch:
        return (
            f"dp {layout.dp} × micro_batch {layout.micro_batch} is more than the global batch of "
            f"{global_batch}. Lower one of them, or raise global_batch."
        )
    return None


def _pipeline_problem(run: TrainingRun, layout: Layout) -> str | None:
    layers, pp, vp = run.shape.layers, layout.pp, layout.vp
    if vp == 1:
        return None
    if pp == 1:
        return f"vp {vp} interleaves pipeline stages, so it needs a pp of 2 or more."
    # The embedding and the output may each be a chunk of their own.
    if pp * vp > layers + 2:
        return f"pp {pp} × vp {vp} is more chunks than the model's {layers} layers can fill."
    if (count := micro_batches(run, layout)) < pp:
        return (
            f"Interleaving needs at least pp = {pp} micro-batches a replica, and there are "
            f"{count}. Set vp to 1, or lower micro_batch or dp."
        )
    return None
