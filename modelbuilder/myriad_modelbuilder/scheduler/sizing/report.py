"""What speaks against each of a job's sizes, for `myriad job` and `myriad why`."""

from collections import defaultdict
from dataclasses import replace

from myriad.resources import SizeChoice, Sizing, Verdict
from myriad.units import counted, format_duration
from myriad_kernel.core.accounts import Amounts
from myriad_kernel.core.decisions import Grow, NotReady, Start
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import amounts_in
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.sizing.objective import CHIP_PRICE, deadline_gain, net_gain
from myriad_modelbuilder.scheduler.sizing.outlook import Outlook, amounts_of, step_s_of

_OBSTACLES: dict[Verdict, str] = {
    "capacity": "too few chips are free",
    "limit": "its tenant may not take so many",
    "shared": "the chips are reserved, or other jobs gain more from them",
    "restart": "the gain does not pay for a restart now",
    "fixed": "it keeps its size while it runs",
}


def explained(cache: SchedulerCache, start: Start | Grow, now_s: float) -> Start | Grow:
    if not (isinstance(start, Start) and start.job.spec.has_range):
        return start
    return replace(start, sizing=sizing_of(cache, start.job, now_s, amounts_in(start.gangs)))


def sizing_of(
    cache: SchedulerCache, job: JobRecord, now_s: float, starts_at: Amounts = ()
) -> Sizing | None:
    """As things stand, for a job that waits, runs, or is about to start at that size."""
    if not job.spec.has_range or not (job.is_waiting or job.working_leases):
        return None
    try:
        outlook = Outlook(
            cache.state, job, cache.sizing.running.get(job.number) or cache.profile_of(job), now_s
        )
    except NotReady:
        return None
    if not (sizes := outlook.profile.demand.sizes):
        return None
    held = starts_at or outlook.held
    if job.request:
        held = ((job.request.pool, job.request.chips),)
    chosen = next((size for size in sizes if amounts_of(size) == held), None)
    choices = []
    for size in sizes:
        left_s, is_predicted = outlook.left_s(size), bool(size.options[0].candidates)
        choice = SizeChoice(
            pools=size.options[0].pools,
            chips=size.chips,
            shares=tuple(chips for _, chips in amounts_of(size)),
            step_s=size.options[0].ideal_step_s,
            left_s=left_s if is_predicted else None,
            meets_deadline=outlook.meets_deadline(left_s),
            verdict="chosen" if size is chosen else _verdict(cache, outlook, size, chosen),
        )
        choices.append(choice)
    summary = _summary(outlook, choices)
    return Sizing(summary=summary, choices=tuple(choices), deadline_s=outlook.deadline_s)


def _verdict(
    cache: SchedulerCache, outlook: Outlook, size: Demand, chosen: Demand | None
) -> Verdict:
    state, job, option = cache.state, outlook.job, size.options[0]
    if chosen:
        worthwhile_s = step_s_of(chosen) * min(chosen.chips / size.chips, 1.0) ** CHIP_PRICE
        if step_s_of(size) >= worthwhile_s:
            return "slower"
    if outlook.is_running and (state.spec.policy.sizing == "greedy" or not job.may_change_size):
        return "fixed"
    held = ((job.request.pool, job.request.chips),) if job.request else outlook.held
    account = state.account_of(job).after(held, job.spec.preemptible, -1)
    if size not in outlook.sizes or not account.allows(option.amounts, job.spec.preemptible):
        return "limit"
    own = nomination.chips if (nomination := cache.nominations.get(job.number)) else 0
    own |= state.granted_chips(job.request) if job.request else state.chips_of.get(job.number, 0)
    if not cache.placer.fits(option, (state.free(outlook.now_s, job.tenant) | own) & ~state.spares):
        return "capacity"
    if outlook.is_running:
        pays = net_gain(outlook, size) + deadline_gain(outlook, size) > 0
        return "shared" if pays and outlook.may_take(size) else "restart"
    return "shared"


def _summary(outlook: Outlook, choices: list[SizeChoice]) -> str:
    spec = outlook.job.spec
    allowed = f"{spec.chips:,} to {counted(spec.most_chips, 'chip')}"
    chosen = next((it for it in choices if it.verdict == "chosen"), None)
    if chosen is None:
        fewest = min(choices, key=lambda it: it.chips)
        return f"It may take {allowed}, and needs at least {_named(fewest)}."
    fastest: dict[Verdict, list[SizeChoice]] = defaultdict(list)
    for choice in sorted(choices, key=lambda it: it.step_s):
        fastest[choice.verdict].append(choice)
    sentences = [
        f"It would be {chosen.step_s / its[0].step_s:.2f} times as fast on {_named(its[0])}, "
        f"but {_OBSTACLES[verdict]}."
        for verdict, its in fastest.items()
        if verdict in _OBSTACLES and its[0].step_s
    ]
    if fastest.keys() <= {"chosen", "slower"}:
        sentences.append("No other size is enough faster for its chips.")
    if outlook.deadline_s is not None and chosen.left_s is not None:
        early_s = outlook.deadline_s - outlook.now_s - chosen.left_s
        margin = format_duration(abs(early_s) / outlook.state.speed_for(outlook.job))
        sentences.append(
            f"It should end {margin} {'before' if early_s >= 0 else 'after'} its deadline."
        )
    return " ".join([f"Of {allowed}, it takes {_named(chosen)}.", *sentences])


def _named(choice: SizeChoice) -> str:
    return " + ".join(
        f"{n:,} of {pool}" for n, pool in zip(choice.shares, choice.pools, strict=True)
    )
