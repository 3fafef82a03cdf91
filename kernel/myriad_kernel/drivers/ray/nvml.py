"""Reads NVIDIA's cards. It runs in the node's agent, which alone lives long enough to hear Xids."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil
import pynvml

from myriad_kernel.drivers.node.hardware.devices import Device

T = TypeVar("T")

_ERRORS_FILE = "card-errors.json"
_OFF_THE_BUS = 79
_MOST_XIDS_KEPT = 32
_lock = threading.Lock()


@dataclass(frozen=True)
class CardReading:
    """A figure that the card does not give is None."""

    # Since the machine started or the card was declared repaired, each with a rising number.
    xids: tuple[tuple[int, int], ...] = ()
    uncorrected_errors: int | None = None
    corrected_errors: int | None = None
    celsius: int | None = None
    slowdown_celsius: int | None = None
    watts: float | None = None
    is_power_braked: bool = False
    busy_percent: int | None = None
    memory_used_bytes: int | None = None


class _Cards:
    def __init__(self, devices: Sequence[Device]) -> None:
        pynvml.nvmlInit()
        self._events = pynvml.nvmlEventSetCreate()
        self._handles: dict[str, Any] = {}
        for device in devices:
            if (handle := _handle_of(device)) is not None:
                self._handles[device.id] = handle
                xid_events = pynvml.nvmlEventTypeXidCriticalError
                _ask(pynvml.nvmlDeviceRegisterEvents, handle, xid_events, self._events)
        self._ids = {_address(handle): name for name, handle in self._handles.items()}

    def new_xids(self) -> list[tuple[str, int]]:
        """By the id of their device. One that names no card concerns them all."""
        found: list[tuple[str, int]] = []
        while len(found) < 1000 and (event := _ask(pynvml.nvmlEventSetWait, self._events, 0)):
            struck = self._ids.get(_address(event.device))
            found += [(each, event.eventData) for each in ([struck] if struck else self._handles)]
        return found

    def read(self, device: Device, errors: dict[str, Any]) -> CardReading | None:
        if (handle := self._handles.get(device.id)) is None:
            # NVML gave this UUID when the machine joined.
            was_there = device.id.startswith("GPU-") and device.name
            return CardReading(((0, _OFF_THE_BUS),)) if was_there else None
        xids = tuple((number, xid) for number, xid in errors["xids"].get(device.id, ()))
        try:
            celsius = pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                return CardReading((*xids, (0, _OFF_THE_BUS)))
            celsius = None
        uncorrected = self.ecc_errors(device, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
        slowdown = pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN
        milliwatts = _ask(pynvml.nvmlDeviceGetPowerUsage, handle)
        reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle) or 0
        busy = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
        # A reset of the card starts its count again.
        if (uncorrected or 0) < errors["forgiven"].get(device.id, 0):
            del errors["forgiven"][device.id]
        return CardReading(
            xids,
            uncorrected and uncorrected - errors["forgiven"].get(device.id, 0),
            self.ecc_errors(device, pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            celsius,
            _ask(pynvml.nvmlDeviceGetTemperatureThreshold, handle, slowdown),
            milliwatts and milliwatts / 1000,
            bool(reasons & pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown),
            busy and busy.gpu,
            memory and memory.used,
        )

    def ecc_errors(self, device: Device, kind: int) -> int | None:
        if (handle := self._handles.get(device.id)) is None:
            return None
        count: int | None = _ask(
            pynvml.nvmlDeviceGetTotalEccErrors, handle, kind, pynvml.NVML_VOLATILE_ECC
        )
        return count


_opened: dict[tuple[Device, ...], _Cards | None] = {}


def read_cards(
    folder: Path, devices: tuple[Device, ...], repaired: Sequence[int] = ()
) -> list[CardReading | None]:
    """None for a device that NVML does not know. The errors of the `repaired` are forgotten."""
    with _lock:
        if devices not in _opened:
            _opened[devices] = _ask(_Cards, devices)
        if (cards := _opened[devices]) is None:
            return [None] * len(devices)
        errors = _stored_errors(folder)
        before = json.dumps(errors)
        for device_id, xid in cards.new_xids():
            errors["count"] += 1
            others = [each for each in errors["xids"].get(device_id, ()) if each[1] != xid]
            errors["xids"][device_id] = [*others[-_MOST_XIDS_KEPT:], (errors["count"], xid)]
        for device in (devices[index] for index in repaired):
            errors["xids"].pop(device.id, None)
            uncorrected = cards.ecc_errors(device, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
            errors["forgiven"][device.id] = uncorrected or 0
        readings = [cards.read(device, errors) for device in devices]
        if (after := json.dumps(errors)) != before:
            draft = folder / f"{_ERRORS_FILE}.draft"
            draft.write_text(after)
            draft.replace(folder / _ERRORS_FILE)
        return readings


def _stored_errors(folder: Path) -> dict[str, Any]:
    """NVML tells of an Xid only once, and the card is bad until its machine restarts."""
    with suppress(OSError, ValueError):
        errors: dict[str, Any] = json.loads((folder / _ERRORS_FILE).read_text())
        if abs(errors["boot_unix_s"] - psutil.boot_time()) < 30:
            return errors
    return {"boot_unix_s": psutil.boot_time(), "count": 0, "xids": {}, "forgiven": {}}


def _handle_of(device: Device) -> Any:
    if not device.id.isdecimal():
        return _ask(pynvml.nvmlDeviceGetHandleByUUID, device.id)
    # Another vendor's device may have the same number.
    handle = _ask(pynvml.nvmlDeviceGetHandleByIndex, int(device.id))
    is_same = handle is not None and _ask(pynvml.nvmlDeviceGetName, handle) == device.name
    return handle if is_same else None


def _address(handle: Any) -> bytes:
    return bytes(handle)


def _ask(question: Callable[..., T], *arguments: object) -> T | None:
    with suppress(pynvml.NVMLError):
        return question(*arguments)
    return None
