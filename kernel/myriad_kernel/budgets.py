"""Monthly budgets, measured by the bills. A scheduling cycle only looks up the result."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import structlog

from myriad.cluster import BudgetStatus, Usage
from myriad.dates import format_date, format_month, month_of
from myriad.resources import Cause, Refusal
from myriad.specs.budgets import BudgetSpec
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.controller import Controller
from myriad_kernel.core.host import BudgetNotice
from myriad_kernel.store.billing import Scope, bills

log = structlog.get_logger()

# A month's leases are summed this often. In between, only those that ran since then are.
_RECOUNT_WALL_S = 300.0
# A lease's end may be reported late, so the latest usage is not yet final.
_UNSETTLED_WALL_S = 60.0


class Budgets:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        # Of the tenants that have a budget.
        self.statuses: dict[str, BudgetStatus] = {}
        self._checking = asyncio.Lock()
        self._settled: tuple[Scope, list[Usage]] | None = None
        self._has_checked = False

    async def check(self, *, recount: bool = False) -> None:
        """Measure, and tell the kernel whose jobs are to be warned or held back."""
        async with self._checking:
            controller, spec = self._controller, self._controller.state.spec
            budgets = {it.name: it.monthly_budget for it in spec.tenants if it.monthly_budget}
            now_s, timeline = controller.clock.now_s, controller.timeline
            month = month_of(timeline.unix_s(now_s), spec.zone)
            if recount or not budgets:
                self._settled = None
            rows = await self._usage(Scope(timeline, now_s, dates=month)) if budgets else []
            spent = _spent_by_tree(spec, rows)
            before, self.statuses = (
                self.statuses,
                {name: _status(it, spent[name], month, spec) for name, it in budgets.items()},
            )
            for name, status in self.statuses.items():
                if status.state != (before[name].state if name in before else "ok"):
                    log.warning(f"budget_{status.state}", tenant=name, used=round(status.used, 4))
            await controller.writable()
            # The jobs that run at a restart have been told before.
            controller.note_budgets(_notices(spec, self.statuses), tell_jobs=self._has_checked)
            self._has_checked = True

    async def _usage(self, scope: Scope) -> list[Usage]:
        engine, speed = self._controller.store.engine, self._controller.clock.speed
        until_s = scope.until_s - _UNSETTLED_WALL_S * speed
        if (
            self._settled is None
            or self._settled[0].dates != scope.dates
            or until_s > self._settled[0].until_s + _RECOUNT_WALL_S * speed
        ):
            earlier = replace(scope, until_s=until_s)
            self._settled = earlier, await asyncio.to_thread(bills, engine, earlier)
        earlier, rows = self._settled
        return rows + await asyncio.to_thread(
            bills, engine, replace(scope, since_s=earlier.until_s)
        )


def _spent_by_tree(spec: ClusterSpec, rows: Iterable[Usage]) -> Mapping[str, Mapping[str, float]]:
    spent: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    lineages = spec.lineages()
    for row in rows:
        for tenant in lineages.get(row.tenant, ()):
            for figure in ("chip_hours", "cost", "unpriced_chip_hours"):
                spent[tenant.name][figure] += getattr(row, figure) or 0.0
    return spent


def _status(
    budget: BudgetSpec, spent: Mapping[str, float], month: tuple[float, float], spec: ClusterSpec
) -> BudgetStatus:
    used = max(_shares(budget, spent["chip_hours"], spent["cost"]).values())
    return BudgetStatus(
        spec=budget,
        month=format_month(month[0], spec.zone),
        renews_unix_s=month[1],
        used=used,
        state="spent" if used >= 1 else "warning" if used >= budget.warn_at else "ok",
        **spent,
    )


def _shares(budget: BudgetSpec, chip_hours: float, cost: float) -> dict[str, float]:
    """How much of each of its limits is used, by that limit in words."""
    limits = ((budget.chip_hours, chip_hours, "{} chip-hours"), (budget.cost, cost, "${}"))
    return {
        words.format(f"{limit:,.2f}".removesuffix(".00")): spent / limit if limit else 1.0
        for limit, spent, words in limits
        if limit is not None
    }


def _notices(spec: ClusterSpec, statuses: Mapping[str, BudgetStatus]) -> dict[str, BudgetNotice]:
    """For each tenant, about the gravest of its own budget and its ancestors'."""
    own = {name: _notice(name, it, spec) for name, it in statuses.items() if it.state != "ok"}
    notices = {}
    for name, lineage in spec.lineages().items() if own else ():
        if found := [own[it.name] for it in lineage if it.name in own]:
            notices[name] = max(found, key=lambda notice: notice.refusal is not None)
    return notices


def _notice(tenant: str, status: BudgetStatus, spec: ClusterSpec) -> BudgetNotice:
    """Without the present figures, so that it changes only when the state does."""
    shares = _shares(status.spec, status.chip_hours, status.cost)
    budget = f"its budget of {max(shares, key=shares.__getitem__)} for {status.month}"
    renews = format_date(status.renews_unix_s, spec.zone)
    if status.state == "warning":
        return BudgetNotice(
            f"Tenant {tenant} has used over {status.spec.warn_at:.0%} of {budget}. Once all is "
            f"used, new jobs wait until {renews}."
        )
    refusal = Refusal(
        cause=Cause.BUDGET,
        message=f"tenant {tenant} has used all of {budget}, which renews at {renews}.",
        suggestion="Wait until then, or have an admin raise its `monthly_budget`.",
    )
    return BudgetNotice(
        f"Tenant {tenant} has used all of {budget}. Jobs that have started go on, and new ones "
        f"wait until {renews}.",
        refusal,
    )
