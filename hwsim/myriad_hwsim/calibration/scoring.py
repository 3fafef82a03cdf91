"""Error statistics, and the tables that show them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

Statistic = Callable[[Sequence[float]], float]


def relative_error(predicted: float, measured: float) -> float:
    return abs(predicted / measured - 1)


def by_source(
    errors: Iterable[tuple[str, float]], statistic: Statistic = statistics.fmean
) -> dict[str, float]:
    """The statistic of each source's errors, given as (source, error)."""
    grouped = defaultdict(list)
    for source, error in errors:
        grouped[source].append(error)
    return {source: statistic(values) for source, values in grouped.items()}


def across_sources(
    errors: Iterable[tuple[str, float]], statistic: Statistic = statistics.fmean
) -> float:
    """The mean of `by_source`, so that a long table counts no more than a short one."""
    values = by_source(errors, statistic).values()
    return statistics.fmean(values) if values else math.nan


def percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{share:.1%}"


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """An aligned table that reads well in a terminal and can be pasted into the docs."""
    body = [[str(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(headers, *body, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        rest = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
        return f"| {' | '.join((cells[0].ljust(widths[0]), *rest))} |"

    return "\n".join(map(line, (headers, rule, *body)))
