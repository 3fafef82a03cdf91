"""myriad.v1.HardwareService."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from myriad.errors import Conflict, InvalidInput, NotFound
from myriad.resources import Role
from myriad.specs.cluster import FaultSpec
from myriad.v1 import hardware_pb2 as pb
from myriad.wire.messages import from_message
from myriad_hwsim.faults import Event, Finding, Severity, diagnose
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.jobs import visible_job
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.core.alarm_jobs import with_jobs_hit
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.tray_messages import AlarmRaised, Inject, Repair
from myriad_kernel.drivers.ray.driver import RayDriver
from myriad_kernel.drivers.simulated.faults import chips_struck, injection
from myriad_kernel.drivers.simulated.trays import SimulatedDriver

_MOST_ALARMS_WEIGHED = 2000
_MOST_REPORTS_READ = 4
# Every tray actor of a pool simulates all of its faults.
_MOST_FAULTS = 1000


class HardwareService:
    descriptor = pb.DESCRIPTOR.services_by_name["HardwareService"]

    def __init__(
        self, controller: Controller, simulated: SimulatedDriver, machines: RayDriver
    ) -> None:
        self._controller = controller
        self._simulated, self._machines = simulated, machines

    @needs(Role.ADMIN, audited=False)
    async def InspectHardware(
        self, request: pb.InspectHardwareRequest, caller: Caller
    ) -> pb.InspectHardwareResponse:
        self._controller.settle()
        inventory = self._controller.state.inventory
        chips = inventory.find(request.target)
        pool, _, name = inventory.full_name(request.target).lower().partition("/")
        part = name.partition("-")[0]
        if name and chips & ~inventory.simulated and part not in ("cabinet", "domain", "pod"):
            part = "tray"
        if part not in ("tray", "cabinet") or ".." in name or not chips:
            example = " or ".join(inventory.tray_names(chips & -chips))
            cabinet = f" or {pool}/cabinet-0" * bool(chips & inventory.simulated)
            raise InvalidInput(f"Name one tray or cabinet, such as {example or 'a node'}{cabinet}.")
        return pb.InspectHardwareResponse(report=await self._read(part, chips))

    @needs(Role.ADMIN, audited=False)
    async def ListHardwareEvents(
        self, request: pb.ListHardwareEventsRequest, caller: Caller
    ) -> pb.ListHardwareEventsResponse:
        controller, filters = self._controller, (request.target, request.since_s)
        after, size = paging.requested(request, *filters)
        controller.settle()
        inventory = controller.state.inventory
        wanted = inventory.find(request.target) if request.target else 0
        logged = controller.store.alarms(request.since_s, after, size)
        page = pb.ListHardwareEventsResponse()
        for sequence, raised in logged.items():
            alarm, known = inventory.renumbered(raised).alarm, raised.pool in inventory.pools
            if not wanted or (known and inventory.across(raised.pool, alarm.chips) & wanted):
                page.events.add(
                    sequence=sequence,
                    time_s=alarm.time_s,
                    unix_s=controller.timeline.unix_s(alarm.time_s),
                    origin=f"{raised.pool}/{alarm.origin}",
                    severity=alarm.severity,
                    message_id=alarm.message_id,
                    message=alarm.message,
                    action=alarm.action,
                    jobs=job_ids(raised.jobs),
                )
        if len(logged) == size:
            page.next_page_token = paging.token_after(max(logged), *filters)
        return page

    @needs(Role.ADMIN, audited=False)
    async def Diagnose(self, request: pb.DiagnoseRequest, caller: Caller) -> pb.DiagnoseResponse:
        # A change to the cluster renumbers its chips, which voids whatever was being read.
        while True:
            inventory = self._controller.state.inventory
            try:
                reply = await self._diagnose(request.subject.strip(), caller)
            except Exception:
                if self._controller.state.inventory is inventory:
                    raise
            if self._controller.state.inventory is inventory:
                return reply

    @needs(Role.ADMIN)
    async def InjectFault(self, request: pb.InjectFaultRequest, caller: Caller) -> pb.InjectedFault:
        controller, spec = self._controller, from_message(FaultSpec, request.spec)
        injected = injection(controller.state.inventory, spec, controller.clock.now_s)
        if len(faults := self._simulated.unrepaired()) >= _MOST_FAULTS:
            raise Conflict(
                f"{_MOST_FAULTS:,} injected faults stand, which is the most. Repair some.",
                "TOO_MANY_FAULTS",
            )
        controller.store.save_faults([*faults, injected])
        self._simulated.simulate(injected)
        return _message(injected)

    @needs(Role.ADMIN)
    async def Repair(self, request: pb.RepairRequest, caller: Caller) -> pb.RepairResponse:
        self._controller.settle()
        inventory = self._controller.state.inventory
        target = inventory.full_name(request.target)
        names_a_part = target.count("/") > 1
        chips = inventory.find("/".join(target.split("/")[:2]))
        if chips & ~inventory.simulated:
            return await self._repair_cards(target, inventory.find(target))

        def is_inside(injected: Inject) -> bool:
            if names_a_part:
                return f"{injected.pool}/{injected.fault.part}/".startswith(f"{target}/")
            return not chips_struck(inventory, injected) & ~chips

        faults = self._simulated.unrepaired()
        if not (repaired := list(filter(is_inside, faults))):
            raise NotFound(
                f"Nothing is broken in {target}. `myriad diagnose {target}` looks around it.",
                "FAULT_NOT_FOUND",
            )
        self._controller.store.save_faults([each for each in faults if each not in repaired])
        for each in repaired:
            self._simulated.simulate(Repair(each.pool, each.fault))
        return pb.RepairResponse(repaired=map(_message, repaired))

    async def _repair_cards(self, target: str, chips: ChipSet) -> pb.RepairResponse:
        if not (cleared := await self._machines.repair(chips)):
            raise NotFound(
                f"{target} has no past error to forget. `myriad diagnose {target}` says what is "
                "wrong now, if anything is.",
                "FAULT_NOT_FOUND",
            )
        return pb.RepairResponse(
            repaired=[
                pb.InjectedFault(
                    pool=each.pool,
                    kind="card",
                    part=f"{each.pool}/{each.alarm.origin}",
                    time_s=each.alarm.time_s,
                )
                for each in cleared
            ]
        )

    async def _read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        (driver,) = self._controller.driver.split(chips & -chips)
        return await driver.read(part, chips)

    async def _diagnose(self, subject: str, caller: Caller) -> pb.DiagnoseResponse:
        controller = self._controller
        controller.settle()
        since_s, inventory = 0.0, controller.state.inventory
        subject = inventory.full_name(subject)
        if subject.partition("/")[0] in inventory.pools or "/" in subject:
            about = inventory.find(subject)
        else:
            job = visible_job(controller, subject, caller)
            about, since_s = self._chips_ever_under(job), job.start_s or 0.0
        for driver, chips in controller.driver.split(
            about & ~self._chips_found_by_probes()
        ).items():
            await driver.probe(chips)
        controller.settle()
        logged = self._alarms_since(since_s)
        # Nothing says which machines share a cabinet.
        cabinets = inventory.widened(about & inventory.simulated, "cabinet")
        cabinets, reply = cabinets | inventory.widened(about, "tray"), pb.DiagnoseResponse()
        for pool in inventory.pools:
            nearby, inside = inventory.within(pool, cabinets), inventory.within(pool, about)
            entries = [each for each in logged if each.pool == pool and each.alarm.chips & nearby]
            alarms = [each.alarm for each in entries]
            if not (troubled := inventory.across(pool, union(a.chips for a in alarms) & inside)):
                continue
            reports = [
                await self._read(part, block)
                for part in ("cabinet", "tray")
                for block in islice(
                    inventory.blocks(troubled & inventory.simulated, part), _MOST_REPORTS_READ
                )
            ]
            findings = diagnose(alarms, reports, inside)
            reply.findings.extend(self._with_jobs(findings, pool, entries))
        return reply

    def _with_jobs(
        self, findings: Iterable[Finding], pool: str, entries: Sequence[AlarmRaised]
    ) -> Iterator[pb.Finding]:
        raised = {e.alarm.key: e for e in entries if e.alarm.severity is not Severity.OK}
        latest = {each.alarm.key: each for each in entries}
        standing = [each for each in latest.values() if each.alarm.severity is not Severity.OK]
        raised |= {each.alarm.key: each for each in with_jobs_hit(self._controller.state, standing)}
        for finding in findings:
            keys = finding.alarm_keys
            yield pb.Finding(
                part=f"{pool}/{finding.part}",
                cause=finding.cause,
                evidence=finding.evidence,
                advice=finding.advice,
                jobs=job_ids({number for key in keys for number in raised[key].jobs}),
                cleared=bool(keys) and all(latest[k].alarm.severity is Severity.OK for k in keys),
            )

    def _alarms_since(self, since_s: float) -> list[AlarmRaised]:
        """The newest of the log, corrected by what stands now.

        Nothing is logged for an alarm that ends while its tray restarts or is out of the cluster.
        """
        controller = self._controller
        logged = controller.store.latest_alarms(since_s, _MOST_ALARMS_WEIGHED)
        logged = list(map(controller.state.inventory.renumbered, logged))
        standing = controller.state.health.alarms
        latest = {(each.pool, each.alarm.key): each for each in logged}
        logged += [
            each
            for key, each in standing.items()
            if key not in latest and each.alarm.time_s >= since_s
        ]
        if controller.driver.is_ready:
            logged += [
                AlarmRaised(each.pool, each.alarm.cleared(controller.clock.now_s))
                for key, each in latest.items()
                if key not in standing and each.alarm.severity is not Severity.OK
            ]
        return logged

    def _chips_found_by_probes(self) -> ChipSet:
        """Another probe would log each again, and count one more fault against its tray."""
        state = self._controller.state
        return union(
            state.inventory.across(each.pool, each.alarm.chips)
            for each in state.health.alarms.values()
            if each.alarm.message_id in (Event.CHIP_STALLED, Event.CHIP_SLOW)
        )

    def _chips_ever_under(self, job: JobRecord) -> ChipSet:
        """The trays that failed under a job are no longer in its placement."""
        state = self._controller.state
        inventory, shares = state.inventory, (*job.failed_on, *(s for _, s in job.shares()))
        numbered = tuple(s for s in shares if s.pool in inventory.pools and not s.nodes)
        named = (inventory.nodes.get((s.pool, node), 0) for s in shares for node in s.nodes)
        return state.gang_chips(numbered) & inventory.all | union(named)


def job_ids(numbers: Iterable[int]) -> list[str]:
    return [f"job-{number}" for number in sorted(numbers)]


def _message(injected: Inject) -> pb.InjectedFault:
    return pb.InjectedFault(
        pool=injected.pool,
        kind=injected.fault.kind,
        part=f"{injected.pool}/{injected.fault.part}",
        time_s=injected.at_s,
        repair_at_s=injected.repair_at_s if math.isfinite(injected.repair_at_s) else None,
    )
