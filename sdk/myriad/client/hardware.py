"""`client.hardware`."""

from collections.abc import Mapping, Sequence
from typing import Any

from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import PAGE_SIZE, Methods, many, one, page
from myriad.hardware import Finding, HardwareEvent, InjectedFault
from myriad.specs.cluster import FaultSpec
from myriad.v1 import hardware_pb2
from myriad.validation import validate
from myriad.wire.messages import to_fields

_call = Methods(hardware_pb2).call


class Hardware:
    """The simulated racks: their sensors, their logs and their faults."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def inspect(self, target: str) -> dict[str, Any]:
        """A tray's or a cabinet's sensors and assets, named as in Redfish."""
        return self._transport.send(_call("InspectHardware", _report, target=target))

    def events(self, target: str | None = None, *, since_s: float = 0.0) -> Sequence[HardwareEvent]:
        read = page(HardwareEvent, "events")
        fields = {"target": target, "since_s": since_s, "page_size": PAGE_SIZE}
        return self._transport.collect(
            lambda token: _call("ListHardwareEvents", read, page_token=token, **fields)
        )

    def diagnose(self, subject: str) -> Sequence[Finding]:
        """The likely faults behind a job or some hardware, likeliest first."""
        return self._transport.send(_call("Diagnose", many(Finding, "findings"), subject=subject))

    def inject_fault(self, fault: FaultSpec | Mapping[str, Any]) -> InjectedFault:
        spec = validate(FaultSpec, fault)
        return self._transport.send(_call("InjectFault", one(InjectedFault), False, spec=spec))

    def repair(self, target: str) -> Sequence[InjectedFault]:
        """Returns the faults that it repaired."""
        read = many(InjectedFault, "repaired")
        return self._transport.send(_call("Repair", read, False, target=target))


class AsyncHardware(AsyncTwin):
    """`Hardware` for asyncio."""

    _blocking = Hardware
    inspect = awaitable(Hardware.inspect)
    events = awaitable(Hardware.events)
    diagnose = awaitable(Hardware.diagnose)
    inject_fault = awaitable(Hardware.inject_fault)
    repair = awaitable(Hardware.repair)


def _report(reply: hardware_pb2.InspectHardwareResponse) -> dict[str, Any]:
    return dict(to_fields(reply)["report"])
