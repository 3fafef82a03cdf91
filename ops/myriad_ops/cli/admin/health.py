"""Commands about the racks and their faults."""

from typing import Annotated

import typer

import myriad
from myriad.dates import format_date
from myriad_ops.cli.admin.rack_view import print_cabinet, print_node, print_tray
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import duration_option
from myriad_ops.cli.output import JsonFlag, console, note, print_fields, print_json, print_table

_MOST_FINDINGS_SHOWN = 5


def inspect(
    target: Annotated[
        str, typer.Argument(help="Such as kunlun/cabinet-0, kunlun/tray-3 or gpu07.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show a cabinet's or a tray's power, heat and parts."""
    with myriad.Client() as client:
        report = client.hardware.inspect(target)
    show = {"Sled": print_tray, "Rack": print_cabinet}.get(report["ChassisType"], print_node)
    (print_json if as_json else show)(report)


def events(
    target: Annotated[str | None, typer.Argument(help="A pool or a part of one.")] = None,
    last: Annotated[str | None, typer.Option(help="A span of cluster time, such as 2h.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List what the trays' and cabinets' controllers have logged."""
    with myriad.Client() as client:
        now_s = client.cluster().time_s
        since_s = now_s - duration_option("--last", last) if last else 0.0
        logged = client.hardware.events(target, since_s=since_s)
    if as_json:
        print_json(logged)
        return
    print_table(
        ["date", "severity", "origin", "message", "jobs hit"],
        (
            [
                format_date(event.unix_s, seconds=True),
                event.severity,
                event.origin,
                event.message,
                ", ".join(event.jobs) or None,
            ]
            for event in logged
        ),
    )


def diagnose(
    subject: Annotated[str, typer.Argument(help="A job's id, or hardware such as kunlun/tray-3.")],
    as_json: JsonFlag = False,
) -> None:
    """Name the likely faults behind a job or a tray, with the evidence."""
    with myriad.Client() as client:
        findings = client.hardware.diagnose(subject)
    if as_json:
        print_json(findings)
        return
    if not findings:
        console().print(f"The telemetry shows nothing amiss with {subject}.")
    for index, finding in enumerate(findings[:_MOST_FINDINGS_SHOWN]):
        if index:
            console().print()
        print_fields(
            [
                ("also" if index else "likeliest", finding.part),
                ("cause", finding.cause + " (cleared)" * finding.cleared),
                ("jobs hit", ", ".join(finding.jobs)),
                ("evidence", "\n".join(finding.evidence)),
                ("advice", finding.advice),
            ]
        )
    if findings[_MOST_FINDINGS_SHOWN:]:
        note(f"--json has all {len(findings):,} findings.")


def inject(
    kind: Annotated[str, typer.Argument(help="Such as card, nic, supply, pump, leak or hang.")],
    target: Annotated[str, typer.Argument(help="Such as kunlun/tray-3 or kunlun/tray-3/card-2.")],
    xid: Annotated[int | None, typer.Option(help="A card's or a link's error code.")] = None,
    speed: Annotated[float | None, typer.Option(help="A slow chip's share of full speed.")] = None,
    warning: Annotated[str | None, typer.Option(help="How long errors rise first.")] = None,
    repair: Annotated[str | None, typer.Option(help="Repair it after this long.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Break a simulated part. The kernel is not told, and has to find out."""
    details = {"xid": xid, "speed": speed, "warning": warning, "repair": repair}
    with myriad.Client() as client:
        fault = client.hardware.inject_fault({"kind": kind, "target": target, **details})
    if as_json:
        print_json(fault)
    else:
        console().print(f"Injected a {fault.kind} fault in {fault.part}.")


def repair(
    target: Annotated[str, typer.Argument(help="A part, a tray, a cabinet or a pool.")],
    as_json: JsonFlag = False,
) -> None:
    """Put mended hardware back: repair its injected faults, or forget its cards' past errors."""
    with myriad.Client() as client:
        repaired = client.hardware.repair(target)
    if as_json:
        print_json(repaired)
    else:
        console().print("\n".join(f"Repaired {each.part} ({each.kind})." for each in repaired))


fault_commands = group("Break simulated hardware.", inject=inject)
