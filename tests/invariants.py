"""What must hold after every event. It counts chip by chip, and trusts none of the indexes."""

import math
from collections import Counter
from weakref import WeakKeyDictionary

from myriad import JobState
from myriad_hwsim.faults.timings import requeue_s

# For each replay and job with a range: a time, its progress, top rate, step factor and pace.
_last_seen = WeakKeyDictionary()


def check_invariants(replay, _writes=None):
    state = replay.state
    holder, used, firm = {}, Counter(), Counter()
    for job in state.jobs.values():
        if job.state is JobState.RUNNING:
            fewest = 1 if job.spec.kind == "serve" else job.spec.gangs
            assert fewest <= len(job.open_leases) <= job.spec.gangs, f"part of {job.id} runs"
        if job.spec.has_range and job.attempt:
            _check_sizes(replay, job)
        for lease in job.open_leases:
            _check_gang(state, job, lease.shares)
            for share in lease.shares:
                for chip in chips_in(share):
                    other = holder.setdefault((share.pool, chip), lease)
                    assert other is lease, f"{share.pool} chip {chip} is leased twice"
                used[job.tenant, share.pool] += share.count
                firm[job.tenant, share.pool] += share.count * (not job.spec.preemptible)
    assert state.leased.bit_count() == len(holder)
    for tenant in state.spec.all_tenants:
        _check_tenant(state, tenant, used, firm)
    _check_tree(state)
    running = sum(
        chips for number, chips in state.chips_of.items() if state.jobs[number].state == "running"
    )
    for job in state.holders(running & state.health.down):
        working = state.chips_of[job.number] & ~state.gang_chips(job.attempt.idle)
        assert not working & state.health.down, f"{job.id} runs on a tray that is known to be down"
    for hold in state.holds.values():
        if hold.spec.mode == "maintenance" and hold.start_s <= replay.now_s < hold.end_s:
            assert not running & state.hold_chips[hold.number], f"a job runs during {hold.id}"
        if hold.booking and hold.start_s <= replay.now_s < hold.end_s:
            _check_reservation(state, hold)


def _check_reservation(state, hold):
    """No stranger starts on its chips, and none stays there that could be stopped."""
    parents, chips = (
        {it.name: it.parent for it in state.spec.tenants},
        state.hold_chips[hold.number],
    )
    assert chips.bit_count() == hold.booking.chips
    others = (state.hold_chips[it.number] for it in state.holds_during(hold) if it.booking)
    assert not any(chips & its for its in others), f"{hold.id} shares its chips"
    for job in state.holders(chips):
        name = job.tenant
        while name and name != hold.booking.tenant:
            name = parents.get(name)
        if not name and (leases := state.leases_on(job, chips)):
            assert not (job.spec.preemptible and job.may_rerun), f"{job.id} runs on {hold.id}"
            assert all(it.start_s < hold.start_s for it in leases), f"{job.id} took {hold.id}"


def check_host(state):
    """No node or GPU is overfull, and jobs that are not preemptible borrow nothing."""
    taken, firm, nodes = Counter(), Counter(), state.host.capacity.nodes
    for job in (job for job in state.jobs.values() if hasattr(job.spec, "cpus")):
        gpus = job.spec.gpus or 0
        needs = {"millicores": round(job.spec.cpus * 1000), "memory_bytes": job.spec.memory}
        for _, devices in (slot for lease in job.working_leases for slot in lease.slots):
            assert len(set(devices)) == math.ceil(gpus), f"{job.id} has the wrong GPUs"
            for name, amount in (needs | {"milligpus": round(gpus * 1000)}).items():
                firm[job.tenant, name] += amount * (not job.spec.preemptible)
        for node, devices in (slot for lease in job.open_leases for slot in lease.slots):
            taken.update({(node, name): amount for name, amount in needs.items()})
            taken.update({(node, device): round(min(gpus, 1) * 1000) for device in devices})
    for name, node in nodes.items():
        free = state.host_free.nodes[name].millicores
        assert free == node.millicores - taken[name, "millicores"], f"node {name} leaked cores"
    for (node, what), amount in taken.items():
        if node in nodes:
            most = 1000 if isinstance(what, int) else getattr(nodes[node], what)
            assert amount <= most, f"node {node} is past its {what}"
    quotas = {tenant.name: tenant.total_quota for tenant in state.spec.all_tenants}
    for child in (tenant for tenant in state.spec.tenants if tenant.parent):
        quotas[child.parent] -= child.total_quota
    for (tenant, name), amount in firm.items():
        whole = sum(getattr(node, name) for node in nodes.values())
        assert amount * sum(quotas.values()) <= whole * quotas[tenant], f"{tenant} borrows {name}"


def chips_in(share):
    return [chip for start, stop in share.runs for chip in range(start, stop)]


def _check_sizes(replay, job):
    """The batch is the same at every size, resizes are rare, and no progress comes from nowhere."""
    attempt, now_s = job.attempt, replay.now_s
    plan, layout = attempt.plan, attempt.plan.layout
    assert plan.chips == sum(share.count for share in attempt.leases[0].shares)
    if len(plan.shares) == 1 and job.spec.most_chips < 1024:  # Or replicas may share it unevenly.
        assert job.spec.global_batch % (layout.dp * layout.micro_batch) == 0, f"{job.id}'s batch"
    tokens = job.spec.global_batch * job.spec.seq_len
    assert math.isclose(plan.tokens_per_s * plan.step_s, tokens), f"{job.id}'s batch"
    assert job.resizes <= 3 + (now_s - job.start_s) / (10 * requeue_s(1)), f"{job.id} thrashes"

    last, progress = _last_seen.setdefault(replay, {}), job.progress_at(now_s)
    then_s, before, rate, factor, pace = last.get(job.number, (now_s, 0.0, 0.0, 1.0, None))
    if pace and attempt.pace != pace and attempt.pace.since_s < then_s:
        # Trays may tell of a speed late, which corrects what was believed since then.
        then_s, before = attempt.pace.since_s, pace.progress_at(attempt.pace.since_s)
    if factor == attempt.step_factor or attempt.start_s == now_s:  # Or it has just been timed.
        assert progress <= before + rate * (now_s - then_s) + 1e-9, f"{job.id} invents progress"
    whole_s = job.spec.total_steps * plan.step_s * attempt.step_factor
    rate = (job.state is JobState.RUNNING) / whole_s
    last[job.number] = (now_s, progress, rate, attempt.step_factor, attempt.pace)


def _check_gang(state, job, shares):
    chips = sum(share.count for share in shares)
    assert job.spec.chips <= chips <= job.spec.most_chips, f"{job.id} runs on {chips} chips"
    for share in shares:
        system = state.inventory.pools[share.pool].system
        on_tray = Counter(chip // system.chips_per_tray for chip in chips_in(share))
        partial = [count for count in on_tray.values() if count < system.chips_per_tray]
        assert len(partial) <= 1, f"{job.id} has several partial trays"
        in_domain = Counter(chip // system.chips_per_domain for chip in chips_in(share))
        segment = job.spec.segment or 1
        assert all(count % segment == 0 for count in in_domain.values()), f"{job.id}'s segment"


def _check_tree(state):
    """A tenant's limits hold for all below it, and what cannot be preempted fits its own part."""
    tenants = {tenant.name: tenant for tenant in state.spec.tenants}
    if not any(it.parent or it.limit_per_user or it.max_time_limit for it in tenants.values()):
        return
    held, by_user, firm = Counter(), Counter(), Counter()
    for job in (job for job in state.jobs.values() if job.open_leases):
        chips = sum(share.count for lease in job.open_leases for share in lease.shares)
        firm[name := job.tenant] += chips * (not job.spec.preemptible)
        while tenant := tenants.get(name):
            held[name] += chips
            by_user[name, job.owner] += chips
            assert held[name] <= (tenant.limit or math.inf), f"{name}'s tree is past its limit"
            assert by_user[name, job.owner] <= (tenant.limit_per_user or math.inf), job.owner
            if tenant.max_time_limit:
                limit_s = job.attempt.time_limit_s - job.attempt.time_added_s
                assert limit_s <= tenant.max_time_limit + 1e-6, f"{job.id} may run too long"
            name = tenant.parent
    for name, tenant in tenants.items():
        given = sum(child.total_quota for child in tenants.values() if child.parent == name)
        assert firm[name] <= tenant.total_quota - given, f"{name} keeps its children's chips"
        whole = state.accounts[name].whole
        assert whole.leased.total() == held[name], f"{name}'s tree leaked"
        assert +whole.by_user == {u: n for (t, u), n in by_user.items() if t == name}


def _check_tenant(state, tenant, used, firm):
    pools = state.inventory.pools
    total = sum(used[tenant.name, pool] for pool in pools)
    assert state.accounts[tenant.name].leased.total() == total, f"{tenant.name}'s quota leaked"
    assert tenant.limit is None or total <= tenant.limit, f"{tenant.name} is past its limit"
    assert sum(firm[tenant.name, pool] for pool in pools) <= tenant.total_quota
    for pool in pools:
        assert used[tenant.name, pool] <= tenant.pool_limit.get(pool, total)
        assert not tenant.pool_quota or firm[tenant.name, pool] <= tenant.pool_quota.get(pool, 0)
