"""The algorithms that can run each collective, each as a curve of time against size.

Every algorithm is pipelined, so its busiest link sets its rate and its longest chain of hand-overs
sets its latency. They are the ones that NCCL and its ports run, not the best on paper.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad_hwsim.catalog import System
from myriad_hwsim.collectives.constants import Constants
from myriad_hwsim.collectives.ops import Op
from myriad_hwsim.collectives.spread import Spread

_LONGEST_CHAIN = 8  # Trees chain the chips of one host, and branch only between hosts.


class Curve(NamedTuple):
    """Time = latency + wire time + the cost of the protocol.

    Libraries send small messages eagerly at a fraction of the rate, and large ones at full rate
    after a longer start. The protocol's cost passes smoothly from the first to the second.
    """

    latency_s: float
    s_per_byte: float
    eager_s_per_byte: float
    bulk_latency_s: float
    algorithm: str
    limiting_link: str
    uplink_factor: float
    """Multiplies a pod's crossings to give its uplink's bytes for each byte of the size."""

    def time_s(self, size_bytes: float) -> float:
        eager_s, bulk_s = size_bytes * self.eager_s_per_byte, self.bulk_latency_s
        protocol_s = eager_s * bulk_s / (eager_s + bulk_s) if bulk_s else 0.0
        return self.latency_s + size_bytes * self.s_per_byte + protocol_s


class Delay(NamedTuple):
    """A chain of hand-overs: its time when eager, and what the full-rate protocol adds."""

    eager_s: float
    bulk_s: float

    def then(self, other: "Delay", times: float = 1.0) -> "Delay":
        return Delay(self.eager_s + other.eager_s * times, self.bulk_s + other.bulk_s * times)


class Busy(NamedTuple):
    """The seconds for which each byte of the size keeps a link busy."""

    s_per_byte: float
    link: str


_IDLE = Busy(0.0, "none")
_NO_DELAY = Delay(0.0, 0.0)
_NO_ROUTE = Curve(math.inf, 0.0, 0.0, 0.0, "none", "no route", 0.0)
_ALONE = Curve(0.0, 0.0, 0.0, 0.0, "none", "none", 0.0)


def pod_crossings(op: Op, spread: Spread) -> Mapping[int, float]:
    """How many times over each pod's uplink carries the collective."""
    return {Op.ALL_TO_ALL: spread.exchanged, Op.SEND: spread.sent}.get(op, spread.leaving)


def curves(op: Op, spread: Spread, system: System, constants: Constants) -> tuple[Curve, ...]:
    """One curve for each algorithm that can run the collective on these groups."""
    if spread.members == 1:
        return (_ALONE,)
    if op is Op.SEND and spread.members != 2:
        raise InvalidInput(f"A send joins 2 chips, not {spread.members}.")
    if spread.reach and spread.reach.gather_bytes_per_s == 0:
        return (_NO_ROUTE,)
    return tuple(_Algorithms(op, spread, system, constants).all())


class _Algorithms:
    def __init__(self, op: Op, spread: Spread, system: System, constants: Constants) -> None:
        self.op, self.spread, self.constants = op, spread, constants
        self.fabric = system.fabric
        self.passes = 2 if op is Op.ALL_REDUCE else 1
        self.crew = spread.most_in_domain
        self.crosses = spread.domains > 1
        crossings = pod_crossings(op, spread).items()
        busiest = max((n / spread.uplink_bytes_per_s[pod] for pod, n in crossings), default=0.0)
        self.uplink_s_per_byte = busiest / spread.uplink_share

        architecture = system.chip.architecture
        self.site = site = system.corrections
        self.scale = constants.latency_scale.get(architecture, 1.0) * site.domain_latency
        efficiency = constants.link_efficiency[self.fabric.family]
        self.efficiency = min(efficiency * constants.efficiency_scale.get(architecture, 1.0), 1.0)
        self.efficiency /= site.domain_transfer
        # A compiler schedules a torus's transfers ahead of time, so there is no protocol to pay.
        self.bulk_scale = 0.0 if self.fabric.family == "torus" else self.scale
        self.launch = self._on_chip(constants.launch_s, constants.bulk_start_s)
        network_step = Delay(constants.network_step_s, constants.bulk_network_step_s)
        self.network_step = _NO_DELAY.then(network_step, site.network_latency)
        self.domain_pass = _NO_DELAY
        if reach := spread.reach:
            step = self._on_chip(constants.step_s, constants.bulk_step_s)
            self.domain_pass = Delay(reach.pass_latency_s * site.domain_latency, 0.0)
            self.domain_pass = self.domain_pass.then(step, reach.steps)

    def all(self) -> Iterator[Curve]:
        if self.op in (Op.ALL_TO_ALL, Op.SEND):
            yield self._send() if self.op is Op.SEND else self._all_to_all()
            return
        yield self._ring()
        in_switch = self.op is Op.ALL_REDUCE and self.fabric.reduces_in_switch and self.crew > 2
        if self.op in (Op.ALL_REDUCE, Op.BROADCAST):
            if self.crosses or (self.crew > _LONGEST_CHAIN and self.fabric.family == "switch"):
                yield self._tree()
        elif self.crosses and self.crew == 1:
            yield self._doubling()
        if in_switch:
            yield self._in_switch()
        elif self.crosses and self.crew > 1:
            yield self._hierarchical()

    def _ring(self) -> Curve:
        """One ring through every member for each rail; in a torus or mesh, one for each axis."""
        spread, bus = self.spread, self.op.bus_factor(self.spread.members)
        laps = max((spread.members - spread.domains) / max(self.crew - 1, 1), 1.0)
        delay = self._start().then(self.domain_pass, self.passes * laps)
        delay = delay.then(self.network_step, self.passes * (spread.domains - 1))
        # The rings take turns to leave through each member's NIC, which spares its other links.
        inside = bus * (1 - 1 / self.crew) if self.crosses and self.op != Op.BROADCAST else bus
        name = "per-dimension" if spread.reach and spread.reach.dimensions > 1 else "ring"
        return self._curve(name, delay, self._inside(inside), self._outside(bus), bus)

    def _tree(self) -> Curve:
        """Chains inside the domains, and a double binary tree between them."""
        delay = self._start().then(self._tree_inside(), self.passes)
        delay = delay.then(self.network_step, self.passes * math.log2(self.spread.domains))
        efficiency = self.constants.tree_efficiency
        inside = self._inside(self.op.bus_factor(self.crew) / efficiency)
        return self._curve("tree", delay, inside, *self._tree_outside())

    def _in_switch(self) -> Curve:
        """The switch adds what all members send, and returns the sum to all of them."""
        constants = self.constants
        delay = self._start().then(self._on_chip(constants.in_switch_start_s, 0.0))
        delay = delay.then(self._on_chip(constants.peer_s, constants.bulk_in_switch_s), self.crew)
        delay = delay.then(self.network_step, 2 * math.log2(self.spread.domains))
        doublings = max(math.log2(self.crew / _LONGEST_CHAIN), 0.0)
        efficiency = constants.in_switch_efficiency * constants.fan_in_efficiency**doublings
        inside = self._inside((1 + 1 / self.crew) / efficiency)
        name = "in-switch + tree" if self.crosses else "in-switch"
        return self._curve(name, delay, inside, *self._tree_outside())

    def _doubling(self) -> Curve:
        """With one member in each domain, the partners' distance doubles at every step."""
        spread, bus = self.spread, self.op.bus_factor(self.spread.members)
        delay = self._start().then(self.network_step, math.ceil(math.log2(spread.domains)))
        outside = self._outside(bus / self.constants.tree_efficiency, uplink=bus)
        return self._curve("tree", delay, _IDLE, outside, bus)

    def _hierarchical(self) -> Curve:
        """One collective inside the domains and another along the rails, one after the other."""
        delay = self._start().then(self.launch, self.passes).then(self.domain_pass, self.passes)
        delay = delay.then(self.network_step, self.passes * (self.spread.domains - 1))
        across = self.op.bus_factor(self.spread.domains)
        if self.op in (Op.ALL_GATHER, Op.REDUCE_SCATTER):
            across = 1 - self.spread.fewest_in_domain / self.spread.members
        inside, outside = self._inside(self.op.bus_factor(self.crew)), self._outside(across)
        in_turn = Busy(inside.s_per_byte + outside.s_per_byte, max(inside, outside).link)
        return self._curve("hierarchical", delay, in_turn, _IDLE, across)

    def _all_to_all(self) -> Curve:
        """Every member sends straight to every other, through its own NIC to other domains."""
        spread, constants = self.spread, self.constants
        peer = self._on_chip(constants.peer_s, constants.bulk_peer_s)
        delay = self._start().then(peer, spread.members - 1).then(self._farthest())
        efficiency = min(constants.exchange_efficiency, self._channel_share(spread.members))
        inside = self._exchanged((self.crew - 1) / spread.members / efficiency)
        leaving = 1 - spread.fewest_in_domain / spread.members
        outside = self._outside(leaving / efficiency, nics=1, uplink=1.0)
        return self._curve("direct", delay, inside, outside, 1.0)

    def _send(self) -> Curve:
        """One hop has no pipeline to fill."""
        constants = self.constants
        delay = self._on_chip(constants.launch_s, constants.bulk_step_s).then(self._farthest())
        outside = self._outside(1 / constants.pair_efficiency, nics=1, uplink=1.0)
        return self._curve("direct", delay, self._exchanged(1.0), outside, 1.0)

    def _farthest(self) -> Delay:
        reach = self.spread.reach
        inside = Delay(reach.farthest_latency_s * self.site.domain_latency if reach else 0.0, 0.0)
        return inside.then(self.network_step) if self.crosses else inside

    def _exchanged(self, bytes_per_byte: float) -> Busy:
        if not (reach := self.spread.reach):
            return _IDLE
        return Busy(bytes_per_byte / (reach.exchange_bytes_per_s * self.efficiency), reach.link)

    def _tree_inside(self) -> Delay:
        if self.crew <= _LONGEST_CHAIN or self.fabric.family != "switch":
            return self.domain_pass
        levels = math.log2(self.crew / _LONGEST_CHAIN) * self.constants.tree_level_steps
        depth = min(_LONGEST_CHAIN - 1 + levels, self.crew - 1)
        return _NO_DELAY.then(self.domain_pass, depth / (self.crew - 1))

    def _tree_outside(self) -> tuple[Busy, float]:
        # Two domains swap the buffer once. Among more, each passes it both up and down.
        across = float(min(self.passes, self.spread.domains - 1))
        nics = min(self.spread.fewest_in_domain, self.constants.tree_nics)
        share = 1.0 if self.spread.domains == 2 else self.constants.tree_efficiency
        return self._outside(across / share, nics, uplink=across), across

    def _inside(self, bytes_per_byte: float) -> Busy:
        if not (reach := self.spread.reach):
            return _IDLE
        rate = reach.gather_bytes_per_s * self.efficiency * self._channel_share(self.crew)
        return Busy(bytes_per_byte / rate, reach.link)

    def _outside(
        self, bytes_per_byte: float, nics: float | None = None, uplink: float | None = None
    ) -> Busy:
        if not self.crosses:
            return _IDLE
        spread, efficiency = self.spread, self.constants.nic_efficiency / self.site.network_transfer
        nic_s = bytes_per_byte / ((nics or spread.fewest_in_domain) * spread.nic_bytes_per_s)
        uplink_s = (uplink or bytes_per_byte) * self.uplink_s_per_byte
        if uplink_s > nic_s * (1 + 1e-9):
            return Busy(uplink_s / efficiency, "pod uplink")
        return Busy(nic_s / efficiency, "NIC")

    def _channel_share(self, members: int) -> float:
        if self.fabric.family == "torus":
            return 1.0
        return 1 - (1 - self.constants.pair_efficiency) / (members - 1) ** 2

    def _on_chip(self, eager_s: float, bulk_s: float) -> Delay:
        return Delay(eager_s * self.scale, bulk_s * self.bulk_scale)

    def _start(self) -> Delay:
        wake_s = self.constants.network_start_s * self.passes if self.crosses else 0.0
        return self.launch.then(Delay(wake_s, 0.0), self.site.network_latency)

    def _curve(
        self,
        algorithm: str,
        delay: Delay,
        inside: Busy,
        outside: Busy,
        uplink_factor: float,
    ) -> Curve:
        s_per_byte, link = max(inside, outside)
        eager_s_per_byte = s_per_byte * self.constants.eager_slowdown
        return Curve(
            delay.eager_s,
            s_per_byte,
            eager_s_per_byte,
            delay.bulk_s,
            algorithm,
            link,
            uplink_factor,
        )
