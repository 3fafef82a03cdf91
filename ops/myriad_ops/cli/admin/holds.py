"""Commands that take hardware out of service, and put it back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import myriad
from myriad.dates import format_date
from myriad.errors import NotFound
from myriad.units import counted, format_duration
from myriad_ops.cli.admin.periods import At, For, In, Until, period
from myriad_ops.cli.admin.reservations import warn_of_lost_chips
from myriad_ops.cli.output import JsonFlag, console, print_json, print_table

if TYPE_CHECKING:
    from myriad import Client, Hold

_MOST_JOBS_NAMED = 3

_Targets = Annotated[
    list[str], typer.Argument(help="Such as kunlun, kunlun/cabinet-2, kunlun/tray-4..7 or gpu07.")
]
_Note = Annotated[str, typer.Option(help="The reason, which every tenant sees.")]


def cordon(targets: _Targets, note: _Note = "", as_json: JsonFlag = False) -> None:
    """Start nothing new on this hardware. Running jobs stay."""
    _create(as_json, targets=targets, mode="cordon", note=note)


def drain(targets: _Targets, note: _Note = "", as_json: JsonFlag = False) -> None:
    """Cordon this hardware, and move its preemptible jobs away."""
    _create(as_json, targets=targets, mode="drain", note=note)


def maintenance(
    targets: _Targets,
    at: At = None,
    starts_in: In = None,
    duration: For = None,
    until: Until = None,
    note: _Note = "",
    as_json: JsonFlag = False,
) -> None:
    """Book a window in which no job runs on this hardware. Jobs still there are stopped."""
    when = period(at, starts_in, duration, until)
    _create(as_json, targets=targets, mode="maintenance", note=note, **when)


def uncordon(
    hold: Annotated[str, typer.Argument(help="A hold's id, or the target that it was made with.")],
    as_json: JsonFlag = False,
) -> None:
    """End a cordon, a drain or a maintenance window."""
    with myriad.Client() as client:
        names = {hold, *(f"{pool.name}/{hold}" for pool in client.cluster().pools)}
        ended = [
            each
            for each in client.holds.list()
            if hold == each.id or (len(each.spec.targets) == 1 and each.spec.targets[0] in names)
        ]
        if not ended:
            raise NotFound(f"No hold has the id or the target {hold!r}. `myriad holds` lists them.")
        for each in ended:
            client.holds.delete(each.id)
    if as_json:
        print_json(ended)
    else:
        console().print(f"Ended {', '.join(each.id for each in ended)}.")


def holds(as_json: JsonFlag = False) -> None:
    """List cordons, drains and maintenance windows."""
    with myriad.Client() as client:
        if as_json:
            print_json(client.holds.list())
        else:
            _print_holds(client, client.holds.list())


def _create(as_json: bool, **fields: Any) -> None:
    with myriad.Client() as client:
        hold = client.holds.create(fields)
        if as_json:
            print_json(hold)
        else:
            _print_holds(client, [hold])
        warn_of_lost_chips(client.reservations.list())


def _print_holds(client: "Client", found: "Sequence[Hold]") -> None:
    cluster = client.cluster()

    def when(time_s: float | None, unix_s: float | None) -> str | None:
        if time_s is None or unix_s is None:
            return None
        wall_s = (time_s - cluster.time_s) / cluster.speed
        return (
            f"{format_date(unix_s)} ({f'in {format_duration(wall_s)}' if wall_s > 0 else 'begun'})"
        )

    print_table(
        ["id", "mode", "targets", ">chips", "starts", "ends", "jobs on it", "note"],
        (
            [
                *(hold.id, hold.spec.mode, ", ".join(hold.spec.targets), hold.chips),
                *(when(hold.start_s, hold.start_unix_s), when(hold.end_s, hold.end_unix_s)),
                *(_some(hold.running_jobs), hold.spec.note),
            ]
            for hold in found
        ),
    )


def _some(job_ids: tuple[str, ...]) -> str | None:
    named, more = ", ".join(job_ids[:_MOST_JOBS_NAMED]), len(job_ids) - _MOST_JOBS_NAMED
    return f"{named} and {counted(more, 'other')}" if more > 0 else named or None
