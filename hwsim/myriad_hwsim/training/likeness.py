"""Whether any measured run is like a planned one.

A run is described by named sizes, each of which holds among runs of one sort. The fit keeps the
least and the greatest that were measured under each name.
"""

from collections.abc import Iterable, Mapping, Sequence

from myriad_hwsim.topology import Pool
from myriad_hwsim.training.layout import Layout
from myriad_hwsim.training.machine import framework_of
from myriad_hwsim.training.run import PRECISIONS, TrainingRun

# A size may lie this many times beyond those measured.
_LEEWAY = 2


def traits(run: TrainingRun, layout: Layout, pool: Pool) -> dict[str, float]:
    """Each name completes "No measured run has". A trait with no size has 1."""
    shape, system = run.shape, pool.system
    framework, chip = framework_of(run, system), system.chip.architecture
    model = "experts" if shape.experts else "a dense model"
    sort = f"{model} under {framework.lineage}"
    found: dict[str, float] = {
        f"the stack {framework.name}": 1,
        f"{PRECISIONS[run.precision].rate} on {chip}": 1,
        f"{sort} on {chip}": 1,
        f"{sort} on about as many chips": max(layout.chips, 64),
        f"{sort} with about as many active parameters": shape.active_parameters,
        f"{sort} with sequences about as long": run.seq_len,
        f"{sort} with about as many tokens in a micro-batch": (
            layout.micro_batch * run.seq_len / (layout.cp * layout.tp)
        ),
        "about as many pipeline stages": layout.pp,
        "about as large a cp": layout.cp,
        "about as large an ep": layout.ep,
    }
    if layout.chips > system.chips_per_domain:
        found[f"a network about as fast between {chip} chips"] = pool.nic_bytes_per_s
    if experts := shape.experts:
        found["about as many experts"] = experts.count
        found["experts about as wide"] = experts.width
    if run.method != "pretrain":
        found[f"fine-tuning of {model}"] = 1
    if layout.tp > system.chips_per_domain:
        found[f"{sort} with tp across scale-up domains"] = 1
    return found


def spans(runs: Iterable[Mapping[str, float]]) -> dict[str, list[float]]:
    """The least and the greatest of each trait among these runs' `traits`."""
    sizes: dict[str, list[float]] = {}
    for run in runs:
        for name, size in run.items():
            sizes.setdefault(name, []).append(size)
    return {name: [min(sizes[name]), max(sizes[name])] for name in sorted(sizes)}


def unlike(run: Mapping[str, float], measured: Mapping[str, Sequence[float]]) -> str | None:
    """How a run with these `traits` differs from all that were measured, or None."""
    for name, size in run.items():
        least, greatest = measured.get(name, (0, 0))
        if not least / _LEEWAY <= size <= greatest * _LEEWAY:
            return f"No measured run has {name}."
    return None
