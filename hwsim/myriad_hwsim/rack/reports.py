"""The documents that a BMC and an RMC serve: sensors and assets under Redfish's names.

Redfish would spread each over many linked resources. Here they are nested in one, `Id` is the
part's name, and whatever Redfish has no name for sits under `Oem`.
"""

import zlib
from statistics import fmean
from typing import Any

from myriad_hwsim.faults.alarms import Alarm, Event, Severity
from myriad_hwsim.faults.fault import FaultKind
from myriad_hwsim.rack import thermal
from myriad_hwsim.rack.snapshot import Snapshot

Document = dict[str, Any]

# Assumed: how far along the way from facility water to card the coolant's two sensors sit.
_SUPPLY_RISE, _RETURN_RISE = 0.25, 0.5
_WATER_JOULES_PER_LITRE_KELVIN = 4186.0
_LIQUID_SHARE = 0.8  # Assumed. The rest of the heat leaves by air.
_SUPPLY_EFFICIENCY = 0.97


def tray_document(view: Snapshot, tray: int) -> Document:
    parts, name = view.parts, f"tray-{tray}"
    on = view.climate.is_on(tray)
    fans = [_rotor(view, fan, on) for fan in parts.names(FaultKind.FAN, tray)]
    hottest_c = round(view.climate.zones[tray].celsius(view.now_s), 1)
    return {
        **_chassis(view, name, "Sled", "BMC", on, parts.tray_chips(tray)),
        "HeightRackUnits": parts.design.tray_units,
        "Links": {"ContainedBy": f"cabinet-{view.climate.cabinet}"},
        "EnvironmentMetrics": {
            "PowerWatts": _reading(view.tray_watts(tray)),
            "TemperatureCelsius": _reading(hottest_c),
        },
        "ThermalSubsystem": {"Fans": fans},
        "Processors": [
            *(_card(view, chip) for chip in parts.cards_on(tray)),
            *(
                _asset(view, it) | {"ProcessorType": "CPU"}
                for it in parts.names(FaultKind.CPU, tray)
            ),
        ],
        "Memory": [_asset(view, it) for it in parts.names(FaultKind.MEMORY, tray)],
        "NetworkAdapters": [
            _asset(view, it)
            for kind in (FaultKind.NIC, FaultKind.DPU)
            for it in parts.names(kind, tray)
        ],
        "Drives": [_asset(view, it) for it in parts.names(FaultKind.DISK, tray)],
    }


def cabinet_document(view: Snapshot) -> Document:
    climate, parts = view.climate, view.parts
    name, budget = f"cabinet-{climate.cabinet}", climate.budget
    watts = sum(map(view.tray_watts, climate.zones))
    contents = _elevation(view)
    return {
        **_chassis(view, name, "Rack", "RackManager", climate.powered, climate.chips),
        "HeightRackUnits": sum(it["HeightRackUnits"] for it in contents),
        "Contains": contents,
        "EnvironmentMetrics": {
            "PowerWatts": _reading(watts),
            "PowerLimitWatts": {"SetPoint": budget.watts},
        },
        "PowerSubsystem": {
            "CapacityWatts": parts.design.capacity_watts,
            "Allocation": {"AllocatedWatts": budget.watts},
            "Oem": {
                "Chips": budget.chips,
                "BusyChips": (view.busy & climate.chips).bit_count(),
                "AdmittedChips": budget.admitted_chips,
                "ClockCapPercent": round(100 * climate.cap, 1),
            },
        },
        "Mains": [
            {"Id": feed, "PowerState": "Off" if view.stopped(feed) else "On"}
            for feed in _cabinet_parts(view, FaultKind.FEED)
        ],
        "PowerShelves": [_shelf(view, shelf, watts) for shelf in range(parts.design.shelves)],
        "CDUs": [_cdu(view, watts)] if parts.design.liquid else [],
        "LeakDetectors": [_leak_detector(view)] if parts.design.liquid else [],
    }


def _chassis(view: Snapshot, name: str, kind: str, manager: str, on: bool, chips: int) -> Document:
    system = view.parts.pool.system
    alarms = [alarm for alarm in view.alarms if alarm.chips & chips]
    return {
        "Id": name,
        "ChassisType": kind,
        "Manufacturer": system.vendor,
        "Model": system.title,
        "SerialNumber": _serial(view, name),
        "Manager": {"ManagerType": manager},
        "PowerState": "On" if on else "Off",
        "Status": {
            "Health": _worst([alarm for alarm in alarms if alarm.source == name]),
            "HealthRollup": _worst(alarms),
            "Conditions": [
                {
                    "MessageId": alarm.message_id.value,
                    "Severity": alarm.severity.value,
                    "OriginOfCondition": alarm.origin,
                    "Message": alarm.message,
                }
                for alarm in alarms
            ],
        },
        "Oem": {"Pool": view.parts.pool.name, "TimeSeconds": view.now_s, "Simulated": True},
    }


def _card(view: Snapshot, chip: int) -> Document:
    reading, system = view.reading(chip), view.parts.pool.system
    card = _asset(view, view.parts.card_name(chip))
    card["Oem"] |= {"Chip": chip, "ClockPercent": round(100 * reading.clock, 1)}
    return card | {
        "ProcessorType": "Accelerator",
        "Model": system.chip.name,
        "Throttled": reading.peer_clock < 1,
        "Metrics": {"BandwidthPercent": 100 * reading.utilisation},
        "EnvironmentMetrics": {
            "PowerWatts": _reading(view.draw(chip) * system.chip.watts),
            "TemperatureCelsius": _reading(view.card_c(chip)),
        },
    }


def _elevation(view: Snapshot) -> list[Document]:
    """From the top down. Switch trays sit in the middle and shelves at the ends, as assumed."""
    design, cabinet = view.parts.design, view.climate.cabinet
    trays = [_tray_slot(view, tray) for tray in view.climate.zones]
    switches = [
        _slot(name, "Module", design.switch_tray_units, _switch_health(view, name))
        for name in _cabinet_parts(view, FaultKind.SWITCH_TRAY)
    ]
    shelves = [
        _slot(name, "Shelf", design.shelf_units, _health(view, name))
        for name in (f"cabinet-{cabinet}/shelf-{shelf}" for shelf in range(design.shelves))
    ]
    low_trays, low_shelves = len(trays) // 2, len(shelves) // 2
    upward = [
        *shelves[:low_shelves],
        *trays[:low_trays],
        *switches,
        *trays[low_trays:],
        *shelves[low_shelves:],
    ]
    offset = 1
    for slot in upward:
        slot["Location"] = {"Placement": {"RackOffset": offset, "RackOffsetUnits": "EIA_310"}}
        offset += slot["HeightRackUnits"]
    return upward[::-1]


def _slot(name: str, kind: str, units: int, health: str) -> Document:
    return {"Id": name, "ChassisType": kind, "HeightRackUnits": units, "Status": {"Health": health}}


def _tray_slot(view: Snapshot, tray: int) -> Document:
    name, parts = f"tray-{tray}", view.parts
    return _slot(name, "Sled", parts.design.tray_units, _health(view, name)) | {
        "PowerState": "On" if view.climate.is_on(tray) else "Off",
        "EnvironmentMetrics": {
            "PowerWatts": _reading(view.tray_watts(tray)),
            "TemperatureCelsius": _reading(view.climate.zones[tray].celsius(view.now_s)),
        },
        "Oem": {
            "Chips": parts.per_tray,
            "BusyChips": (view.busy & parts.tray_chips(tray)).bit_count(),
        },
    }


def _switch_health(view: Snapshot, name: str) -> str:
    """A switch tray is judged by the links that lead to it."""
    down = sum(it.message_id is Event.LINK_DOWN and it.far_end == name for it in view.alarms)
    severity = Severity.CRITICAL if down > view.parts.per_tray else Severity.WARNING
    return (severity if down else Severity.OK).value


def _shelf(view: Snapshot, shelf: int, cabinet_watts: float) -> Document:
    design, budget = view.parts.design, view.climate.budget
    name = f"cabinet-{view.climate.cabinet}/shelf-{shelf}"
    supplies = []
    for supply in (f"{name}/supply-{index}" for index in range(design.supplies_per_shelf)):
        watts = 0.0 if view.stopped(supply) else cabinet_watts / sum(budget.working_supplies)
        metrics = {
            "InputPowerWatts": _reading(watts / _SUPPLY_EFFICIENCY),
            "OutputPowerWatts": _reading(watts),
        }
        supplies.append(
            _asset(view, supply) | {"PowerCapacityWatts": design.supply_watts, "Metrics": metrics}
        )
    return _asset(view, name) | {
        "EquipmentType": "PowerShelf",
        "PowerSupplyRedundancy": [
            {
                "RedundancyType": "NPlusM",
                "MinNeededInGroup": design.needed_supplies,
                "MaxSupportedInGroup": design.supplies_per_shelf,
            }
        ],
        "PowerSupplies": supplies,
    }


def _cdu(view: Snapshot, cabinet_watts: float) -> Document:
    climate, system, liquid = view.climate, view.parts.pool.system, thermal.LIQUID
    cards = (chip for tray in climate.zones for chip in view.parts.cards_on(tray))
    rise_c = fmean(map(view.card_c, cards)) - liquid.base_c
    design_watts = climate.budget.chips * system.watts_per_chip * _LIQUID_SHARE
    design_kelvin = liquid.full_load_rise_c * (_RETURN_RISE - _SUPPLY_RISE)
    design_flow = 60 * design_watts / design_kelvin / _WATER_JOULES_PER_LITRE_KELVIN
    pumps = _cabinet_parts(view, FaultKind.PUMP)
    return _asset(view, f"cabinet-{climate.cabinet}/cdu") | {
        "EquipmentType": "CDU",
        "CoolingCapacityWatts": round(design_watts),
        "Pumps": [_rotor(view, it, climate.powered, "PumpSpeedPercent") for it in pumps],
        "SecondaryCoolantConnectors": [
            {
                "RatedFlowLitersPerMinute": round(design_flow, 1),
                "FlowLitersPerMinute": _reading(design_flow * climate.flow * climate.powered),
                "SupplyTemperatureCelsius": _reading(liquid.base_c + rise_c * _SUPPLY_RISE),
                "ReturnTemperatureCelsius": _reading(liquid.base_c + rise_c * _RETURN_RISE),
                "HeatRemovedkW": _reading(cabinet_watts * _LIQUID_SHARE * (climate.flow > 0) / 1e3),
            }
        ],
    }


def _leak_detector(view: Snapshot) -> Document:
    return {
        "Id": f"cabinet-{view.climate.cabinet}/leak-detector-0",
        "LeakDetectorType": "Moisture",
        "DetectorState": "Critical" if view.climate.leaking else "OK",
        "CriticalReactionType": "ForceOff",
    }


def _rotor(view: Snapshot, name: str, on: bool, speed: str = "SpeedPercent") -> Document:
    return _asset(view, name) | {speed: _reading(100.0 if on and not view.stopped(name) else 0.0)}


def _asset(view: Snapshot, name: str) -> Document:
    """Its health is what the controller believes, and so follows the alarms."""
    return {
        "Id": name,
        "SerialNumber": _serial(view, name),
        "Status": {"Health": _health(view, name)},
        "Oem": {"CorrectableErrorCount": view.correctable_errors(name)},
    }


def _cabinet_parts(view: Snapshot, kind: FaultKind) -> list[str]:
    return view.parts.names(kind, view.parts.trays_in(view.climate.cabinet).start)


def _health(view: Snapshot, name: str) -> str:
    return _worst([alarm for alarm in view.alarms if f"{alarm.origin}/".startswith(f"{name}/")])


def _worst(alarms: list[Alarm]) -> str:
    order = list(Severity)
    return max((alarm.severity for alarm in alarms), key=order.index, default=Severity.OK).value


def _serial(view: Snapshot, name: str) -> str:
    return f"SIM{zlib.crc32(f'{view.parts.pool.name}/{name}'.encode()):08X}"


def _reading(value: float) -> Document:
    return {"Reading": round(value, 1)}
