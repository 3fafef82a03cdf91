"""`myriad import`: a team's own jobs and wiring, as a trace and a cluster file."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad.files.writing import refuse_to_overwrite, replacing
from myriad.units import counted
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, SystemFiles, system_overrides
from myriad_ops.cli.output import JsonFlag, note, print_json, print_table

if TYPE_CHECKING:
    from myriad_modelbuilder.whatif.importers.traces import Trace

ColumnOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column of a trace that gives name, submit, start, end, duration, turnaround, "
        "wait, limit, chips, share, tenant, state, partition, type, eligible, qos, priority or "
        "nodes. With no NAME, none does. May be repeated.",
    ),
]
UnitOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--unit",
        metavar="ROLE=UNIT",
        help="A column's unit (ns, us, ms, s, min, h, d), its order of date (dmy, mdy, ymd), "
        "chips=8 for a column of eight-chip nodes, shards=4 for those in a GPU, or decimal=comma. "
        "May be repeated.",
    ),
]
_EXAMPLES = {"--column": "submit=created_at", "--unit": "submit=us", "--run-on": "gpu=main"}


def parse_assignments(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    """`["submit=us"]` as `{"submit": "us"}`."""
    assignments = {}
    for text in texts or ():
        role, equals, value = text.partition("=")
        if not equals:
            raise InvalidInput(f"{option} {text}: write it like {option} {_EXAMPLES[option]}.")
        assignments[role.strip().lower()] = value.strip()
    return assignments


def load_trace(path: Path, column: Sequence[str] | None, unit: Sequence[str] | None) -> "Trace":
    """Read a trace as the options say, and tell the person what was taken from it."""
    from myriad_modelbuilder.whatif.importers.traces import read_trace

    trace = read_trace(
        path, parse_assignments("--column", column), parse_assignments("--unit", unit)
    )
    for line in trace.summary():
        note(line)
    return trace


def import_jobs(
    file: Annotated[Path, typer.Argument(help="From sacct, or jobs in CSV or JSON Lines.")],
    out: Annotated[Path | None, typer.Option(help="Write a clean trace to this CSV file.")] = None,
    column: ColumnOptions = None,
    unit: UnitOptions = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Read a file of jobs, and say which rows were used and how."""
    from myriad_modelbuilder.whatif.importers.traces import write_trace

    refuse_to_overwrite(out, [file])
    trace = load_trace(file, column, unit)
    if out:
        with replacing(out) as written:
            write_trace(trace, written)
    sizes = _by_size(trace)
    if as_json:
        print_json(
            {
                "rows_read": trace.rows_read,
                "jobs": len(trace.jobs),
                "skipped": trace.skipped,
                "chip_hours": trace.chip_hours,
                "span_s": trace.jobs[-1].submit_s,
                "tenants": sorted({job.tenant for job in trace.jobs if job.tenant}),
                "sizes": sizes,
                "ignored_columns": trace.ignored_columns,
                "encoding": trace.encoding,
                "notes": trace.notes,
                "out": out and str(out),
            }
        )
        return
    rows = (
        [f"{size['chips_up_to']:,}", f"{size['jobs']:,}", f"{size['chip_hours']:,.1f}"]
        for size in sizes
    )
    print_table([">job size, chips up to", ">jobs", ">chip-hours"], rows)
    note(f"Wrote {out}." if out else "Nothing was written. To keep a clean trace, give --out.")


def _by_size(trace: "Trace") -> list[dict[str, float]]:
    hours: defaultdict[int, list[float]] = defaultdict(list)
    for job in trace.jobs:
        hours[1 << (job.chips - 1).bit_length()].append(job.chip_hours)
    return [
        {"chips_up_to": size, "jobs": len(each), "chip_hours": sum(each)}
        for size, each in sorted(hours.items())
    ]


def import_topology(
    file: Annotated[
        Path,
        typer.Argument(help="topology.conf, topology.yaml, or from `scontrol show topology`."),
    ],
    system: Annotated[str, typer.Option(help="What the nodes are; see `myriad systems`.")],
    out: Annotated[
        Path | None, typer.Option(help="Write the cluster file here, rather than print it.")
    ] = None,
    pool: Annotated[str, typer.Option(help="The pool's name.")] = "main",
    nodes: Annotated[
        list[str] | None, typer.Option(help="Only these, such as gpu[001-128]. May be repeated.")
    ] = None,
    topology: Annotated[
        str | None, typer.Option(help="Which of a topology.yaml's. By default, the cluster's.")
    ] = None,
    chips_per_node: Annotated[
        int | None, typer.Option(min=1, max=1024, help="By default, those on the system's tray.")
    ] = None,
    pod_level: Annotated[
        int, typer.Option(min=1, help="The highest level of switch that is not oversubscribed.")
    ] = 1,
    oversubscription: Annotated[
        float | None, typer.Option(min=1, help="Bandwidth below that level ÷ above it.")
    ] = None,
    split_islands: Annotated[
        bool, typer.Option("--split-islands", help="Make a pool of each tree that has no parent.")
    ] = False,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn Slurm's topology into a cluster file, and say what was approximated."""
    import yaml

    from myriad_modelbuilder.whatif.importers.clusters import Site, cluster_for
    from myriad_modelbuilder.whatif.importers.topology_conf import read_wiring

    refuse_to_overwrite(out, [file])
    if out and out.is_file() and (settings := _settings_in(out)):
        raise InvalidInput(
            f"--out: {out} would lose its {', '.join(settings)}. Write another file, and copy "
            "the pools over."
        )
    wiring = read_wiring(file, ",".join(nodes) if nodes else None, topology)
    site = Site(system, pool, chips_per_node, pod_level, oversubscription, split_islands)
    cluster = cluster_for(wiring, site, system_overrides(system_files))
    document = cluster.document
    if system_files:  # The cluster file must not depend on this command's options.
        named = system_overrides(system_files)[-len(system_files) :]
        document = document | {"systems": [*named, *document.get("systems", ())]}
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=96)
    if out:
        with replacing(out) as written:
            written.writelines([*(f"# {line}\n" for line in cluster.notes), text])
    chips = sum(each.chips for each in cluster.pools)
    for line in (f"{counted(wiring.nodes, 'node')}, {counted(chips, 'chip')}.", *cluster.notes):
        note(line)
    if as_json:
        totals = {"nodes": wiring.nodes, "chips": chips, "pods": sum(p.pods for p in cluster.pools)}
        print_json({**totals, "cluster": document, "notes": cluster.notes, "out": out and str(out)})
    elif out:
        print_table(
            ["pool", "system", ">chips", ">domains", ">pods"],
            ([p.name, p.system.name, f"{p.chips:,}", p.domains, p.pods] for p in cluster.pools),
        )
        note(f"Wrote {out}.")
    else:
        print(text, end="")


def _settings_in(cluster_file: Path) -> list[str]:
    """What an admin has added to a cluster file, which no import can give back."""
    from myriad.files.documents import read_document

    try:
        return sorted(read_document(cluster_file).data.keys() - {"pools", "systems"})
    except InvalidInput:
        return []


import_commands = group(
    "Read a team's own jobs or wiring.", jobs=import_jobs, topology=import_topology
)
