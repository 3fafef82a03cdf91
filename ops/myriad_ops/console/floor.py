"""The map's data: which chips are leased to whom, and which are out of service.

Sets of chips travel as the edges of their runs, `[start, stop, start, stop, ...]`, in each pool's
own numbering. A job on 10,000 neighbouring chips is then a few numbers.
"""

import asyncio
import heapq
from typing import Any

import numpy as np

from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.controller import Controller
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.hardware.stacks import STACKS, Stack

# The others are known by their ids until one is opened.
_MOST_JOBS_NAMED = 300
_LEASES_IN_A_SLICE = 500


async def floor_plan(controller: Controller, caller: Caller) -> dict[str, Any]:
    """Other tenants' jobs are only part of `leased`, which hides even where one of them ends."""
    controller.settle()
    state, now_s = controller.state, controller.clock.now_s
    conditions = conditions_of(state, now_s, caller)
    pools = {name: _pool(state, name, conditions) for name in state.inventory.pools}
    tenants = {name: index for index, name in enumerate(filter(caller.may_see, state.accounts))}
    chips_of: dict[JobRecord, int] = {}
    holders = state.holder_of.copy()
    for count, (epoch, job) in enumerate(holders.items(), 1):
        if count % _LEASES_IN_A_SLICE == 0:
            await asyncio.sleep(0)
        # The lease may have ended meanwhile, and a change to the cluster replaces the state.
        if job.tenant not in tenants or epoch not in controller.state.holder_of:
            continue
        for share in job.lease(epoch).shares:
            for start, stop in share.runs:
                pools[share.pool]["jobs"] += (start, stop - start, job.number, tenants[job.tenant])
                chips_of[job] = chips_of.get(job, 0) + stop - start
    largest = heapq.nlargest(_MOST_JOBS_NAMED, chips_of, key=chips_of.__getitem__)
    return {
        "pools": list(pools.values()),
        "tenants": list(tenants),
        "names": {job.number: job.spec.name for job in largest if job.spec.name},
    }


def conditions_of(state: ClusterState, now_s: float, caller: Caller) -> dict[str, ChipSet]:
    """Only admins are told why chips are out of service."""
    holds = [hold for hold in state.holds.values() if hold.start_s <= now_s < hold.end_s]
    held = union(state.hold_chips[hold.number] for hold in holds if not hold.booking)
    known = {
        "leased": state.leased,
        "occupied": state.occupied,
        "spare": state.spares,
        "reserved": union(state.hold_chips[hold.number] for hold in holds if hold.booking),
        "out": state.health.unusable | held,
        "absent": union(state.inventory.chips_in.values()) & ~state.inventory.all,
    }
    if caller.role is not Role.ADMIN:
        return known
    health = state.health
    alarmed = union(
        state.inventory.across(it.pool, it.alarm.chips) for it in health.alarms.values()
    )
    return known | {
        "unknown": health.unknown,
        "down": health.down,
        "ailing": health.ailing,
        "unpowered": health.unpowered,
        "alarmed": alarmed,
    }


def _pool(state: ClusterState, name: str, conditions: dict[str, ChipSet]) -> dict[str, Any]:
    pool = state.inventory.pools[name]
    # Slurm's nodes are not read, and cores have no readings of their own.
    has_cards = name not in state.queueing_pools and STACKS.get(pool.system.stack, Stack()).gpus
    return {
        "name": name,
        "system": pool.system.title,
        "chips": pool.chips,
        "tray_chips": pool.system.chips_per_tray,
        "cabinet_chips": pool.system.chips_per_cabinet,
        # The name of each tray, in a real pool.
        "nodes": None if pool.nodes is None else [node.name for node in pool.nodes],
        "has_sensors": pool.nodes is None or has_cards,
        "full_tray_watts": pool.system.chips_per_tray * pool.system.watts_per_chip,
        "sets": {key: edges(state.inventory.within(name, it)) for key, it in conditions.items()},
        # Four numbers for each run: its first chip, its length, its job and its tenant.
        "jobs": [],
    }


def edges(chips: ChipSet) -> list[int]:
    changes = chips ^ chips << 1
    packed = np.frombuffer(changes.to_bytes(-(-changes.bit_length() // 8), "little"), np.uint8)
    found: list[int] = np.flatnonzero(np.unpackbits(packed, bitorder="little")).tolist()
    return found
