"""Entries in the event logs of a tray's controller (BMC) and a cabinet's (RMC)."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Severity(StrEnum):
    OK = "OK"
    WARNING = "Warning"
    CRITICAL = "Critical"


class Action(StrEnum):
    """What the controller says should happen to the alarm's chips."""

    NONE = "none"
    RESTART_JOB = "restart_job"
    DRAIN = "drain"
    """They still work, but should be emptied soon."""
    TAKE_OUT = "take_out"
    """They are unusable until the alarm clears."""


class Event(StrEnum):
    """Redfish message IDs. The `Myriad` registry holds what DMTF's registries have no name for."""

    FAN_FAILED = "Environmental.1.1.FanFailed"
    FAN_RESTORED = "Environmental.1.1.FanRestored"
    PUMP_FAILED = "Environmental.1.1.PumpFailed"
    PUMP_RESTORED = "Environmental.1.1.PumpRestored"
    FLOW_LOW = "Environmental.1.1.FlowRateBelowLowerCriticalThreshold"
    FLOW_NORMAL = "Environmental.1.1.FlowRateNormal"
    LEAK = "Environmental.1.1.LeakDetectedCritical"
    LEAK_NORMAL = "Environmental.1.1.LeakDetectedNormal"
    WARM = "Environmental.1.1.TemperatureAboveUpperCautionThreshold"
    HOT = "Environmental.1.1.TemperatureAboveUpperCriticalThreshold"
    NO_LONGER_HOT = "Environmental.1.1.TemperatureNoLongerCritical"
    OVERHEATED = "Environmental.1.1.TemperatureAboveUpperFatalThreshold"
    NO_LONGER_OVERHEATED = "Environmental.1.1.TemperatureBelowUpperFatalThreshold"
    TEMPERATURE_NORMAL = "Environmental.1.1.TemperatureNormal"
    SUPPLY_FAILED = "Power.1.0.PowerSupplyFailed"
    SUPPLY_RESTORED = "Power.1.0.PowerSupplyRestored"
    INPUT_LOST = "Power.1.0.LossOfInputPower"
    INPUT_RESTORED = "Power.1.0.LineInputPowerRestored"
    SHELF_WARNING = "Power.1.0.PowerSupplyGroupWarning"
    SHELF_CRITICAL = "Power.1.0.PowerSupplyGroupCritical"
    SHELF_NORMAL = "Power.1.0.PowerSupplyGroupNormal"
    POWER_CAPPED = "Power.1.0.PowerAboveUpperCriticalThreshold"
    POWER_NORMAL = "Power.1.0.PowerNormal"
    VOLTAGE_LOW = "Power.1.0.VoltageBelowLowerCriticalThreshold"
    VOLTAGE_NORMAL = "Power.1.0.VoltageNormal"
    POWERED_OFF = "ResourceEvent.1.3.ResourcePoweredOff"
    POWERED_ON = "ResourceEvent.1.3.ResourcePoweredOn"
    ERRORS_RISING = "ResourceEvent.1.3.ResourceErrorThresholdExceeded"
    ERRORS_SETTLED = "ResourceEvent.1.3.ResourceErrorThresholdCleared"
    ERRORS_CORRECTED = "ResourceEvent.1.3.ResourceErrorsCorrected"
    UNCORRECTABLE = "ResourceEvent.1.3.ResourceErrorsDetected"
    UNREACHABLE = "ResourceEvent.1.3.ResourceStatusChangedCritical"
    HEALTHY = "ResourceEvent.1.3.ResourceStatusChangedOK"
    DRIVE_FAILED = "StorageDevice.1.1.DriveFailure"
    DRIVE_RESTORED = "StorageDevice.1.1.DriveFailureCleared"
    LINK_DOWN = "NetworkDevice.1.0.ConnectionDropped"
    LINK_UP = "NetworkDevice.1.0.ConnectionEstablished"
    XID = "Myriad.1.0.XidError"
    RANK_EXITED = "Myriad.1.0.RankExited"
    CHIP_STALLED = "Myriad.1.0.ChipStalled"
    CHIP_SLOW = "Myriad.1.0.ChipSlow"
    DRAINED = "Myriad.1.0.NodeDrained"
    LEFT = "Myriad.1.0.NodeLeft"


_CLEARED_BY = {
    Event.FAN_FAILED: Event.FAN_RESTORED,
    Event.PUMP_FAILED: Event.PUMP_RESTORED,
    Event.FLOW_LOW: Event.FLOW_NORMAL,
    Event.LEAK: Event.LEAK_NORMAL,
    Event.WARM: Event.TEMPERATURE_NORMAL,
    Event.HOT: Event.NO_LONGER_HOT,
    Event.OVERHEATED: Event.NO_LONGER_OVERHEATED,
    Event.SUPPLY_FAILED: Event.SUPPLY_RESTORED,
    Event.INPUT_LOST: Event.INPUT_RESTORED,
    Event.SHELF_WARNING: Event.SHELF_NORMAL,
    Event.POWER_CAPPED: Event.POWER_NORMAL,
    Event.VOLTAGE_LOW: Event.VOLTAGE_NORMAL,
    Event.POWERED_OFF: Event.POWERED_ON,
    Event.ERRORS_RISING: Event.ERRORS_SETTLED,
    Event.DRIVE_FAILED: Event.DRIVE_RESTORED,
    Event.LINK_DOWN: Event.LINK_UP,
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Alarm:
    """What a controller saw, which need not be what broke."""

    time_s: float = 0.0
    message_id: Event
    severity: Severity
    origin: str
    """The sensor or part, such as `tray-3/card-2`."""
    message: str
    chips: int
    action: Action = Action.NONE
    key: str = ""
    """Shared with the `OK` entry that clears this one. Derived when left empty."""
    xid: int | None = None
    far_end: str | None = None
    """What the cable at `origin` leads to: a switch tray, another card's link, or a feed."""
    admitted_chips: int | None = None
    """On the RMC's power entries, `OK` ones too: how many of the cabinet's chips may be busy."""
    admitted_watts: float | None = None

    def __post_init__(self) -> None:
        if not self.key:
            name = self.message_id.rpartition(".")[2]
            object.__setattr__(self, "key", f"{self.origin}:{name}{self.xid or ''}:{self.action}")

    @property
    def source(self) -> str:
        """Whose log this is in: `tray-3` or `cabinet-0`."""
        return self.origin.partition("/")[0]

    def cleared(self, time_s: float) -> "Alarm":
        return replace(
            self,
            time_s=time_s,
            message_id=_CLEARED_BY.get(self.message_id, Event.HEALTHY),
            severity=Severity.OK,
            message=f"Cleared: {self.message}",
            action=Action.NONE,
        )
