"""Commands about the cluster as a whole."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.units import counted, format_bytes, format_duration, name_ranges
from myriad_ops.cli.admin.machines import discover
from myriad_ops.cli.admin.usage import print_budgets
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, read_cluster
from myriad_ops.cli.output import JsonFlag, console, note, print_fields, print_json, print_table

if TYPE_CHECKING:
    from myriad.cluster import ClusterChange, NodeStatus, TenantStatus
    from myriad.specs.cluster import ClusterSpec


def status(as_json: JsonFlag = False) -> None:
    """Show the server, pools, tenants and nodes. Exits with 1 while no server is ready."""
    with myriad.Client(timeout_s=10, retry_s=0) as client:
        cluster = client.cluster()
    if as_json:
        print_json(cluster)
        return
    drivers = {pool.driver == "simulated" for pool in cluster.pools}
    basis = "real and simulated" if len(drivers) > 1 else "simulated" if all(drivers) else "real"
    print_fields(
        [
            ("server", f"{cluster.address} (gRPC), {cluster.http_url}"),
            ("chips", f"{cluster.chips_free:,} free of {cluster.chips:,}, {basis}"),
            ("jobs", f"{cluster.jobs_running:,} running, {cluster.jobs_waiting:,} waiting"),
            (
                "cluster time",
                f"{format_duration(cluster.time_s)}, at {cluster.speed:,.8g}× real time",
            ),
        ]
    )
    console().print()
    shared = any(pool.driver == "slurm" for pool in cluster.pools)
    others = [">others' jobs"] * shared
    reserved = any(pool.chips_reserved for pool in cluster.pools)
    print_table(
        [
            "pool",
            "system",
            ">chips",
            ">free",
            ">leased",
            *others,
            *[">reserved"] * reserved,
            ">out of service",
            ">free domains",
        ],
        (
            [
                *(p.name, p.system, p.chips, p.chips_free, p.chips_leased),
                *[p.chips_occupied] * shared,
                *[p.chips_reserved] * reserved,
                p.chips_out_of_service,
                f"{p.domains_free} of {p.domains}",
            ]
            for p in cluster.pools
        ),
    )
    if cluster.spec.tenants:
        console().print()
        print_table(
            ["tenant", ">quota", ">limit", ">leased", ">borrowed", ">jobs waiting"],
            (
                [name, t.quota, t.limit, t.chips_leased, t.chips_borrowed, t.jobs_waiting]
                for name, t in _as_tree(cluster.tenants)
            ),
        )
    print_budgets(cluster.tenants)
    _print_nodes(cluster.nodes)


def _as_tree(
    tenants: "Sequence[TenantStatus]", parent: str = "", indent: str = ""
) -> Iterator[tuple[str, "TenantStatus"]]:
    """Each under its parent. One whose parent the caller may not see stands at the top."""
    seen = {tenant.name for tenant in tenants}
    for tenant in (it for it in tenants if (it.parent if it.parent in seen else "") == parent):
        yield indent + tenant.name, tenant
        yield from _as_tree(tenants, tenant.name, indent + "  ")


def _print_nodes(nodes: "Sequence[NodeStatus]") -> None:
    if machines := [node for node in nodes if node.pool]:
        console().print()
        print_table(
            ["node", "pool", "state", "address", ">free chips", ">cores", ">memory"],
            (
                [
                    *(n.name, n.pool, n.state, n.address or None, f"{n.chips_free} of {n.chips}"),
                    *(f"{n.cpus:g}", format_bytes(n.memory_bytes)),
                ]
                for n in machines
            ),
        )
    if hosts := [node for node in nodes if not node.pool]:
        console().print("\nMachines that run commands, fine-tunes and models for simulated pools:")
        print_table(
            ["node", "address", ">free cores", ">free memory", ">free GPUs"],
            (
                [
                    *(n.name, n.address, f"{n.cpus_free:g} of {n.cpus:g}"),
                    f"{format_bytes(n.memory_free_bytes)} of {format_bytes(n.memory_bytes)}",
                    f"{n.gpus_free:g} of {n.gpus:g}" if n.gpus else None,
                ]
                for n in hosts
            ),
        )


def show(as_json: JsonFlag = False) -> None:
    """Print the stored cluster as a file that `cluster apply` takes."""
    import yaml

    with myriad.Client() as client:
        spec = client.cluster().spec.model_dump(mode="json", exclude_defaults=True)
    if as_json:
        print_json(spec)
    else:
        yaml.safe_dump(spec, sys.stdout, sort_keys=False, allow_unicode=True)


def apply(
    file: Annotated[Path, typer.Argument(metavar="CLUSTER.yaml")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the changes.")] = False,
    yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help="Even if it deletes history or leaves a quota unmet."),
    ] = False,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Change pools, tenants and policy while jobs run."""
    spec = read_cluster(file)
    with myriad.Client() as client:
        change = _apply(client, spec, dry_run, yes)
    if as_json:
        print_json(change)
        return
    console().print("\n".join(change.changes) or "Nothing differs.")
    if change.changes:
        note("Applied." if change.applied else "Nothing was changed.")


def _apply(
    client: "myriad.Client", spec: "ClusterSpec", dry_run: bool, yes: bool
) -> "ClusterChange":
    if dry_run or yes or not sys.stdin.isatty():
        return _warned(client.apply_cluster(spec, validate_only=dry_run, confirm=yes))
    cluster, kept = client.cluster(), {tenant.name for tenant in spec.all_tenants}
    warnings = _warned(client.apply_cluster(spec, validate_only=True)).warnings
    if gone := [tenant.name for tenant in cluster.tenants if tenant.name not in kept]:
        note(f"warning: This removes {', '.join(gone)}, whose tokens are revoked for good.")
    if warnings or gone:
        typer.confirm("Apply it anyway?", abort=True, err=True)
    return _warned(client.apply_cluster(spec, etag=cluster.etag, confirm=bool(warnings)), warnings)


def _warned(change: "ClusterChange", shown: Collection[str] = ()) -> "ClusterChange":
    for warning in (each for each in change.warnings if each not in shown):
        note(f"warning: {warning}")
    return change


def defrag(
    job_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A waiting job to make room for.")
    ] = None,
    make_moves: Annotated[bool, typer.Option("--apply", help="Make the moves.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the cheapest moves that gather scattered free chips."""
    with myriad.Client() as client:
        plan = client.defragment(job_id, apply=make_moves)
    if as_json:
        print_json(plan)
        return
    console().print(plan.summary)
    if plan.moves:
        print_table(
            ["job", ">chips", "from", "to", ">lost chip-hours"],
            (
                [
                    *(move.job_id, move.chips),
                    *(name_ranges(move.from_trays), name_ranges(move.to_trays)),
                    f"{move.lost_chip_s / 3600:,.2f}",
                ]
                for move in plan.moves
            ),
        )
        moves = counted(len(plan.moves), "move")
        note(f"Made {moves}." if plan.applied else "Nothing was moved. Add --apply to make them.")


def allow_commands(
    tenant: Annotated[str, typer.Argument()],
    revoke: Annotated[bool, typer.Option("--revoke", help="Running commands go on.")] = False,
    no_sandbox: Annotated[
        bool, typer.Option("--no-sandbox", help="They can then read the admin's token.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a tenant run its own programs, in a sandbox."""
    with _changing(as_json) as (spec, changes):
        allowed = changes["allow_commands"] = _listing(spec.allow_commands, tenant, not revoke)
        trusted = _listing(spec.allow_unsandboxed, tenant, no_sandbox and not revoke)
        if trusted != list(spec.allow_unsandboxed):
            changes["allow_unsandboxed"] = trusted
    if not as_json:
        rows = {"may run commands": allowed, "with no sandbox": trusted}
        print_fields([(label, ", ".join(names) or "none") for label, names in rows.items()])


def allow_mount(
    path: Annotated[str, typer.Argument(help="A folder on the nodes.")],
    tenants: Annotated[
        list[str] | None, typer.Option("--tenant", help="All of them by default.")
    ] = None,
    writable: Annotated[bool, typer.Option("--writable")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Running commands go on.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let commands and apps' tools mount a folder, or anything in it."""
    from myriad.specs.mounts import AllowedMountSpec
    from myriad.validation import validate

    given = validate(AllowedMountSpec, {"path": path, "writable": writable, "tenants": tenants})
    with _changing(as_json) as (spec, changes):
        mounts = []
        for mount in spec.allow_mounts:
            others = tuple(name for name in mount.tenants if name not in given.tenants)
            if mount.path != given.path or (given.tenants and not mount.tenants):
                mounts.append(mount)
            elif others and (given.tenants or not revoke):
                mounts.append(mount.model_copy(update={"tenants": others}))
        mounts += [] if revoke else [given]
        changes["allow_mounts"] = [mount.model_dump(mode="json") for mount in mounts]
    if not as_json:
        rights = {False: "read", True: "read and write"}
        rows = [(m.path, f"{rights[m.writable]}: {', '.join(m.tenants) or 'all'}") for m in mounts]
        print_fields(rows or [("may be mounted", "nothing")])


def allow_host(
    host: Annotated[str, typer.Argument(help="HOST, HOST:PORT or *.DOMAIN.")],
    revoke: Annotated[bool, typer.Option("--revoke")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let every tenant's webhooks, HTTP tools and remote MCP servers call a host."""
    with _changing(as_json) as (spec, changes):
        hosts = changes["allow_hosts"] = _listing(spec.allow_hosts, host.lower(), not revoke)
    if not as_json:
        print_fields([("apps may call", ", ".join(hosts) or "none")])


def _listing(entries: Sequence[str], entry: str, is_listed: bool) -> list[str]:
    return [each for each in entries if each != entry] + [entry] * is_listed


@contextmanager
def _changing(as_json: bool) -> Iterator[tuple["ClusterSpec", dict[str, object]]]:
    """Applies the fields that are put in the dictionary."""
    changes: dict[str, object] = {}
    with myriad.Client() as client:
        cluster = client.cluster()
        yield cluster.spec, changes
        client.apply_cluster(cluster.spec.model_dump() | changes, etag=cluster.etag)
    if as_json:
        print_json(changes)
    else:
        fields = " and ".join(f"`{field}`" for field in changes)
        note(f"If you keep a cluster file, change its {fields} too, or `apply` will undo this.")


def remove_node(
    node: Annotated[str, typer.Argument(help="Such as gpu07.")], as_json: JsonFlag = False
) -> None:
    """Take a machine that has left for good out of its pool."""
    with myriad.Client() as client:
        client.hardware.remove_node(node)
    if as_json:
        print_json({"removed": node})
    else:
        console().print(f"Removed {node}. It comes back if it joins again.")


cluster_commands = group(
    "Show or change pools, tenants and policy.",
    show=show,
    apply=apply,
    discover=discover,
    allow_commands=allow_commands,
    allow_mount=allow_mount,
    allow_host=allow_host,
    remove_node=remove_node,
)
