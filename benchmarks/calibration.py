"""Whether calibrating to a site lowers the error on rows that the calibration never saw.

The constants fitted to a site's chip are taken away, it is calibrated on some rows, and the mean
error on the rest is averaged over sites. The error before calibrating is flattered, since the
shared constants were fitted to all rows.

From all-reduce alone, the fit is not applied at most sites. At one it halves the error, and at one
it nearly doubles the error on sends. Nor can four factors follow a library that changes protocol at
unusual sizes.
"""

import csv
import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim import load_catalog
from myriad_hwsim.calibration.site.calibrating import calibrate
from myriad_hwsim.calibration.site.measurements import Hints, Measurements
from myriad_hwsim.tables import estimate_table

Rows = Sequence[dict[str, str]]

FEWEST_ROWS = 4
SPLITS: Sequence[tuple[str, str, Callable[[Rows], Rows]]] = (
    ("From every other collective row to the rest", "collectives.csv", lambda rows: rows[::2]),
    (
        "From all-reduce to the other collectives",
        "collectives.csv",
        lambda rows: [row for row in rows if row["op"] == "all_reduce"],
    ),
    (
        "From four step times to the site's other runs",
        "training.csv",
        lambda rows: random.Random(0).sample(rows, min(FEWEST_ROWS, len(rows))),
    ),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    for what, table, choose in SPLITS:
        errors = []
        for rows in sites_in(table):
            seen = choose(rows)
            unseen = [row for row in rows if row not in seen]
            if min(len(seen), len(unseen)) >= FEWEST_ROWS:
                errors.append(errors_on_unseen(inputs.scratch, seen, unseen))
            if errors and inputs.quick:
                break
        before, after = map(statistics.fmean, zip(*errors, strict=True))
        better, worse = sum(a < b for b, a in errors), sum(a > b for b, a in errors)
        detail = f"from {shown(before, '%')}; {len(errors)} sites: {better} better, {worse} worse"
        yield measured(what, after, "%", at_most(before), detail)


def sites_in(table: str) -> list[Rows]:
    """Each source's runs on one system stand for one site."""
    sites = defaultdict(list)
    with (MEASUREMENTS / table).open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            sites[row["source"], row["system"]].append(row)
    return list(sites.values())


def write_rows(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def errors_on_unseen(folder: Path, seen: Rows, unseen: Rows) -> tuple[float, float]:
    """The mean error before and after, with the chip stripped of its own fitted constants."""
    name = seen[0]["system"]
    unknown = {"name": name, "chip": {"architecture": "unmeasured"}}
    catalog = load_catalog([unknown])
    measured = Measurements(catalog[name], catalog, Hints())
    measured.read(write_rows(folder / "seen.csv", seen))
    calibrated = load_catalog([unknown, calibrate(measured).document])
    table = write_rows(folder / "unseen.csv", unseen)
    before, after = (
        statistics.fmean(
            abs(e) for row in estimate_table(table, each)[1] for e in row.errors.values()
        )
        for each in (catalog, calibrated)
    )
    return before, after
