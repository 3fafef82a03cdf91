"""The nodes that Slurm gives a job. Chips here are in the pool's own numbering."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from myriad_hwsim.fabric.masks import bits, block_firsts, span, whole_blocks
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, set_of, union
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, fits
from myriad_modelbuilder.scheduler.placement.greedy import best_fit


@dataclass(frozen=True, eq=False)
class Nodes:
    """A pool as Slurm sees it. A set of nodes is the set of their first chips."""

    pool: Pool
    node_chips: int

    @cached_property
    def _leaves(self) -> list[ChipSet]:
        return [span(first, end - first) for first, end in pairwise(self.pool.pod_edges)]

    def with_free(self, free: ChipSet, chips: int) -> list[ChipSet]:
        """The nodes that have at least 1, 2 and so on up to `chips` of the free chips."""
        levels = [block_firsts(self.node_chips, self.pool.chips), *[0] * chips]
        for place in range(self.node_chips):
            here = free >> place
            for count in range(min(place + 1, chips), 0, -1):
                levels[count] |= levels[count - 1] & here
        return levels[1:]

    def holding(self, free: ChipSet, chips: int) -> ChipSet:
        if chips == self.node_chips:
            return whole_blocks(free, chips, self.pool.chips)
        return self.with_free(free, chips)[-1]

    def chosen(self, able: ChipSet, count: int) -> ChipSet:
        """As `topology/tree` does: the tightest leaf that holds what is left, else the largest.

        Within a leaf it takes the first nodes, however full or empty they are.
        """
        leaves = [here for leaf in self._leaves if (here := able & leaf)]
        chosen = 0
        while count:
            enough = [leaf for leaf in leaves if leaf.bit_count() >= count]
            leaf = min(enough, key=int.bit_count) if enough else max(leaves, key=int.bit_count)
            leaves.remove(leaf)
            chosen |= _first(leaf, count)
            count -= min(count, leaf.bit_count())
        return chosen

    def free_on(self, free: ChipSet, node: int) -> ChipSet:
        return free & span(node, self.node_chips)


@dataclass(frozen=True, eq=False)
class Shape:
    """A job's chips on `count` nodes: equally many on each, if they divide."""

    nodes: Nodes
    want: ChipRequest
    # None for a job with segments or on a torus, which keeps to our own rules of placement.
    count: int | None

    @classmethod
    def of(cls, nodes: Nodes, want: ChipRequest, recorded: int | None, usable: ChipSet) -> "Shape":
        """On as many nodes as it had, or else on the fewest, if these nodes cannot give that."""
        if want.segment == 1 and not nodes.pool.system.fabric.slice_sizes:
            fewest = -(-want.chips // nodes.node_chips)
            for count in (min(max(recorded or 0, fewest), want.chips), fewest):
                if (shape := cls(nodes, want, count)).fits(usable):
                    return shape
        return cls(nodes, want, None)

    def fits(self, free: ChipSet) -> bool:
        nodes, count, chips = self.nodes, self.count, self.want.chips
        if free.bit_count() < chips:
            return False
        if count is None:
            return fits(nodes.pool, free, self.want)
        if chips % count == 0:
            return nodes.holding(free, chips // count).bit_count() >= count
        levels = nodes.with_free(free, nodes.node_chips)
        return sum(min(level.bit_count(), count) for level in levels) >= chips

    def whole_nodes(self, free: ChipSet) -> ChipSet:
        """All chips of the nodes that it would take."""
        nodes, count, chips = self.nodes, self.count, self.want.chips
        if count and chips % count == 0:
            firsts = nodes.chosen(nodes.holding(free, chips // count), count)
        else:
            firsts = nodes.holding(self.take(free), 1)
        return firsts * span(0, nodes.node_chips)

    def take(self, free: ChipSet) -> ChipSet:
        """Of chips that it fits."""
        nodes, count, chips = self.nodes, self.count, self.want.chips
        if count is None:
            return set_of(best_fit(nodes.pool, free, self.want) or ())
        if chips % count == 0:
            chosen = bits(nodes.chosen(nodes.holding(free, chips // count), count))
            return union(_first(nodes.free_on(free, node), chips // count) for node in chosen)
        on_each = (nodes.free_on(free, node) for node in bits(nodes.holding(free, 1)))
        return _first(union(sorted(on_each, key=int.bit_count, reverse=True)[:count]), chips)


def _first(chips: ChipSet, count: int) -> ChipSet:
    if chips.bit_count() <= count:
        return chips
    return union(1 << chip for chip in islice(bits(chips), count))
