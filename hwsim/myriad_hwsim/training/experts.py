"""How tokens reach their experts, and what that sends."""

from functools import lru_cache

from myriad_hwsim.collectives import Op
from myriad_hwsim.models import Experts
from myriad_hwsim.training.axes import Axes
from myriad_hwsim.training.layout import Layout, expert_tp
from myriad_hwsim.training.machine import Machine
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.traffic import Transfer, activation_bytes, passes_sent

_DEEPEP_RANKS = frozenset({2, 4, 8, 16, 24, 32, 64, 128, 144, 160})  # that it has settings for


def dispatcher_of(run: TrainingRun, layout: Layout, machine: Machine) -> str:
    """The one that the run names, or else the machine's where it suits the layout."""
    suits = layout.ep > 1 and layout.ep * expert_tp(run.shape, layout) in _DEEPEP_RANKS
    return run.dispatcher or (machine.dispatcher if suits else "alltoall")


def dispatch_traffic(
    run: TrainingRun, layout: Layout, axes: Axes, dispatcher: str
) -> list[Transfer]:
    """In the average layer, for one micro-batch. Tokens go to their experts and come back.

    `alltoall` sends a copy for each expert. `deepep` sends one to each domain, which passes it on,
    or inside a single domain one to each chip.
    """
    experts = run.shape.experts
    if layout.ep == 1 or experts is None:
        return []
    copies: float = experts.active
    if dispatcher == "deepep":
        domains = axes["ep"].communicator.domains
        copies = places_visited(experts, domains if domains > 1 else layout.ep)
    size = activation_bytes(run, layout) / layout.tp * copies
    return [Transfer("ep", Op.ALL_TO_ALL, size, 2 * _times(run, layout))]


def expert_tensor_traffic(run: TrainingRun, layout: Layout) -> list[Transfer]:
    """The chips that share an expert gather each other's tokens, and sum their results."""
    experts, ways = run.shape.experts, expert_tp(run.shape, layout)
    if experts is None or ways == 1:
        return []
    # Tokens that were dispatched are gathered once for each expert that they visit.
    copies = experts.active if layout.ep > 1 else 1
    size, times = activation_bytes(run, layout) / layout.tp * ways * copies, _times(run, layout)
    return [Transfer("etp", op, size, times) for op in (Op.ALL_GATHER, Op.REDUCE_SCATTER)]


@lru_cache(maxsize=1024)
def places_visited(experts: Experts, places: int) -> float:
    """How many of `places`, which share the experts equally, hold one that a token chose."""
    elsewhere, missed = experts.count * (1 - 1 / places), 1.0
    for chosen in range(experts.active):
        missed *= max(0.0, elsewhere - chosen) / (experts.count - chosen)
    return places * (1 - missed)


def _times(run: TrainingRun, layout: Layout) -> float:
    return passes_sent(layout) * run.shape.expert_layers / run.shape.layers
