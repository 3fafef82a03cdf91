"""All tray actors as one: orders fan out to a lease's actors, and their reports are gathered."""

import asyncio
import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.kernel import DriverEvent
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.actors import Actor, left_behind
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.simulated.actor import Briefing
from myriad_kernel.drivers.simulated.faults import Faults
from myriad_kernel.drivers.simulated.link import TrayLink


@dataclass(slots=True)
class _Run:
    chips: ChipSet
    awaited: set[TrayLink]
    # A run has finished only if it finished on every tray, and goes at the slowest one's speed.
    ends: list[m.RunEnded] = field(default_factory=list)
    speeds: dict[TrayLink, float] = field(default_factory=dict)


class ActorTrays:
    """One actor a tray up to `most_actors`; past that, each hosts a range of trays."""

    def __init__(
        self,
        most_actors: int,
        registry: NodeRegistry,
        tasks: asyncio.TaskGroup,
        faults: list[m.Inject],
    ) -> None:
        self.on_report: Callable[[DriverEvent], None] = lambda report: None
        self._faults = Faults(faults)
        self._clock = Clock(0.0, 1.0)
        self._most_actors = most_actors
        self._tasks = tasks
        self._links: list[TrayLink] = []
        self._runs: dict[int, _Run] = {}
        self._registry = registry
        self._adoptable: dict[int, Actor] = {}
        registry.observers.append(self._leave_lost_nodes)

    async def start(self, state: ClusterState, now_s: float) -> None:
        """Return once every actor has answered. Those that the last server left are used again."""
        found = left_behind("trays")
        self._adoptable = {each.number: each for each in found if each.node in self._registry.nodes}
        offered = set(self._adoptable.values())
        self.recover(state, Clock(now_s, 1.0), ())
        for actor in set(found) - offered | set(self._adoptable.values()):
            actor.kill()
        self._adoptable.clear()
        await self.ready()

    async def ready(self) -> None:
        await asyncio.gather(*(link.next_heartbeat() for link in self._links))

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        """Deal the trays out afresh, and have them run `orders` and nothing else."""
        inventory = state.inventory
        self._inventory, self._pickled, self._clock = inventory, pickle.dumps(inventory), clock
        self._faults.keep_within(inventory)
        ranges = _deal(inventory, self._most_actors)
        while len(self._links) < len(ranges):
            self._add_link()
        while link := self._misplaced():
            link.move(self._emptiest_node())
        for index, link in enumerate(self._links):
            chips = ranges[index] if index < len(ranges) else 0
            cabinets = inventory.widened(chips, "cabinet")
            link.assign(chips, cabinets, _label(inventory, chips), clock)
        self._runs.clear()
        self.send(orders)

    def unrepaired(self) -> list[m.Inject]:
        return self._faults.unrepaired(self._clock.now_s)

    @property
    def unreachable(self) -> ChipSet:
        return union(link.chips for link in self._links if link.is_down)

    @property
    def needs_recovery(self) -> bool:
        """Whether a node has joined that should take some actors. `recover` moves them."""
        return len(self._registry.nodes) > 1 and self._misplaced() is not None

    @property
    def is_ready(self) -> bool:
        """Whether the health of every tray is known."""
        return all(link.is_briefed or link.is_down for link in self._links)

    def send(self, orders: Iterable[m.Order]) -> None:
        for order in orders:
            if isinstance(order, m.StartRun):
                links = {link for link in self._links if link.chips & order.chips}
                self._runs[order.epoch] = _Run(order.chips, links)
                for link in links:
                    link.send(replace(order, chips=order.chips & link.chips))
                self._tell_neighbours(order.chips, busy=True)
            elif isinstance(order, m.RunOrder) and (run := self._runs.get(order.epoch)):
                if isinstance(order, m.StopRun):
                    self._tell_neighbours(run.chips, busy=False)
                    run.chips = 0
                for link in run.awaited:
                    link.send(order)

    def simulate(self, change: m.Inject | m.Repair) -> None:
        """Each actor simulates the whole of a fault, since a cabinet may span several."""
        self._faults.note(change)
        for link in self._links:
            if link.chips & self._inventory.chips_in[change.pool]:
                link.send(change)

    async def read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        first = chips & -chips
        link = next(link for link in self._links if link.chips & first)
        return dict(await link.ask("read", part, first))

    async def survey(self) -> list[dict[str, Survey]]:
        links = (link for link in self._links if link.chips and not link.is_down)
        return list(await asyncio.gather(*(link.ask("survey", link.chips) for link in links)))

    async def check(self, chips: ChipSet) -> None:
        """No simulated fault can have ended a real process."""

    async def probe(self, chips: ChipSet) -> None:
        links = (link for link in self._links if link.chips & chips and not link.is_down)
        await asyncio.gather(*(link.ask("probe", chips) for link in links))

    def confirmed_s(self, epochs: Iterable[int]) -> float:
        runs = (self._runs[epoch] for epoch in epochs if epoch in self._runs)
        heard = (link.heard_s for run in runs for link in run.awaited)
        return min(heard, default=self._clock.now_s)

    def _add_link(self) -> None:
        number, registry = len(self._links), self._registry
        adopted = self._adoptable.pop(number, None)
        node = registry.nodes[adopted.node] if adopted else self._emptiest_node()
        self._links.append(TrayLink(number, registry, node, adopted, self._briefing, self._handle))
        self._tasks.create_task(self._links[-1].run())

    def _actors_by_node(self) -> dict[Node, int]:
        """For the nodes that take work. While none does, trays make do with the others."""
        counts = Counter(link.node for link in self._links)
        others = [node for node in self._registry.nodes.values() if node.machine is None]
        return {node: counts[node] for node in self._registry.working or others}

    def _emptiest_node(self) -> Node:
        counts = self._actors_by_node()
        return min(counts, key=counts.__getitem__)

    def _misplaced(self) -> TrayLink | None:
        counts = self._actors_by_node()
        fewest = min(counts.values(), default=0)
        crowded = (link for link in self._links if counts.get(link.node, math.inf) > fewest + 1)
        return next(crowded, None) if counts else None

    def _leave_lost_nodes(self) -> None:
        """All of a node's trays go down together, so that no job is moved from one to another."""
        for link in self._links:
            if link.node.name not in self._registry.nodes and self._actors_by_node():
                lost, link.node = link.node, self._emptiest_node()
                link.lose(f"node {lost.name}, which hosted {link.label}, was lost")

    def _briefing(self, link: TrayLink) -> Briefing:
        chips_in = self._inventory.chips_in
        faults = [each for each in self.unrepaired() if link.chips & chips_in[each.pool]]
        return Briefing(link.chips, self._pickled, faults)

    def _tell_neighbours(self, chips: ChipSet, busy: bool) -> None:
        for link in self._links:
            if beside := chips & link.cabinets & ~link.chips:
                link.send(m.NeighbourLoad(beside, busy))

    def _handle(self, link: TrayLink, report: m.Report) -> None:
        match report:
            case m.RunEnded():
                self._gather(link, report)
            case m.SpeedSeen(epoch, _, speed) if run := self._runs.get(epoch):
                run.speeds[link] = speed
                self.on_report(replace(report, speed=min(run.speeds.values())))
            case m.TraysDown():
                self.on_report(report)
                for epoch in list(self._runs):
                    self._gather(link, m.RunEnded(epoch, self._clock.now_s, m.Outcome.STOPPED))
            case _:
                self.on_report(report)

    def _gather(self, link: TrayLink, report: m.RunEnded) -> None:
        run = self._runs.get(report.epoch)
        if run is None or link not in run.awaited:
            return
        run.awaited.remove(link)
        run.ends.append(report)
        if not run.awaited:
            del self._runs[report.epoch]
            self._tell_neighbours(run.chips, busy=False)
            worst = max((end.outcome for end in run.ends), key=lambda outcome: outcome.value)
            self.on_report(m.RunEnded(report.epoch, max(end.at_s for end in run.ends), worst))


def _deal(inventory: Inventory, most: int) -> list[ChipSet]:
    """Consecutive ranges of whole trays, as even as they can be."""
    trays = list(inventory.blocks(inventory.simulated, "tray"))
    count = min(most, len(trays))
    cuts = [index * len(trays) // count for index in range(count + 1)] if count else []
    return [union(trays[first:end]) for first, end in pairwise(cuts)]


def _label(inventory: Inventory, chips: ChipSet) -> str:
    names = inventory.tray_names(chips)
    return f"{names[0]} to {names[-1]}" if len(names) > 1 else "".join(names)
