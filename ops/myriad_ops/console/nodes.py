"""The nodes of real pools, and what runs on each. Only admins are told why a chip is out."""

from collections import Counter, defaultdict
from typing import Annotated, Any

from pydantic import Field

from myriad.resources import Role
from myriad.specs.cluster import NodeSpec
from myriad.validation import Spec
from myriad_kernel.access import Caller
from myriad_kernel.controller import Controller
from myriad_kernel.core.chipset import ChipSet, lowest, union
from myriad_kernel.core.state import ClusterState
from myriad_ops.console.floor import conditions_of

_NODES_IN_A_PAGE = 50
_Text = Annotated[str, Field(max_length=256)]
# A pool's name and a node's.
_Key = tuple[str, str]


class NodesWanted(Spec):
    pool: _Text = ""
    # One node, which then comes with each of its chips and its holds.
    name: _Text = ""
    search: _Text = ""
    only_out_of_service: bool = False
    after: Annotated[int, Field(ge=0)] = 0


def node_rows(controller: Controller, wanted: NodesWanted, caller: Caller) -> dict[str, Any]:
    controller.settle()
    state, text = controller.state, wanted.search.strip().casefold()
    conditions = conditions_of(state, controller.clock.now_s, caller)
    chips_on, out = state.inventory.nodes, conditions["out"]
    specs = {
        (pool.name, node.name): node
        for pool in state.spec.pools
        if wanted.pool in ("", pool.name)
        for node in pool.nodes
        if wanted.name in ("", node.name) and text in node.name.casefold()
    }
    keys = [key for key in specs if not wanted.only_out_of_service or chips_on[key] & out]
    shown = keys[wanted.after : (end := wanted.after + _NODES_IN_A_PAGE)]
    seen, jobs = _jobs_on(state, shown, caller)
    # The first that applies to a chip counts.
    uses = {"job": seen, "other": state.leased, "out": out, "occupied": state.occupied}
    uses |= {"reserved": conditions["reserved"], "free": state.inventory.all}
    alarms = _alarms(state) if caller.role is Role.ADMIN else {}
    rows = []
    for key in shown:
        chips = _uses_of(chips_on[key], uses)
        row = _row(key[0], specs[key]) | {"uses": Counter(chips), "jobs": jobs[key]}
        row |= {"chips_out": (chips_on[key] & out).bit_count(), "alarms": alarms.get(key, [])}
        if wanted.name:
            row |= {"cards": chips, "holds": _holds_on(state, chips_on[key])}
        rows.append(row)
    empty = (pool for pool in state.spec.pools if not (pool.is_simulated or pool.nodes))
    return {
        "rows": rows,
        "total": len(keys),
        "skipped": wanted.after,
        "next": end if end < len(keys) else None,
        "hints": [
            f"Slurm has listed no node for {pool.name} yet."
            if pool.has_queue
            else f"A machine joins {pool.name} with `myriad join ADDRESS --pool {pool.name}`."
            for pool in empty
            if wanted.pool in ("", pool.name)
        ],
    }


def _row(pool: str, node: NodeSpec) -> dict[str, Any]:
    fields = node.model_dump(include={"name", "chips", "cpus", "switch"})
    return fields | {"pool": pool, "memory_bytes": node.memory}


def _jobs_on(
    state: ClusterState, keys: list[_Key], caller: Caller
) -> tuple[ChipSet, dict[_Key, list[dict[str, Any]]]]:
    """Those that the caller may see, and their chips. Several may share one chip."""
    chips = union(state.inventory.nodes[key] for key in keys)
    holders = [job for job in state.holders(chips) if caller.may_see(job.tenant)]
    found = defaultdict(list)
    for job in holders:
        about = {"id": job.id, "name": job.spec.name or job.id, "state": job.state}
        about |= {"tenant": job.tenant, "owner": job.owner}
        for lease in job.open_leases:
            for share in (share for share in lease.shares if share.nodes):
                for name, slots in zip(share.nodes, share.by_tray.values(), strict=True):
                    held: dict[str, Any] = {"slots": slots, "chip_part": lease.chip_part}
                    found[share.pool, name].append(about | held)
    return union(state.chips_of[job.number] for job in holders), found


def _uses_of(chips: ChipSet, uses: dict[str, ChipSet]) -> list[str]:
    own = {name: (its & chips) >> lowest(chips) for name, its in uses.items()}
    slots = range(chips.bit_count())
    return [next(name for name, its in own.items() if its >> slot & 1) for slot in slots]


def _alarms(state: ClusterState) -> dict[_Key, list[dict[str, str]]]:
    found = defaultdict(list)
    for raised in state.health.alarms.values():
        alarm = raised.alarm
        told = {"origin": alarm.origin, "severity": alarm.severity, "message": alarm.message}
        found[raised.pool, alarm.origin.partition("/")[0]].append(told)
    return found


def _holds_on(state: ClusterState, chips: ChipSet) -> list[dict[str, Any]]:
    return [
        hold.spec.model_dump(include={"mode", "note"})
        | {"id": hold.id, "start_unix_s": hold.start_unix_s, "end_unix_s": hold.end_unix_s}
        | {"chips": (state.hold_chips[number] & chips).bit_count()}
        for number, hold in state.holds.items()
        if not hold.booking and state.hold_chips[number] & chips
    ]
