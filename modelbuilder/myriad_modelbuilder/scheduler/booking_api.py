"""myriad.v1.ReservationService."""

from myriad.cluster import Reservation
from myriad.resources import JobState, Role
from myriad.specs.cluster import ReservationSpec
from myriad.v1 import reservations_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.core.chipset import union
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.ids import not_found, number_in
from myriad_modelbuilder.scheduler.booking import reserve


class ReservationService:
    descriptor = pb.DESCRIPTOR.services_by_name["ReservationService"]

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    @needs(Role.ADMIN)
    async def CreateReservation(
        self, request: pb.CreateReservationRequest, caller: Caller
    ) -> pb.Reservation:
        controller, spec = self._controller, from_message(ReservationSpec, request.spec)
        reply = self._reply(reserve(controller.kernel, spec, controller.clock.now_s), caller)
        await controller.commit()
        return reply

    @needs(Role.VIEWER)
    async def ListReservations(
        self, request: pb.ListReservationsRequest, caller: Caller
    ) -> pb.ListReservationsResponse:
        self._controller.settle()
        after, size = paging.requested(request)
        holds = self._controller.state.holds
        found = [holds[n] for n in sorted(holds) if n > after and holds[n].booking]
        return pb.ListReservationsResponse(
            reservations=[self._reply(hold, caller) for hold in found[:size]],
            next_page_token=paging.token_after(found[size - 1].number) if found[size:] else "",
        )

    @needs(Role.ADMIN)
    async def DeleteReservation(
        self, request: pb.DeleteReservationRequest, caller: Caller
    ) -> pb.Reservation:
        hold = self._controller.state.holds.get(number_in(request.id, "reservation"))
        if hold is None or hold.booking is None:
            raise not_found(request.id, "reservation")
        reply = self._reply(hold, caller)
        self._controller.kernel.remove_hold(hold)
        await self._controller.commit()
        return reply

    def _reply(self, hold: HoldRecord, caller: Caller) -> pb.Reservation:
        state, booking = self._controller.state, hold.booking
        assert booking is not None
        chips = state.hold_chips[hold.number]
        held = union(state.hold_chips[other.number] for other in state.holds_during(hold))
        is_seen = caller.may_see(booking.tenant) or state.is_booked_for(hold, caller.tenant)
        running = (job for job in state.holders(chips) if job.state is JobState.RUNNING)
        view = Reservation(
            id=hold.id,
            tenant=booking.tenant * is_seen,
            pool=booking.pool,
            chips=booking.chips,
            is_active=hold.start_s <= self._controller.clock.now_s,
            start_unix_s=hold.start_unix_s or 0.0,
            end_unix_s=hold.end_unix_s or 0.0,
            start_s=hold.start_s,
            end_s=hold.end_s,
            targets=hold.spec.targets,
            chips_leased=(chips & state.leased).bit_count(),
            chips_out_of_service=max(
                booking.chips - (chips & ~held & ~state.health.unusable).bit_count(), 0
            ),
            running_jobs=tuple(job.id for job in running if caller.may_see(job.tenant)),
            note=hold.spec.note * is_seen,
        )
        return to_message(pb.Reservation, view)
