"""Monthly budgets, measured by the bills. A scheduling cycle only looks up the result.

A spent budget stops nothing that has started, so no work is lost. Tokens do not count: their
prices are what users write in routes, and a model that is served here is billed for its chips.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import structlog
from sqlalchemy import Engine

from myriad.cluster import BudgetStatus
from myriad.dates import format_date, format_month, month_of
from myriad.errors import InvalidInput
from myriad.resources import Cause, Refusal
from myriad.specs.budgets import BudgetSpec
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.controller import Controller
from myriad_kernel.core.clock import Span
from myriad_kernel.core.host import BudgetNotice
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.store.billing import Scope, bills
from myriad_kernel.store.parents import trees

log = structlog.get_logger()

# A month's leases are summed this often. In between, only those that ran since then are.
_RECOUNT_WALL_S = 300.0
# A lease's end may be reported late, so the latest usage is not yet final.
_UNSETTLED_WALL_S = 60.0
_FIGURES = ("chip_hours", "cost", "unpriced_chip_hours")

# By tenant and figure.
_Spent = Counter[tuple[str, str]]


class Budgets:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        # Of the tenants that have a budget.
        self.statuses: dict[str, BudgetStatus] = {}
        self._checking = asyncio.Lock()
        self._settled: tuple[Scope, _Spent] | None = None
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
            scope = Scope(timeline, now_s, dates=month)
            spent = await self._spent(spec, scope) if budgets else Counter()
            before, self.statuses = (
                self.statuses,
                {name: _status(name, it, spent, month, spec) for name, it in budgets.items()},
            )
            for name, status in self.statuses.items():
                if status.state != (before[name].state if name in before else "ok"):
                    log.warning(f"budget_{status.state}", tenant=name, used=round(status.used, 4))
            await controller.writable()
            # The jobs that run at a restart have been told before.
            controller.note_budgets(_notices(spec, self.statuses), tell_jobs=self._has_checked)
            self._has_checked = True

    async def _spent(self, spec: ClusterSpec, scope: Scope) -> _Spent:
        engine, speed = self._controller.store.engine, self._controller.clock.speed
        until_s = scope.until_s - _UNSETTLED_WALL_S * speed
        if (
            self._settled is None
            or self._settled[0].dates != scope.dates
            or until_s > self._settled[0].until_s + _RECOUNT_WALL_S * speed
        ):
            earlier = replace(scope, until_s=until_s)
            self._settled = earlier, await asyncio.to_thread(_spent_by_tree, engine, spec, earlier)
        earlier, spent = self._settled
        latest = replace(scope, since_s=earlier.until_s)
        return spent + await asyncio.to_thread(_spent_by_tree, engine, spec, latest)


def check_prices(spec: ClusterSpec) -> None:
    """Hours without a price would never use up a budget of money."""
    budgets = ((it.name, it.monthly_budget) for it in spec.tenants if it.monthly_budget)
    by_cost = {name for name, budget in budgets if budget.cost and budget.chip_hours is None}
    pools = build_pools(spec) if by_cost else {}
    for pool in (name for name, it in pools.items() if it.price is None):
        for tenant in spec.tenants:
            if tenant.name in by_cost and tenant.pool_limit.get(pool) != 0:
                raise InvalidInput(
                    f"The monthly_budget of {tenant.name} is a cost, but pool {pool} has no price, "
                    "so its hours would not count. Give the pool a price_per_chip_hour, which may "
                    "be 0, or give the budget chip_hours.",
                    "INVALID_SPEC",
                )


def _spent_by_tree(engine: Engine, spec: ClusterSpec, scope: Scope) -> _Spent:
    """Each hour counts for the parents that its tenant had then, as on their bills."""
    spent: _Spent = Counter()
    for tree in trees(engine, spec):
        for row in bills(engine, replace(scope, members={(tree.span,): None})):
            for tenant, figure in product(tree.lineage(row.tenant), _FIGURES):
                spent[tenant, figure] += getattr(row, figure) or 0
        if not scope.spans or tree.span[0] <= scope.spans[0][0]:
            break
    return spent


def _status(
    tenant: str, budget: BudgetSpec, by_all: _Spent, month: Span, spec: ClusterSpec
) -> BudgetStatus:
    spent = {figure: by_all[tenant, figure] for figure in _FIGURES}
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
    limits = ((budget.chip_hours, chip_hours, "{} chip-hours"), (budget.cost, cost, "${} in chips"))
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
