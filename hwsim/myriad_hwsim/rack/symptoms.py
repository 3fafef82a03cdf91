"""What each fault does to its chips, and what the controllers make of it.

This is a model, not a record of real controllers. The entry that says what to do always comes
first. Side effects follow, and some appear only by chance, so that causes look alike.
"""

import random
from collections.abc import Iterator
from dataclasses import replace

from myriad_hwsim.fabric import Switch
from myriad_hwsim.faults import xids
from myriad_hwsim.faults.alarms import Action, Alarm, Event, Severity
from myriad_hwsim.faults.fault import USUAL_SLOW_SPEED, Fault, FaultKind
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.faults.timings import detection_s
from myriad_hwsim.rack.log import Symptom
from myriad_hwsim.rack.speeds import Brake, crash

_SIDE_EFFECT_CHANCE = 0.7
_ALWAYS_CRASH = frozenset(("cpu", "memory", "nic", "dpu", "disk", "board", "software"))


def crashes(fault: Fault) -> bool:
    """Whether the fault itself stops its ranks. Heat, power and lost bandwidth come on top."""
    if fault.kind is FaultKind.CARD:
        return xids.XIDS[fault.card_xid].action in (Action.RESTART_JOB, Action.TAKE_OUT)
    return fault.kind in _ALWAYS_CRASH or fault.xid is not None


def brakes_of(parts: Parts, fault: Fault) -> list[Brake]:
    if crashes(fault):
        return [crash(parts.chips_of(fault))]
    if fault.kind is FaultKind.HANG:
        return [Brake(parts.chips_of(fault), 0.0)]
    if fault.kind is FaultKind.SLOW_CHIP:
        return [Brake(parts.chips_of(fault), fault.speed or USUAL_SLOW_SPEED)]
    return []


def warning_of(parts: Parts, fault: Fault) -> Symptom:
    message = "Correctable errors are rising"
    chips = parts.chips_of(fault)
    return Symptom(0.0, _alarm(Event.ERRORS_RISING, fault.part, message, chips, Action.DRAIN))


def isolation_of(parts: Parts, chip: int) -> Symptom:
    origin, message = f"{parts.card_name(chip)}/fabric", "No scale-up link is left"
    alarm = _alarm(Event.UNREACHABLE, origin, message, 1 << chip, Action.TAKE_OUT)
    return Symptom(detection_s(FaultKind.LINK), alarm)


def symptoms_of(parts: Parts, fault: Fault, now_s: float, busy: int) -> list[Symptom]:
    """The same fault at the same time always shows the same way."""
    scene = _Scene(parts, fault, random.Random(f"{fault.part} {now_s:.3f}"))
    delay_s = detection_s(fault.kind)
    symptoms = [
        # A controller reports a link no sooner than it polls the fabric.
        Symptom(detection_s(FaultKind.LINK) if it.message_id is Event.LINK_DOWN else delay_s, it)
        for it in scene.states()
    ]
    if crashes(fault) and scene.chips & busy:
        symptoms += [Symptom(delay_s, it, momentary=True) for it in scene.aftermath(busy)]
    return symptoms


def _alarm(
    event: Event, origin: str, message: str, chips: int, action: Action = Action.NONE
) -> Alarm:
    grave = action in (Action.TAKE_OUT, Action.RESTART_JOB)
    return Alarm(
        message_id=event,
        severity=Severity.CRITICAL if grave else Severity.WARNING,
        origin=origin,
        message=message,
        chips=chips,
        action=action,
    )


class _Scene:
    def __init__(self, parts: Parts, fault: Fault, rng: random.Random) -> None:
        self._parts, self._fault, self._rng = parts, fault, rng
        self.chips = parts.chips_of(fault)

    def states(self) -> Iterator[Alarm]:
        """The alarms that last as long as the fault."""
        part, kind = self._fault.part, self._fault.kind
        match kind:
            case FaultKind.CARD:
                yield from self._card()
            case FaultKind.CPU | FaultKind.MEMORY:
                yield from self._host()
            case FaultKind.NIC:
                yield self._unreachable(part, self.chips)
            case FaultKind.DPU:
                yield self._unreachable(part, self.chips)
                disks = self._names(FaultKind.DISK) if self._by_chance() else []
                yield from map(self._drive_failed, disks)
            case FaultKind.DISK:
                yield self._drive_failed(part)
            case FaultKind.FAN:
                yield from self._fan()
            case FaultKind.BOARD:
                yield from self._board()
            case FaultKind.LINK:
                yield from self._link()
            case FaultKind.SWITCH_TRAY:
                yield from self._switch_tray()
            case FaultKind.SUPPLY:
                yield _alarm(Event.SUPPLY_FAILED, part, "The supply failed", self.chips)
            case FaultKind.FEED:
                yield from self._feed()
            case FaultKind.PUMP if self._by_chance():
                yield _alarm(Event.PUMP_FAILED, part, "The pump stopped", self.chips)
            case FaultKind.LEAK:
                origin = f"{part.partition('/')[0]}/leak-detector-0"
                message = "Coolant leak; the cabinet is forced off"
                yield _alarm(Event.LEAK, origin, message, self.chips, Action.TAKE_OUT)
            case FaultKind.SOFTWARE:
                yield self._rank_exited(self.chips, Action.RESTART_JOB)

    def aftermath(self, busy: int) -> Iterator[Alarm]:
        """What dying ranks leave in the log, whatever killed them."""
        if self._fault.kind is not FaultKind.SOFTWARE:
            yield self._rank_exited(self.chips, Action.NONE)
        for chip in self._parts.cards_on(self._fault.tray):
            if (self.chips & busy) >> chip & 1 and self._by_chance():
                yield self._xid(chip, xids.CLEAN_UP, Action.NONE)

    def _card(self) -> Iterator[Alarm]:
        chip, xid = self._parts.chip_of(self._fault), self._fault.card_xid
        yield self._xid(chip, xid, xids.XIDS[xid].action)
        if xid == xids.DOUBLE_BIT and self._by_chance():
            yield self._xid(chip, xids.ROW_REMAPPED, Action.NONE)
        if xid == xids.OFF_THE_BUS:
            yield from self._own_links_down(chip)

    def _host(self) -> Iterator[Alarm]:
        """A bad module raises a machine check on its CPU; a bad CPU corrupts its modules' data."""
        cpus, dimms = self._names(FaultKind.CPU), self._names(FaultKind.MEMORY)
        index = self._fault.index
        if self._fault.kind is FaultKind.MEMORY:
            others = [cpus[index * len(cpus) // len(dimms)]]
        else:
            own = [it for at, it in enumerate(dimms) if at * len(cpus) // len(dimms) == index]
            others = [dimm for dimm in own if self._rng.random() > _SIDE_EFFECT_CHANCE]
        origins = [self._fault.part, *(others if self._by_chance() else ())]
        for origin in sorted(origins):
            message = "Machine check" if origin in cpus else "Uncorrectable ECC error"
            yield _alarm(Event.UNCORRECTABLE, origin, message, self.chips, Action.TAKE_OUT)

    def _fan(self) -> Iterator[Alarm]:
        yield _alarm(
            Event.FAN_FAILED, self._fault.part, "The fan stopped", self.chips, Action.DRAIN
        )
        if self._by_chance():
            origin = f"tray-{self._fault.tray}/nic-temperature"
            yield _alarm(Event.WARM, origin, "The air-cooled parts run warm", self.chips)

    def _board(self) -> Iterator[Alarm]:
        cards = self._parts.cards_on(self._fault.tray)
        yield from (self._xid(chip, xids.OFF_THE_BUS, Action.TAKE_OUT) for chip in cards)
        if self._by_chance():
            origin = f"tray-{self._fault.tray}/voltage"
            yield _alarm(Event.VOLTAGE_LOW, origin, "The 12 V rail is low", self.chips)
        for chip, nic in zip(cards, self._names(FaultKind.NIC), strict=True):
            if self._by_chance():
                yield self._unreachable(nic, 1 << chip)
            yield from self._own_links_down(chip)

    def _link(self) -> Iterator[Alarm]:
        end = self._parts.chip_of(self._fault), self._fault.index % self._parts.links_per_chip
        if self._fault.xid:
            yield self._xid(end[0], self._fault.xid, Action.TAKE_OUT)
        yield self._link_down(*end)
        if other := self._parts.other_end(*end):
            yield self._link_down(*other)

    def _switch_tray(self) -> Iterator[Alarm]:
        """A dead switch tray logs nothing. Each card reports the first link that it lost."""
        cards = self._parts.cards_in_domain(self._parts.switch_tray_of(self._fault)[0])
        links = range(self._parts.links_per_chip)
        link = next(it for it in links if self._parts.far_end(cards[0], it) == self._fault.part)
        yield from (self._link_down(chip, link) for chip in cards)

    def _feed(self) -> Iterator[Alarm]:
        feed = self._fault.part
        for shelf in range(self._parts.design.shelves):
            origin = f"{feed.partition('/')[0]}/shelf-{shelf}/input-{self._fault.index}"
            alarm = _alarm(Event.INPUT_LOST, origin, "The input lost power", self.chips)
            yield replace(alarm, far_end=feed)

    def _own_links_down(self, chip: int) -> Iterator[Alarm]:
        if isinstance(self._parts.fabric, Switch):
            links = range(self._parts.links_per_chip)
            yield from (self._link_down(chip, link) for link in links[:2])

    def _link_down(self, chip: int, link: int) -> Alarm:
        origin, far_end = self._parts.link_name(chip, link), self._parts.far_end(chip, link)
        message = f"The link to {far_end} is down" if far_end else "The link is down"
        alarm = _alarm(Event.LINK_DOWN, origin, message, 1 << chip, Action.DRAIN)
        return replace(alarm, far_end=far_end)

    def _xid(self, chip: int, xid: int, action: Action) -> Alarm:
        message = f"Xid {xid}: {xids.XIDS[xid].meaning}"
        alarm = _alarm(Event.XID, self._parts.card_name(chip), message, 1 << chip, action)
        return replace(alarm, xid=xid, key="")

    def _rank_exited(self, chips: int, action: Action) -> Alarm:
        origin = self._parts.name(FaultKind.SOFTWARE, self._fault.tray)
        return _alarm(Event.RANK_EXITED, origin, "A rank exited with an error", chips, action)

    def _unreachable(self, origin: str, chips: int) -> Alarm:
        return _alarm(
            Event.UNREACHABLE, origin, "The device does not answer", chips, Action.TAKE_OUT
        )

    def _drive_failed(self, origin: str) -> Alarm:
        return _alarm(Event.DRIVE_FAILED, origin, "The drive failed", self.chips, Action.TAKE_OUT)

    def _names(self, kind: FaultKind) -> list[str]:
        return self._parts.names(kind, self._fault.tray)

    def _by_chance(self) -> bool:
        return self._rng.random() < _SIDE_EFFECT_CHANCE
