"""All tray actors as one: orders fan out to a lease's actors, and their reports are gathered."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from myriad_kernel.chipset import ChipSet, span
from myriad_kernel.clock import Clock
from myriad_kernel.inventory import Inventory
from myriad_kernel.trays.link import TrayLink
from myriad_kernel.trays.messages import Order, Outcome, Report, RunEnded, StartRun, TraysDown


@dataclass(slots=True)
class _Run:
    awaited: set[TrayLink]
    # A run has finished only if it finished on every tray.
    stopped: bool = False


class Fleet:
    """One actor a tray up to `most_actors`; past that, each hosts a range of trays."""

    def __init__(self, most_actors: int, tasks: asyncio.TaskGroup) -> None:
        self._clock = Clock(0.0, 1.0)
        self._most_actors = most_actors
        self._tasks = tasks
        self._links: list[TrayLink] = []
        self._runs: dict[int, _Run] = {}
        self.on_report: Callable[[Report], None] = lambda report: None

    async def start(self, inventory: Inventory) -> None:
        """Return once every actor has answered."""
        self.reset(inventory, self._clock, ())
        for link in self._links:
            await link.has_answered.wait()

    def reset(self, inventory: Inventory, clock: Clock, orders: Iterable[Order]) -> None:
        """Deal the trays out afresh, and have them run `orders` and nothing else."""
        self._clock = clock
        ranges = _deal(inventory, self._most_actors)
        while len(self._links) < len(ranges):
            self._links.append(TrayLink(self._hear))
            self._tasks.create_task(self._links[-1].run())
        for index, link in enumerate(self._links):
            chips = ranges[index] if index < len(ranges) else 0
            link.assign(chips, _label(inventory, chips), clock)
        self._runs.clear()
        self.send(orders)

    @property
    def down(self) -> ChipSet:
        return sum(link.chips for link in self._links if link.is_down)

    def send(self, orders: Iterable[Order]) -> None:
        for order in orders:
            if isinstance(order, StartRun):
                links = {link for link in self._links if link.chips & order.chips}
                self._runs[order.epoch] = _Run(links)
                for link in links:
                    link.send(replace(order, chips=order.chips & link.chips))
            elif run := self._runs.get(order.epoch):
                for link in run.awaited:
                    link.send(order)

    def confirmed_s(self, epochs: Iterable[int]) -> float:
        """The time up to which every tray under these leases has vouched for its progress."""
        runs = (self._runs[epoch] for epoch in epochs if epoch in self._runs)
        heard = (link.heard_s for run in runs for link in run.awaited)
        return min(heard, default=self._clock.now_s)

    def _hear(self, link: TrayLink, report: Report) -> None:
        if isinstance(report, RunEnded):
            self._gather(link, report)
            return
        self.on_report(report)
        if isinstance(report, TraysDown):
            for epoch in list(self._runs):
                self._gather(link, RunEnded(epoch, self._clock.now_s, Outcome.STOPPED))

    def _gather(self, link: TrayLink, report: RunEnded) -> None:
        run = self._runs.get(report.epoch)
        if run is None or link not in run.awaited:
            return
        run.awaited.remove(link)
        run.stopped |= report.outcome is Outcome.STOPPED
        if not run.awaited:
            del self._runs[report.epoch]
            self.on_report(replace(report, outcome=Outcome.STOPPED) if run.stopped else report)


def _deal(inventory: Inventory, most: int) -> list[ChipSet]:
    """Consecutive ranges of whole trays, as even as they can be."""
    edges = [0]
    for pool in inventory.pools.values():
        tray_chips = pool.system.chips_per_tray
        edges += range(edges[-1] + tray_chips, edges[-1] + pool.chips + 1, tray_chips)
    trays = len(edges) - 1
    count = min(most, trays)
    cuts = [edges[index * trays // count] for index in range(count + 1)]
    return [span(cuts[index], cuts[index + 1]) for index in range(count)]


def _label(inventory: Inventory, chips: ChipSet) -> str:
    names = inventory.tray_names(chips)
    return f"{names[0]} to {names[-1]}" if len(names) > 1 else "".join(names)
