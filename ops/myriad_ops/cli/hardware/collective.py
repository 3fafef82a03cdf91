"""`myriad collective`: one collective, with the algorithm chosen and the link that limits it."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.errors import InvalidInput, MyriadError
from myriad.units import counted, format_bytes, format_duration, parse_bytes
from myriad_ops.cli.inputs import Encoding, SystemFiles, catalog_with
from myriad_ops.cli.output import JsonFlag, print_fields, print_json, print_table

if TYPE_CHECKING:
    from myriad_hwsim import CollectiveTime, Conditions

_PART = re.compile(r"(link|port|switch|switch-tray)[:= ]+(\d{1,9})(?:[-:.,](\d{1,9}))?")
_BROKEN = {
    "link": "broken_links",
    "port": "broken_ports",
    "switch": "broken_switches",
    "switch-tray": "broken_switch_trays",
}


def collective(
    op: Annotated[
        str,
        typer.Argument(
            help="all-reduce, all-gather, reduce-scatter, all-to-all, broadcast or send."
        ),
    ],
    size: Annotated[str, typer.Argument(help="As in nccl-tests, such as 256MiB or 1GB.")],
    system: Annotated[str, typer.Option(help="A name from `myriad systems`.")],
    chips: Annotated[
        int | None, typer.Option(help="By default one domain's worth, or 2 for a send.")
    ] = None,
    chips_per_domain: Annotated[
        int | None, typer.Option(help="How many of the chips sit in each domain.")
    ] = None,
    nic_gbps: Annotated[float | None, typer.Option(help="Each chip's NIC, in Gb/s.")] = None,
    oversubscription: Annotated[float, typer.Option(help="Of the pods' uplinks.")] = 1.0,
    uplink_share: Annotated[float, typer.Option(help="What other jobs leave of them.")] = 1.0,
    broken: Annotated[
        list[str] | None,
        typer.Option(
            help="link:CHIP-CHIP, port:CHIP-PORT, or the first domain's switch:N or switch-tray:N. "
            "May be repeated."
        ),
    ] = None,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Time one collective on simulated hardware."""
    from myriad_hwsim import Communicator, Op
    from myriad_hwsim.tables.collectives import Placement

    operation, size_bytes = Op.parse(op), _size_bytes(size)
    hardware = catalog_with(system_files)[system]
    if chips is None:
        largest = max(hardware.fabric.slice_sizes or (hardware.chips_per_domain, 2))
        chips = 2 if operation is Op.SEND else largest
    placement = Placement(hardware, chips, chips_per_domain, nic_gbps)
    pool = replace(placement.pool(), oversubscription=oversubscription)
    conditions = _conditions(uplink_share, broken or ())
    communicator = Communicator(pool, placement.groups_for(operation), conditions)
    times = communicator.alternatives(operation, size_bytes)
    if math.isinf(times[0].time_s):
        raise MyriadError("The broken parts leave no route between some of the chips.", "NO_ROUTE")

    rate = size_bytes / times[0].time_s if times[0].time_s else 0.0
    report = {
        "system": hardware.name,
        "op": operation.value,
        "bytes": size_bytes,
        "chips": chips,
        "domains": pool.domains,
        **_describe(times[0]),
        "bus_bytes_per_s": rate * operation.bus_factor(chips),
        "basis": hardware.basis,
        "alternatives": [_describe(time) for time in times[1:]],
    }
    if as_json:
        print_json(report)
    else:
        _print_report(report, times)


def _size_bytes(text: str) -> int:
    try:
        return parse_bytes(text, bare_is_binary=True)  # As for nccl-tests.
    except ValueError as error:
        raise InvalidInput(f"{error}.") from None


def _conditions(uplink_share: float, broken: Sequence[str]) -> "Conditions":
    from myriad_hwsim import Conditions

    parts: dict[str, set[tuple[int, int]]] = {field: set() for field in _BROKEN.values()}
    for text in broken:
        found = _PART.fullmatch(text.strip().lower().replace("_", "-"))
        if not found or (found[3] is None) != found[1].startswith("switch"):
            raise InvalidInput(
                f"--broken: cannot read {text[:40]!r}. "
                "Write it like link:0-1, port:5-0, switch:3 or switch-tray:0."
            )
        pair = (int(found[2]), int(found[3])) if found[3] else (0, int(found[2]))
        parts[_BROKEN[found[1]]].add(pair)
    return Conditions(uplink_share, **{field: frozenset(pairs) for field, pairs in parts.items()})


def _describe(time: "CollectiveTime") -> dict[str, Any]:
    return {
        "time_us": time.time_s * 1e6,
        "wire_us": time.wire_s * 1e6,
        "algorithm": time.algorithm,
        "limiting_link": time.limiting_link,
    }


def _print_report(report: dict[str, Any], times: Sequence["CollectiveTime"]) -> None:
    best = times[0]
    where = f"{counted(report['chips'], 'chip')} in {counted(report['domains'], 'domain')}"
    busy = best.wire_s / best.time_s if best.time_s else 0.0
    print_fields(
        (
            ("Collective", f"{report['op']} of {format_bytes(report['bytes'])}"),
            ("On", f"{report['system']}, {where}"),
            ("Time", f"{format_duration(best.time_s)} (simulated; basis: {report['basis']})"),
            ("Bus bandwidth", f"{format_bytes(report['bus_bytes_per_s'])}/s"),
            ("Algorithm", best.algorithm),
            ("Limiting link", f"{best.limiting_link}, busy for {busy:.0%} of the time"),
        )
    )
    if len(times) > 1:
        print()
        print_table(
            ("algorithm", ">time", "limiting link"),
            ((time.algorithm, format_duration(time.time_s), time.limiting_link) for time in times),
        )
