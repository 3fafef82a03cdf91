"""Commands about the cluster as a whole."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import suggest
from myriad.units import counted, format_bytes, format_duration, name_ranges
from myriad_ops.cli.admin.machines import discover
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, duration_option, read_cluster
from myriad_ops.cli.output import JsonFlag, console, note, print_fields, print_json, print_table
from myriad_ops.cli.planning.report_files import CsvOption, write_sheet

if TYPE_CHECKING:
    from myriad.cluster import ClusterChange, NodeStatus, Usage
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
    print_table(
        ["pool", "system", ">chips", ">free", ">leased", ">out of service", ">free domains"],
        (
            [
                *(p.name, p.system, p.chips, p.chips_free, p.chips_leased, p.chips_out_of_service),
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
                [t.name, t.quota, t.limit, t.chips_leased, t.chips_borrowed, t.jobs_waiting]
                for t in cluster.tenants
            ),
        )
    _print_nodes(cluster.nodes)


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
    etag = client.cluster().etag
    if warnings := _warned(client.apply_cluster(spec, validate_only=True)).warnings:
        typer.confirm("Apply it anyway?", abort=True, err=True)
    return _warned(client.apply_cluster(spec, etag=etag, confirm=bool(warnings)), warnings)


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


def usage(
    last: Annotated[str | None, typer.Option(help="A span of cluster time, such as 7d.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's.")] = None,
    csv: CsvOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show chip-hours and their cost by tenant and pool."""
    with myriad.Client() as client:
        since_s = client.cluster().time_s - duration_option("--last", last) if last else 0.0
        every = client.usage(since_s=since_s)
        rows = [row for row in every if tenant in (None, row.tenant)]
        if tenant:
            _note_other_names(client, tenant, {row.tenant for row in every})
    if csv:
        write_sheet(csv, (list(myriad.Usage.model_fields), [[*dict(row).values()] for row in rows]))
    if as_json:
        print_json(rows)
    else:
        print_table(
            ["tenant", "pool", ">jobs", ">chip-hours", ">cost"],
            (
                [
                    *(row.tenant, row.pool, row.jobs, f"{row.chip_hours:,.2f}"),
                    _cost(row),
                ]
                for row in rows
            ),
        )


def _note_other_names(client: "myriad.Client", tenant: str, billed: set[str]) -> None:
    """Or a misspelt or removed tenant would seem to owe nothing."""
    known = billed | {each.name for each in client.cluster().tenants}
    if former := sorted(name for name in billed if name.startswith(f"{tenant}~")):
        note(f"Usage from before {tenant} was removed is under {' and '.join(former)}.")
    elif tenant not in known:
        note(f"warning: You can see no tenant {tenant!r}. {suggest(tenant, known)}")


def _cost(row: "Usage") -> str:
    if row.cost is None:
        return "unknown"
    unpriced = f", and {row.unpriced_chip_hours:,.2f} chip-hours without a price"
    return f"{row.cost:,.2f}{unpriced if row.unpriced_chip_hours else ''}"


def allow_commands(
    tenant: Annotated[str, typer.Argument()],
    revoke: Annotated[bool, typer.Option("--revoke", help="Running commands go on.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a tenant run its own programs. They have no sandbox, and can read all of the home."""
    _allow("allow_commands", tenant, revoke, "may run commands", as_json)


def allow_host(
    host: Annotated[str, typer.Argument(help="HOST, HOST:PORT or *.DOMAIN.")],
    revoke: Annotated[bool, typer.Option("--revoke")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let every tenant's webhooks, HTTP tools and remote MCP servers call a host."""
    _allow("allow_hosts", host.lower(), revoke, "apps may call", as_json)


def _allow(field: str, entry: str, revoke: bool, label: str, as_json: bool) -> None:
    with myriad.Client() as client:
        cluster = client.cluster()
        allowed = [each for each in getattr(cluster.spec, field) if each != entry]
        allowed += [] if revoke else [entry]
        client.apply_cluster(cluster.spec.model_dump() | {field: allowed}, etag=cluster.etag)
    if as_json:
        print_json({field: allowed})
    else:
        print_fields([(label, ", ".join(allowed) or "none")])
        note(f"If you keep a cluster file, change its `{field}` too, or `apply` will undo this.")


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
    allow_host=allow_host,
    remove_node=remove_node,
)
