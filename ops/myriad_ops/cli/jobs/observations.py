"""`myriad observations`: predicted against measured step times on real pools."""

from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.units import counted, format_duration, name_ranges
from myriad_ops.cli.jobs.job_view import printable
from myriad_ops.cli.output import JsonFlag, console, print_json, print_table
from myriad_ops.cli.planning.plan_view import describe_layout

if TYPE_CHECKING:
    from myriad import PoolCorrections


def observations(
    tenant: Annotated[str | None, typer.Option()] = None, as_json: JsonFlag = False
) -> None:
    """Compare measured step times with predicted ones, and show how they correct plans."""
    with myriad.Client() as client:
        found = client.observations(tenant=tenant)
    if as_json:
        print_json(found)
        return
    if not found.runs:
        console().print("No job of this tenant has reported steps on a real pool.")
    else:
        print_table(
            [
                "job",
                "kind",
                "model",
                ">batch",
                "layout",
                "trays",
                ">predicted",
                ">measured",
                ">off by",
            ],
            (
                [
                    run.job_id,
                    run.kind,
                    printable(run.model),
                    f"{run.global_batch:,} × {run.seq_len:,}",
                    describe_layout(run.layout),
                    name_ranges(run.trays),
                    format_duration(run.predicted_s),
                    format_duration(run.measured_s),
                    f"{run.predicted_s / run.measured_s - 1:+.0%}",
                ]
                for run in found.runs
            ),
        )
    for jobs, fitted in ("plans", found.corrections), ("fine-tunes", found.tuning_corrections):
        for corrections in fitted:
            console().print(f"\n{_describe(jobs, corrections)}")


def _describe(jobs: str, it: "PoolCorrections") -> str:
    source = "the median of other tenants" if it.is_shared else counted(it.runs, "run")
    return (
        f"From {source}, {jobs} on {it.pool} take {it.arithmetic:.2f} times as long for "
        f"arithmetic, {it.overhead:.2f} for other work and {it.communication:.2f} for "
        "communication."
    )
