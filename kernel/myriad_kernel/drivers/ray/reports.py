"""A machine's report, under the Redfish names that a simulated tray's has."""

from collections.abc import Sequence
from typing import Any

from myriad_hwsim.faults import Alarm, Severity
from myriad_hwsim.topology import Pool
from myriad_kernel.drivers.node.hardware.devices import Device
from myriad_kernel.drivers.ray.monitor import NodeMonitor
from myriad_kernel.drivers.ray.nvml import CardReading

Document = dict[str, Any]
_UNKNOWN = "Unknown"


def node_report(
    pool: Pool, name: str, monitor: NodeMonitor | None, alarms: Sequence[Alarm]
) -> Document:
    """While it is silent, its last readings are not given as if they held."""
    cards = []
    if monitor and not monitor.is_silent:
        pairs = enumerate(zip(monitor.machine.devices, monitor.readings, strict=True))
        cards = [_card(f"{name}/card-{n}", *pair, alarms) for n, pair in pairs]
    conditions = [
        {
            "MessageId": alarm.message_id.value,
            "Severity": alarm.severity.value,
            "OriginOfCondition": alarm.origin,
            "Message": alarm.message,
        }
        for alarm in alarms
    ]
    health = _worst(alarms) if cards else _UNKNOWN
    return {
        "Id": name,
        "ChassisType": "RackMount",
        "Model": pool.system.title,
        "Status": {"Health": health, "HealthRollup": health, "Conditions": conditions},
        "Processors": cards,
        "Oem": {"Pool": pool.name, "Simulated": False, "Address": monitor and monitor.node.address},
    }


def _card(
    name: str, device: Device, reading: CardReading | None, alarms: Sequence[Alarm]
) -> Document:
    own = [alarm for alarm in alarms if alarm.origin == name]
    known = reading or CardReading()
    return {
        "Id": name,
        "Model": device.name,
        "Status": {"Health": _worst(own) if reading else _UNKNOWN},
        "Metrics": {"BandwidthPercent": known.busy_percent},
        "EnvironmentMetrics": {
            "PowerWatts": {"Reading": known.watts},
            "TemperatureCelsius": {"Reading": known.celsius},
        },
        "Oem": {
            "Device": device.id,
            "MemoryBytes": device.memory_bytes,
            "MemoryUsedBytes": known.memory_used_bytes,
            "CorrectableErrorCount": known.corrected_errors,
        },
    }


def _worst(alarms: Sequence[Alarm]) -> str:
    severities = (alarm.severity for alarm in alarms)
    return max(severities, key=list(Severity).index, default=Severity.OK).value
