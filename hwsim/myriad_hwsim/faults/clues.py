"""Telemetry laid out for diagnosis: each alarm once, until some cause explains it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from myriad_hwsim.faults.alarms import Alarm, Event, Severity

Report = Mapping[str, Any]

TOGETHER_S = 120.0
"""Entries this close in time may share a cause: twice the longest detection delay."""


@dataclass
class Hypothesis:
    part: str
    cause: str
    advice: str
    confidence: float
    """From 0 to 1: how well this pattern tells the part from the others that could show it."""
    alarms: list[Alarm]
    notes: list[str] = field(default_factory=list)
    """Evidence from readings, and the reasoning."""


class Clues:
    def __init__(self, alarms: Iterable[Alarm], reports: Iterable[Report]) -> None:
        self._reports = {report["Id"]: report for report in reports}
        self._open: dict[str, Alarm] = {}
        self.cleared: set[str] = set()
        for alarm in sorted(alarms, key=lambda alarm: alarm.time_s):
            if alarm.severity is Severity.OK:
                self.cleared.add(alarm.key)
            else:
                self._open[alarm.key] = alarm
                self.cleared.discard(alarm.key)

    def find(self, *events: Event, where: Callable[[Alarm], object] = bool) -> list[Alarm]:
        """The unexplained alarms of these kinds, or of any kind if none is named."""
        return [
            alarm
            for alarm in self._open.values()
            if (not events or alarm.message_id in events) and where(alarm)
        ]

    def around(self, first: Alarm, *events: Event, under: str | None = None) -> list[Alarm]:
        """Those logged at about the same time as `first`, by its controller or `under` a part."""
        prefix = f"{under or first.source}/"
        return self.find(
            *events,
            where=lambda it: (
                f"{it.origin}/".startswith(prefix) and abs(it.time_s - first.time_s) <= TOGETHER_S
            ),
        )

    def after(self, first: Alarm, *events: Event) -> list[Alarm]:
        """Those on the same chips from about then on, however slowly they followed."""
        return self.find(
            *events,
            where=lambda it: it.chips & first.chips and it.time_s >= first.time_s - TOGETHER_S,
        )

    def explain(self, alarms: Iterable[Alarm]) -> None:
        for alarm in alarms:
            self._open.pop(alarm.key, None)

    def is_open(self, alarm: Alarm) -> bool:
        return alarm.key in self._open

    def by_cabinet(self, *events: Event) -> dict[str, list[Alarm]]:
        """Every cabinet that has such alarms or a report, with those of its trays too."""
        return self._reporters("Rack") | grouped(self.find(*events), self._cabinet_of)

    def by_tray(self, *events: Event) -> dict[str, list[Alarm]]:
        """Every tray that has such alarms or a report."""
        return self._reporters("Sled") | grouped(self.find(*events), lambda alarm: alarm.source)

    def _reporters(self, kind: str) -> dict[str, list[Alarm]]:
        return {name: [] for name, it in self._reports.items() if it["ChassisType"] == kind}

    def _cabinet_of(self, alarm: Alarm) -> str | None:
        """The cabinet whose log holds the alarm, or whose report lists the alarm's tray."""
        if alarm.source.startswith("cabinet"):
            return alarm.source
        for name, report in self._reports.items():
            if any(slot["Id"] == alarm.source for slot in report.get("Contains", ())):
                return str(name)
        return None

    def leaking(self, cabinet: str) -> bool:
        detectors = self._reports.get(cabinet, {}).get("LeakDetectors", ())
        return any(detector["DetectorState"] == "Critical" for detector in detectors)

    def still_pumps(self, cabinet: str) -> list[str]:
        pumps = [pump for cdu in self._while_on(cabinet).get("CDUs", ()) for pump in cdu["Pumps"]]
        return [pump["Id"] for pump in pumps if not pump["PumpSpeedPercent"]["Reading"]]

    def still_fans(self, tray: str) -> list[str]:
        fans = self._while_on(tray).get("ThermalSubsystem", {}).get("Fans", ())
        return [fan["Id"] for fan in fans if not fan["SpeedPercent"]["Reading"]]

    def dead_supplies(self, cabinet: str) -> list[str]:
        """Those that give nothing while others carry the load."""
        watts = {
            supply["Id"]: supply["Metrics"]["OutputPowerWatts"]["Reading"]
            for shelf in self._while_on(cabinet).get("PowerShelves", ())
            for supply in shelf["PowerSupplies"]
        }
        return [name for name in watts if not watts[name]] if any(watts.values()) else []

    def _while_on(self, name: str) -> Report:
        """A report, unless its chassis is off, when everything in it reads zero."""
        report = self._reports.get(name, {})
        return report if report.get("PowerState") == "On" else {}


def grouped(alarms: Iterable[Alarm], by: Callable[[Alarm], str | None]) -> dict[str, list[Alarm]]:
    groups = defaultdict(list)
    for alarm in alarms:
        if name := by(alarm):
            groups[name].append(alarm)
    return groups
