"""The true cause of a wait, and the smallest change that would end it."""

from dataclasses import dataclass, replace
from functools import cached_property

from myriad.resources import Cause, Refusal
from myriad.units import counted, format_duration
from myriad_kernel.chipset import ChipSet
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.placement.room import Want, largest_fit
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.claims import Claims, Reservation
from myriad_modelbuilder.scheduling.preemption import excesses
from myriad_modelbuilder.scheduling.queue import Waiter

_CLOSEST_TO_STARTING = (
    Cause.RESERVATION,
    Cause.TOPOLOGY,
    Cause.MAINTENANCE,
    Cause.QUOTA,
    Cause.CAPACITY,
    Cause.LIMIT,
)


def diagnose(board: Board, waiter: Waiter, now_s: float) -> Refusal | None:
    """None for a job that nothing blocks, and that is about to start."""
    return closest_case(board, waiter, now_s).refusal


def closest_case(board: Board, waiter: Waiter, now_s: float) -> "Case":
    """Of the job's options, the one that comes closest to starting it."""

    def distance(case: Case) -> tuple[int, int]:
        if case.refusal is None:
            return (-1, 0)
        return (_CLOSEST_TO_STARTING.index(case.refusal.cause), -case.refusal.available)

    claims = board.claims(now_s)
    for reservation in board.reservations.values():
        if reservation.waiter.job is waiter.job:
            break  # Those made after its own are behind it.
        claims.reservations.append(reservation)
    return min((Case(board, claims, waiter, o) for o in waiter.kind.demand.options), key=distance)


@dataclass(frozen=True)
class Case:
    """A waiting job against one of its options."""

    board: Board
    claims: Claims
    waiter: Waiter
    option: Option

    @cached_property
    def refusal(self) -> Refusal | None:
        kind = self.waiter.kind
        account = self.board.state.accounts[kind.tenant]
        if self.waiter.job.number in self.board.promises:
            return None
        if refusal := account.refusal(self.option.amounts, kind.preemptible):
            return refusal
        if not self._fits(self.free):
            return self._out_of_service() or self._too_few() or self._scattered()
        if reservation := self.reservation:
            return self._reserved(reservation)
        return self._meets_hold() or self._holds_out()

    @cached_property
    def free(self) -> ChipSet:
        return self.board.state.free(self.claims.now_s) & ~self.board.promised()

    @cached_property
    def reservation(self) -> Reservation | None:
        """The one that keeps the job from chips that are free."""
        account = self.board.state.accounts[self.waiter.kind.tenant]
        if crowded_out := self.claims.crowded_out(self.waiter, self.option, account):
            return crowded_out
        free = self.free
        for reservation in self.claims.in_the_way(self.waiter, account.covers(self.option.amounts)):
            free &= ~reservation.chips
            if not self._fits(free):
                return reservation
        return None

    def _out_of_service(self) -> Refusal | None:
        state = self.board.state
        idle = state.inventory.all & ~state.leased & ~self.board.promised()
        if not self._fits(idle):
            return None
        out = idle & ~self.free & self.board.placer.reach(self.option)
        holds = [hold.id for hold in state.holds.values() if state.hold_chips[hold.number] & out]
        causes = " or ".join(holds[:3] + ["a fault"] * bool(out & state.down))
        return self._refusal(
            Cause.MAINTENANCE,
            f"it would fit, but {counted(out.bit_count(), 'chip')} of {self._where} are out of "
            f"service, for {causes}.",
            "end the hold with `myriad uncordon`" if holds else "",
        )

    def _too_few(self) -> Refusal | None:
        state, kind = self.board.state, self.waiter.kind
        free = {
            pool: state.inventory.within(pool, self.free).bit_count() for pool in self.option.pools
        }
        short = [(pool, chips) for pool, chips in self.option.amounts if chips > free[pool]]
        if not short:
            return None
        pool, needed = short[0]
        problem = (
            f"it needs {counted(needed, 'chip')} of pool {pool}, which has {free[pool]:,} free"
        )
        account = state.accounts[kind.tenant]
        lent = excesses(state, kind.tenant, self.option)
        reclaimable = sum(min(chips, state.accounts[t].leased[pool]) for t, chips in lent.items())
        if not account.covers(self.option.amounts) and free[pool] + reclaimable >= needed:
            return self._refusal(
                Cause.QUOTA,
                f"{problem}. Others have borrowed {reclaimable:,}, but it cannot reclaim them: "
                f"tenant {kind.tenant} would itself be past its quota.",
                f"raise the quota by {account.excess(pool) + needed:,}",
            )
        firm = sum(each.firm[pool] for each in state.accounts.values())
        held = f"; jobs that are not preemptible hold {firm:,}" if firm else ""
        return self._refusal(Cause.CAPACITY, f"{problem}{held}.")

    def _scattered(self) -> Refusal:
        _, want = self.option.wants[0]
        pool = self.board.state.inventory.pools[self.option.pools[0]]
        if pool.system.fabric.slice_sizes:
            shape = "make no valid slice"
        elif want.chips <= pool.system.chips_per_tray:
            shape = "no tray has that many"
        elif self._fits(self.free, replace(want, segment=1)):
            shape = f"domains cannot hold it in segments of {want.segment:,}"
        else:
            shape = "too few trays are wholly free"
        return self._refusal(
            Cause.TOPOLOGY,
            f"fragmentation. It needs {counted(self.waiter.kind.demand.chips, 'chip')} and "
            f"{self._where} has {self._free_count:,} free, but {shape}.",
            self._smaller_segment(),
            "gather them with `myriad defrag`",
        )

    def _reserved(self, reservation: Reservation) -> Refusal:
        what = "the free chips are" if reservation.chips & self.free else "its tenant's room is"
        message = f"{what} kept for {reservation.waiter.job.id}, which is ahead of it."
        return self._refusal(Cause.RESERVATION, message, self._shorter(reservation.start_s))

    def _meets_hold(self) -> Refusal | None:
        if self._fits(self.free & ~self.claims.barred(self.waiter, by_right=True)):
            return None
        met = (hold for hold, _ in self.claims.holds_met(self.waiter))
        if (hold := min(met, key=lambda hold: hold.start_s, default=None)) is None:
            return None
        message = f"it would still be running when {hold.id} ({hold.spec.mode}) takes the chips."
        return self._refusal(Cause.MAINTENANCE, message, self._shorter(hold.start_s))

    def _holds_out(self) -> Refusal | None:
        compact = self.option.compact
        if not self.board.patience or not compact or self.board.placer.fits(compact, self._usable):
            return None
        pods = counted(compact.wants[0][1].most_pods or 1, "pod")
        return self._refusal(
            Cause.TOPOLOGY,
            f"the free chips are scattered, and it is waiting for {pods} that can hold it, "
            "where thin uplinks will not slow it or its neighbours.",
            "set the cluster's policy.patience to 0",
        )

    def _refusal(self, cause: Cause, message: str, *mends: str) -> Refusal:
        offered = [mend for mend in (*mends, self._fewer_chips()) if mend]
        return Refusal(
            cause=cause,
            message=message,
            needed=self.waiter.kind.demand.chips,
            available=self._free_count,
            suggestion=f"To start it now, {', or '.join(offered)}." if offered else "",
        )

    def _fewer_chips(self) -> str:
        if len(self.option.wants) > 1 or self.option.gangs > 1:
            return ""
        ((name, want),), inventory = self.option.wants, self.board.state.inventory
        most = largest_fit(inventory.pools[name], inventory.within(name, self._usable), want)
        if_it_fits = " if the model fits on so few" if self.option.candidates else ""
        return f"ask for {counted(most, 'chip')}{if_it_fits}" if most else ""

    def _smaller_segment(self) -> str:
        _, want = self.option.wants[0]
        smaller = (size for size in range(want.segment // 2, 0, -1) if want.chips % size == 0)
        size = next((s for s in smaller if self._fits(self._usable, Want(want.chips, s))), None)
        return f"use a segment of {size}" if size else ""

    def _shorter(self, by_s: float) -> str:
        window_s = (by_s - self.claims.now_s) // 60 * 60
        return (
            f"give it a time limit of at most {format_duration(window_s)}" if window_s > 0 else ""
        )

    def _fits(self, chips: ChipSet, first_want: Want | None = None) -> bool:
        option = self.option
        if first_want:
            option = replace(option, wants=((option.pools[0], first_want), *option.wants[1:]))
        return self.board.placer.fits(option, chips)

    @cached_property
    def _usable(self) -> ChipSet:
        return self.free & ~self.claims.barred(self.waiter)

    @property
    def _free_count(self) -> int:
        return (self.free & self.board.placer.reach(self.option)).bit_count()

    @property
    def _where(self) -> str:
        return "pool " + " and ".join(self.option.pools)
