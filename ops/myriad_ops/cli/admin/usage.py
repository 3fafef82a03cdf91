"""Commands that show bills."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import myriad
from myriad.dates import format_date
from myriad.errors import InvalidInput, suggest
from myriad_ops.cli.inputs import date_option, duration_option
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table
from myriad_ops.cli.planning.report_files import CsvOption, write_sheet

if TYPE_CHECKING:
    from pydantic import BaseModel

    from myriad import ModelUsage, Usage
    from myriad.cluster import TenantStatus

_From = Annotated[
    str | None, typer.Option("--from", metavar="DATE", help="Such as 2027-03-01, in local time.")
]
_To = Annotated[
    str | None, typer.Option("--to", metavar="DATE", help="A day without a time counts in full.")
]
_Month = Annotated[str | None, typer.Option(help="A calendar month: 2027-03, this or last.")]
_Monthly = Annotated[bool, typer.Option("--monthly", help="Separate rows for each month.")]
_Tenant = Annotated[str | None, typer.Option(help="Only this tenant's, and those below it.")]
# The fields that tell rows apart, beside the tenant.
_NAMED_BY = {"tenant": (), "user": ("user",), "job": ("user", "job", "job_name")}
_NAMES = ("month", "tenant", *_NAMED_BY["job"])


def usage(
    start: _From = None,
    end: _To = None,
    month: _Month = None,
    last: Annotated[str | None, typer.Option(help="A span of cluster time, such as 7d.")] = None,
    by: Annotated[str, typer.Option(help="tenant, user or job.")] = "tenant",
    monthly: _Monthly = False,
    tenant: _Tenant = None,
    csv: CsvOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show chip-hours and their cost by tenant, user or job, with tokens and budgets."""
    asked = _asked(start, end, month, last, by, monthly, tenant, csv)
    with myriad.Client() as client:
        cluster = client.cluster()
        span_s = duration_option("--last", last) if last else None
        since_s = 0.0 if span_s is None else cluster.time_s - span_s
        rows, tokens = client.usage(since_s=since_s, tenant=tenant, **asked), []
        if tenant:
            period = {name: asked[name] for name in ("start", "end", "month")}
            billed = {row.tenant for row in client.usage(since_s=since_s, **period)}
            _check_name(tenant, billed, cluster.tenants)
        is_current = not tenant or tenant in {each.name for each in cluster.tenants}
        if not as_json and is_current and asked["by"] != "job":  # Requests belong to no job.
            last_s = span_s and max(span_s / cluster.speed, 1.0)
            tokens = client.model_usage(tenant=tenant, last=last_s, **asked)
    if csv:
        _write(csv, myriad.Usage, rows, _names(asked))
        if tokens:
            note("That file has no tokens. `myriad model-usage --csv` writes those.")
    if as_json:
        print_json(rows)
        return
    _print_period(start, end)
    _print_chips(rows, _names(asked))
    if tokens:
        console().print()
        _print_tokens(tokens, _names(asked))
    if not (end or month) or month == "this":  # Budgets are this month's.
        print_budgets([each for each in cluster.tenants if tenant in (None, each.name)])


def model_usage(
    start: _From = None,
    end: _To = None,
    month: _Month = None,
    last: Annotated[str | None, typer.Option(help="Such as 24h. All time by default.")] = None,
    by: Annotated[str, typer.Option(help="tenant or user.")] = "tenant",
    monthly: _Monthly = False,
    tenant: _Tenant = None,
    csv: CsvOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the gateway's requests and tokens, by tenant or user and by model."""
    asked = _asked(start, end, month, last, by, monthly, tenant, csv)
    with myriad.Client() as client:
        rows = client.model_usage(tenant=tenant, last=last, **asked)
        if tenant and not rows:
            _check_name(tenant, set(), client.cluster().tenants)
    if csv:
        _write(csv, myriad.ModelUsage, rows, _names(asked))
    if as_json:
        print_json(rows)
    elif rows:
        _print_period(start, end)
        _print_tokens(rows, _names(asked))
    else:
        console().print("No requests.")


def print_budgets(tenants: "Sequence[TenantStatus]") -> None:
    def against(spent: float, limit: float | None) -> str:
        return f"{spent:,.2f}" + ("" if limit is None else f" of {limit:,.2f}")

    rows = [
        [
            *(tenant.name, it.month, against(it.chip_hours, it.spec.chip_hours)),
            against(it.cost, it.spec.cost) + _unpriced(it.unpriced_chip_hours),
            *(f"{it.used:.0%}", it.state, format_date(it.renews_unix_s)),
        ]
        for tenant in tenants
        if (it := tenant.budget)
    ]
    if rows:
        console().print()
        print_table(
            ["budget of", "month", ">chip-hours", ">their cost", ">used", "state", "renews"], rows
        )


def _asked(
    start: str | None,
    end: str | None,
    month: str | None,
    last: str | None,
    by: str,
    monthly: bool,
    tenant: str | None,
    csv: Path | None,
) -> dict[str, Any]:
    """What both kinds of bill take. One month's names it, so that a file says what it is for."""
    # A shell variable that is not set must not bill a team for all tenants, or for all time.
    named = {"--tenant": tenant, "--month": month, "--last": last}
    for option in (option for option, text in named.items() if text == ""):
        raise InvalidInput(f"{option} is empty. Give it a value, or leave it out.")
    if csv and (str(csv) == "-" or csv.suffix.lower() in (".xlsx", ".xls", ".ods")):
        raise InvalidInput("--csv: name a file such as bill.csv, which any spreadsheet opens.")
    if sum(map(bool, (start or end, month, last))) > 1:
        raise InvalidInput("Give one period: --from and --to, --month, or --last.")
    for option, text in (("--from", start), ("--to", end)):
        if text is not None:
            date_option(option, text)
    rows = {"by": by.lower(), "monthly": monthly or bool(month)}
    return {"start": start, "end": end, "month": month, **rows}


def _print_period(start: str | None, end: str | None) -> None:
    if start or end:
        first = format_date(date_option("--from", start)) if start else "the beginning"
        last = format_date(date_option("--to", end, end=True)) if end else "now"
        console().print(f"From {first} until {last}.\n")


def _names(asked: dict[str, Any]) -> list[str]:
    return [*["month"] * asked["monthly"], "tenant", *_NAMED_BY[asked["by"]]]


def _write(path: Path, kind: "type[BaseModel]", rows: Sequence[object], names: list[str]) -> None:
    header = [*names, *(name for name in kind.model_fields if name not in _NAMES)]
    cells = [[getattr(row, name) for name in header] for row in rows]
    # Excel garbles UTF-8 without the mark. Scripts trip over it, so an ASCII file has none.
    is_ascii = all(str(cell).isascii() for row in cells for cell in row)
    write_sheet(path, (header, cells), byte_order_mark=not is_ascii)


def _print_chips(rows: "Sequence[Usage]", names: list[str]) -> None:
    counts = [] if "job" in names else ["jobs"]
    lines = [
        [
            *(getattr(row, name) or None for name in (*names, "pool", *counts)),
            *(f"{row.chip_hours:,.2f}", _cost([row])),
        ]
        for row in rows
    ]
    if len(rows) > 1:
        blanks = [""] * (len(names) + len(counts))
        lines.append(["total", *blanks, f"{sum(row.chip_hours for row in rows):,.2f}", _cost(rows)])
    labels = [name.removeprefix("job_") for name in names]
    print_table([*labels, "pool", *[">jobs"] * len(counts), ">chip-hours", ">cost"], lines)


def _print_tokens(rows: "Sequence[ModelUsage]", names: list[str]) -> None:
    print_table(
        [*names, "model", ">requests", ">input tokens", ">output tokens", ">cost"],
        (
            [
                *(getattr(row, name) or None for name in (*names, "model")),
                *(f"{count:,}" for count in (row.requests, row.input_tokens, row.output_tokens)),
                None if row.cost is None else f"{row.cost:,.4f}",
            ]
            for row in rows
        ),
    )


def _cost(rows: "Sequence[Usage]") -> str:
    if all(row.cost is None for row in rows):
        return "unknown"
    unpriced = _unpriced(sum(row.unpriced_chip_hours for row in rows))
    return f"{sum(row.cost or 0 for row in rows):,.2f}{unpriced}"


def _unpriced(chip_hours: float) -> str:
    return f", and {chip_hours:,.2f} chip-hours without a price" if chip_hours else ""


def _check_name(tenant: str, billed: set[str], tenants: "Sequence[TenantStatus]") -> None:
    """Or a misspelt or removed tenant would seem to owe nothing."""
    known = billed | {each.name for each in tenants}
    if former := sorted(name for name in billed if name.startswith(f"{tenant}~")):
        note(f"Usage from before {tenant} was removed is under {' and '.join(former)}.")
    elif tenant not in known and "~" not in tenant:
        raise InvalidInput(f"--tenant: you can see no tenant {tenant!r}. {suggest(tenant, known)}")
