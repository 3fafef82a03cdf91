"""Commands that keep chips for a tenant over a period."""

from collections.abc import Sequence
from typing import Annotated

import typer

import myriad
from myriad.dates import format_date
from myriad.units import counted
from myriad_ops.cli.admin.periods import At, For, In, Until, period
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table


def reserve(
    tenant: Annotated[str, typer.Option(help="It and the tenants below it may use the chips.")],
    chips: Annotated[int, typer.Option()],
    pool: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    at: At = None,
    starts_in: In = None,
    duration: For = None,
    until: Until = None,
    remark: Annotated[str, typer.Option("--note", help="What it is for.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Keep chips for a tenant over a period. They are lent to others until then."""
    spec = {"tenant": tenant, "pool": pool, "chips": chips, "note": remark}
    with myriad.Client() as client:
        made = client.reservations.create(spec | period(at, starts_in, duration, until))
    if as_json:
        print_json(made)
    else:
        _print_reservations([made])


def reservations(as_json: JsonFlag = False) -> None:
    """List the reservations that have not ended."""
    with myriad.Client() as client:
        found = client.reservations.list()
    (print_json if as_json else _print_reservations)(found)


def unreserve(
    reservation_id: Annotated[str, typer.Argument(metavar="ID")], as_json: JsonFlag = False
) -> None:
    """Cancel a reservation. Jobs on its chips go on."""
    with myriad.Client() as client:
        ended = client.reservations.delete(reservation_id)
    if as_json:
        print_json(ended)
    else:
        console().print(f"Cancelled {ended.id}.")


def _print_reservations(found: "Sequence[myriad.Reservation]") -> None:
    if not found:
        console().print("No reservations.")
        return
    print_table(
        ["id", "tenant", "pool", ">chips", "starts", "ends", ">in use", "note"],
        (
            [
                *(each.id, each.tenant or "another", each.pool, each.chips),
                format_date(each.start_unix_s) + " (begun)" * each.is_active,
                *(
                    format_date(each.end_unix_s),
                    each.chips_leased if each.is_active else None,
                    each.note,
                ),
            ]
            for each in found
        ),
    )
    warn_of_lost_chips(found)


def warn_of_lost_chips(found: "Sequence[myriad.Reservation]") -> None:
    for each in found:
        if lost := each.chips_out_of_service:
            note(
                f"warning: {each.id} lacks {counted(lost, 'chip')} for some or all of its time, "
                "because of holds or faults."
            )
