"""The groups of chips along each axis of a layout."""

from myriad.errors import InvalidInput
from myriad_hwsim.ranks import Groups, Ranks, pipeline_pairs, strided_groups
from myriad_hwsim.training.layout import Layout, expert_tp
from myriad_hwsim.training.run import TrainingRun


class Axes:
    """The groups of one layout on one placement, by the name that a `Transfer` gives them."""

    def __init__(self, run: TrainingRun, layout: Layout, ranks: Ranks) -> None:
        if layout.chips != len(ranks.chips):
            raise InvalidInput(
                f"The layout's tp × pp × dp × cp is {layout.chips:,}, "
                f"but the job has {len(ranks.chips):,} chips."
            )
        tp, cp, ep, expert_ways = layout.tp, layout.cp, layout.ep, expert_tp(run.shape, layout)
        self._ranks, self._pp = ranks, layout.pp
        self._strides_and_sizes = {
            "tp": (1, tp),
            "cp": (tp, cp),
            "dp": (tp, cp * layout.dp),
            "etp": (1, expert_ways),
            "ep": (expert_ways, ep),
            "edp": (expert_ways * ep, tp * cp * layout.dp // (expert_ways * ep)),
        }

    def __getitem__(self, name: str) -> Groups:
        if name == "pp":
            return pipeline_pairs(self._ranks, self._pp)
        return strided_groups(self._ranks, *self._strides_and_sizes[name])
