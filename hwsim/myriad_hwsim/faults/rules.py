"""Patterns of telemetry, and the part that each points to.

`RULES` runs from the widest cause to the narrowest. What one rule explains, later ones do not see:
a dead board accounts for its cards, and a dead card for its links.
"""

from collections.abc import Callable, Iterator

from myriad.units import counted
from myriad_hwsim.faults import xids
from myriad_hwsim.faults.alarms import Action, Alarm, Event
from myriad_hwsim.faults.clues import TOGETHER_S, Clues, Hypothesis, grouped

Hypotheses = Iterator[Hypothesis]

_HEAT = (Event.WARM, Event.HOT, Event.OVERHEATED)
_SHORTAGE = (Event.SHELF_WARNING, Event.SHELF_CRITICAL, Event.POWER_CAPPED)


def _leak(clues: Clues) -> Hypotheses:
    for cabinet, seen in clues.by_cabinet(Event.LEAK, Event.POWERED_OFF).items():
        detected = [alarm for alarm in seen if alarm.message_id is Event.LEAK]
        if detected or clues.leaking(cabinet):
            seen += clues.after(detected[0], Event.POWERED_OFF) if detected else []
            notes = ["The leak detector reads Critical."] if clues.leaking(cabinet) else []
            advice = "Close the loop's valves, and dry the cabinet before power returns."
            yield Hypothesis(f"{cabinet}/loop", "coolant leak", advice, 1.0, seen, notes)


def _feed(clues: Clues) -> Hypotheses:
    for feed, seen in grouped(clues.find(Event.INPUT_LOST), lambda alarm: alarm.far_end).items():
        notes = [f"{counted(len(seen), 'shelf input')} lost power, all on this feed."]
        dark = clues.after(seen[0], Event.POWERED_OFF)
        advice = "Check the feed's breaker and the supply upstream of it."
        yield Hypothesis(feed, "power feed lost", advice, 0.95, seen + dark, notes)


def _supply(clues: Clues) -> Hypotheses:
    logged = grouped(clues.find(Event.SUPPLY_FAILED), lambda alarm: alarm.origin)
    effects = clues.by_cabinet(*_SHORTAGE, Event.POWERED_OFF)
    dead = [supply for cabinet in effects for supply in clues.dead_supplies(cabinet)]
    for supply in dict.fromkeys([*logged, *dead]):
        seen = logged.get(supply, []) + effects.get(supply.partition("/")[0], [])
        notes = ["It gives 0 W while its neighbours carry the load."] if supply in dead else []
        advice = "Replace the supply; the shelf can stay on."
        yield Hypothesis(supply, "power supply failed", advice, 0.95, seen, notes)


def _pump(clues: Clues) -> Hypotheses:
    for cabinet, seen in clues.by_cabinet(Event.PUMP_FAILED, Event.FLOW_LOW, *_HEAT).items():
        own = [alarm for alarm in seen if alarm.source == cabinet]
        still = clues.still_pumps(cabinet)
        if not own and not still:
            continue
        seen += clues.after(own[0], *_HEAT) if own else []
        hot = {alarm.source for alarm in seen} - {cabinet}
        notes = [f"{counted(len(hot), 'tray')} on one loop ran hot."] if hot else []
        notes += [f"{pump} reads 0% speed." for pump in still]
        failed = [alarm.origin for alarm in own if alarm.message_id is Event.PUMP_FAILED]
        for pump in dict.fromkeys(still + failed):
            yield Hypothesis(pump, "coolant pump failed", "Replace the pump.", 0.95, seen, notes)
        if not still + failed:
            advice = "Read the pumps' speeds in the cabinet's report; then check the filter."
            yield Hypothesis(f"{cabinet}/cdu", "coolant flow is low", advice, 0.6, seen, notes)


def _fan(clues: Clues) -> Hypotheses:
    for tray, seen in clues.by_tray(Event.FAN_FAILED, *_HEAT).items():
        still = clues.still_fans(tray)
        failed = [alarm.origin for alarm in seen if alarm.message_id is Event.FAN_FAILED]
        for fan in dict.fromkeys(still + failed):
            notes = ["It reads 0% speed."] if fan in still else []
            yield Hypothesis(fan, "fan failed", "Replace the fan.", 0.95, seen, notes)


def _board(clues: Clues) -> Hypotheses:
    for first in clues.find(Event.XID, where=lambda alarm: alarm.xid == xids.OFF_THE_BUS):
        cards = [it for it in clues.around(first, Event.XID) if it.xid == xids.OFF_THE_BUS]
        others = clues.around(first, Event.VOLTAGE_LOW)
        others += [it for it in clues.around(first, Event.UNREACHABLE) if "/nic-" in it.origin]
        if clues.is_open(first) and len(cards + others) > 1:
            seen = cards + others + clues.around(first, Event.LINK_DOWN)
            notes = [f"{counted(len(cards + others), 'device')} failed at once, on one board."]
            confidence = 0.95 if len(cards + others) > 2 else 0.6
            advice = "Power-cycle the tray, and replace its board if the cards stay missing."
            yield Hypothesis(
                f"{first.source}/board", "board failed", advice, confidence, seen, notes
            )


def _card(clues: Clues) -> Hypotheses:
    """A link's Xid is left for the link, if that link is seen to be down."""
    for first in sorted(clues.find(Event.XID, where=_is_own_xid), key=_gravity):
        links = clues.around(first, Event.LINK_DOWN, under=first.origin)
        if not clues.is_open(first) or (first.xid in xids.LINK_XIDS and links):
            continue
        seen = [first, *clues.around(first, Event.XID, under=first.origin), *links]
        seen += _warnings(clues, first.origin)
        xid = xids.XIDS.get(first.xid or 0, xids.Xid("unknown", first.action, "Reset the card."))
        yield Hypothesis(first.origin, f"Xid {first.xid}: {xid.meaning}", xid.advice, 0.9, seen)


def _switch_tray(clues: Clues) -> Hypotheses:
    to_switches = clues.find(Event.LINK_DOWN, where=lambda it: "/switch-" in (it.far_end or ""))
    for switch, down in grouped(to_switches, lambda alarm: alarm.far_end).items():
        latest_s = max(alarm.time_s for alarm in down)
        middle_s = sorted(alarm.time_s for alarm in down)[len(down) // 2]
        for time_s in dict.fromkeys((middle_s, latest_s)):
            seen = [it for it in down if abs(it.time_s - time_s) < TOGETHER_S / 12]
            cards = {alarm.chips for alarm in seen}
            # Two cards of one tray could be chance, or the tray's own doing.
            if len({alarm.source for alarm in seen}) > 1 or len(cards) > 2:
                notes = [f"{counted(len(cards), 'card')} lost a link at once, all leading here."]
                advice = "Restart the switch tray, and replace it if its links stay down."
                yield Hypothesis(switch, "switch tray failed", advice, 0.9, seen, notes)
                break


def _link(clues: Clues) -> Hypotheses:
    for first in sorted(clues.find(Event.LINK_DOWN), key=lambda alarm: alarm.chips):
        if not clues.is_open(first):
            continue
        card = first.origin.rpartition("/")[0]
        own = clues.around(first, Event.LINK_DOWN, under=card)
        if len(own) > 1:
            notes = [f"{len(own)} links of one card went down together."]
            advice = xids.XIDS[xids.OFF_THE_BUS].advice
            yield Hypothesis(card, "card is off the fabric", advice, 0.6, own, notes)
            continue
        seen = [first, *clues.find(Event.LINK_DOWN, where=_leads_to(first.origin))]
        seen += clues.around(first, Event.XID, Event.UNREACHABLE, under=card)
        seen += _warnings(clues, first.origin)
        notes = ["The card's other links are up."]
        advice = "Reseat or replace the cable."
        yield Hypothesis(first.origin, "scale-up link is down", advice, 0.85, seen, notes)


def _host(clues: Clues) -> Hypotheses:
    for first in clues.find(Event.UNCORRECTABLE):
        if not clues.is_open(first):
            continue
        seen = clues.around(first, Event.UNCORRECTABLE)
        dimms = [alarm.origin for alarm in seen if "/memory-" in alarm.origin]
        cpus = [alarm.origin for alarm in seen if alarm.origin not in dimms]
        warned = [it for origin in dimms + cpus for it in _warnings(clues, origin)]
        if warned:
            part, confidence, note = warned[0].origin, 0.95, "Its correctable errors rose first."
        elif len(dimms) == 1:
            part, confidence, note = dimms[0], 0.75, "One module erred; its CPU is next in line."
        elif cpus:
            part, confidence, note = cpus[0], 0.85, "No single module accounts for the errors."
        else:
            part, confidence, note = dimms[0], 0.4, "Several modules erred: suspect their CPU too."
        noun = "memory module" if part in dimms else "CPU"
        advice = f"Replace the {noun}."
        yield Hypothesis(part, f"{noun} failed", advice, confidence, seen + warned, [note])


def _device(clues: Clues) -> Hypotheses:
    """The host reaches its drives through the DPU, so drives that fail together point to it."""
    for first in clues.find(Event.UNREACHABLE) + clues.find(Event.DRIVE_FAILED):
        if not clues.is_open(first):
            continue
        drives = clues.around(first, Event.DRIVE_FAILED)
        seen = [first, *_warnings(clues, first.origin)]
        if "/dpu-" in first.origin or (first in drives and len(drives) > 1):
            notes = [f"{len(drives)} drives behind it went at once."] if len(drives) > 1 else []
            advice = "Reset the DPU, and replace it if it stays silent."
            yield Hypothesis(
                f"{first.source}/dpu-0", "DPU failed", advice, 0.9, seen + drives, notes
            )
        elif first in drives:
            yield Hypothesis(first.origin, "drive failed", "Replace the drive.", 0.9, seen)
        elif "/nic-" in first.origin:
            advice = "Check the NIC's cable and its switch port; then replace the NIC."
            yield Hypothesis(first.origin, "NIC is unreachable", advice, 0.9, seen)


def _machine(clues: Clues) -> Hypotheses:
    """All that a real machine tells of itself comes from its cards, or from its silence."""
    for alarm in clues.find(Event.UNREACHABLE, where=lambda it: it.origin == it.source):
        advice = "Check its power and its network, and that `myriad join` runs there."
        yield Hypothesis(alarm.origin, "machine does not answer", advice, 0.9, [alarm])
    for event, cause, advice in (
        (Event.HOT, "card is too hot", "Check its fan, and the air that reaches it."),
        (Event.POWER_CAPPED, "power is short", "Check the machine's power supplies and cables."),
    ):
        for alarm in clues.find(event, where=lambda it: "/card-" in it.origin):
            yield Hypothesis(alarm.origin, cause, advice, 0.7, [alarm])


def _outlier(clues: Clues) -> Hypotheses:
    for alarm in clues.find(Event.CHIP_STALLED):
        advice = "Reset the card, and test it before it takes another job."
        yield Hypothesis(alarm.origin, "chip is hung", advice, 0.9, [alarm])
    for alarm in clues.find(Event.CHIP_SLOW):
        notes = ["Neither heat nor a power cap accounts for it."]
        advice = "Move the job off the tray, and check the card's cold plate or heat sink."
        yield Hypothesis(alarm.origin, "chip is slow", advice, 0.9, [alarm], notes)
    for alarm in clues.find(Event.ERRORS_RISING):
        advice = "Empty the tray and replace the part before it fails."
        yield Hypothesis(alarm.origin, "part is wearing out", advice, 0.7, [alarm])


def _software(clues: Clues) -> Hypotheses:
    for alarm in clues.find(Event.RANK_EXITED):
        notes = ["No hardware alarm accounts for it."]
        advice = "Restart the job, and read its own log."
        yield Hypothesis(alarm.origin, "software crashed", advice, 0.7, [alarm], notes)


def _unexplained(clues: Clues) -> Hypotheses:
    for origin, seen in grouped(clues.find(), lambda alarm: alarm.origin).items():
        notes = ["No known pattern fits."]
        yield Hypothesis(origin, seen[-1].message, "Watch whether it recurs.", 0.2, seen, notes)


def aftermath(clues: Clues, hypothesis: Hypothesis) -> list[Alarm]:
    """The exits and clean-ups that follow any crash, and so say nothing of its cause."""
    return [
        alarm
        for first in hypothesis.alarms
        if first.action in (Action.TAKE_OUT, Action.RESTART_JOB)
        for alarm in clues.around(first, Event.RANK_EXITED, Event.XID)
        if alarm.action is Action.NONE and alarm.xid in (None, xids.CLEAN_UP)
    ]


def _is_own_xid(alarm: Alarm) -> bool:
    """Not one that merely follows another error, or that needs nothing done."""
    return alarm.action is not Action.NONE


def _gravity(alarm: Alarm) -> int:
    return -list(Action).index(alarm.action)


def _leads_to(origin: str) -> Callable[[Alarm], bool]:
    return lambda alarm: alarm.far_end == origin


def _warnings(clues: Clues, part: str) -> list[Alarm]:
    return clues.find(Event.ERRORS_RISING, where=lambda alarm: alarm.origin == part)


RULES: tuple[Callable[[Clues], Hypotheses], ...] = (
    _leak,
    _feed,
    _supply,
    _pump,
    _fan,
    _board,
    _card,
    _switch_tray,
    _link,
    _host,
    _device,
    _machine,
    _outlier,
    _software,
    _unexplained,
)
