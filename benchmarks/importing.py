"""A million-row import, and calibration on unseen rows: `python -m benchmarks.importing`."""

import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from myriad_hwsim import load_catalog
from myriad_hwsim.calibration.scoring import markdown_table, percent
from myriad_hwsim.calibration.site.calibrating import calibrate
from myriad_hwsim.calibration.site.measurements import Hints, Measurements
from myriad_hwsim.tables import estimate_table

ROWS = 1_000_000
MEASUREMENTS = Path(__file__).parents[1] / "measurements"
HEADER = (
    "JobID|JobName|User|Account|Partition|QOS|Submit|Start|End|Elapsed|Timelimit|State|NNodes"
    "|AllocTRES|ReqTRES|NodeList"
)
STEPS_SHOWN = 4

Rows = Sequence[dict[str, str]]


def dump_lines() -> Iterator[str]:
    """The costliest kind of dump, in which no row is a step that can be skipped."""
    rng, submit = random.Random(0), datetime(2024, 1, 1)
    yield f"{HEADER}\n"
    for job in range(ROWS):
        submit += timedelta(seconds=rng.randrange(60))
        start = submit + timedelta(seconds=rng.randrange(3600))
        run, nodes = timedelta(seconds=rng.randrange(86400)), 2 ** rng.randrange(7)
        tres = f"billing={rng.randrange(9999)},cpu={96 * nodes},gres/gpu={8 * nodes},node={nodes}"
        moments = "|".join(moment.isoformat() for moment in (submit, start, start + run))
        yield (
            f"{job + 1}|train-{job}|user{job % 300}|team{job % 20}|gpu|normal|{moments}|{run}"
            f"|2-00:00:00|COMPLETED|{nodes}|{tres}|{tres}|gpu[0001-{nodes:04}]\n"
        )


def time_import(folder: Path) -> None:
    dump = folder / "sacct.txt"
    with dump.open("w") as file:
        file.writelines(dump_lines())
    command = [sys.executable, "-m", "myriad_ops", "import", "jobs", str(dump), "--json"]
    command += ["--out", str(folder / "trace.csv")]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        jobs = json.load(process.stdout)["jobs"]
        usage = os.wait4(process.pid, 0)[2]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{jobs:,} jobs from {dump.stat().st_size / 1e6:.0f} MB, with --out (measured here)")
    print(f"  time    {time.perf_counter() - began:6.1f} s    target: under 60 s")
    print(f"  memory  {peak_bytes / 1e6:6.0f} MB   target: under 1,000 MB")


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


def score(folder: Path, table: str, shown: Callable[[Rows], Rows], label: str) -> list[object]:
    """Each source's runs on one system stand for one site."""
    sites = defaultdict(list)
    with (MEASUREMENTS / table).open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            sites[row["source"], row["system"]].append(row)
    errors = []
    for rows in sites.values():
        seen = shown(rows)
        unseen = [row for row in rows if row not in seen]
        if min(len(seen), len(unseen)) >= STEPS_SHOWN:
            errors.append(errors_on_unseen(folder, seen, unseen))
    before, after = map(statistics.fmean, zip(*errors, strict=True))
    better, worse = sum(a < b for b, a in errors), sum(a > b for b, a in errors)
    return [label, len(errors), percent(before), percent(after), better, worse]


def main() -> None:
    splits: Sequence[tuple[str, Callable[[Rows], Rows], str]] = (
        ("collectives.csv", lambda rows: rows[::2], "Every other collective row → the rest"),
        (
            "collectives.csv",
            lambda rows: [row for row in rows if row["op"] == "all_reduce"],
            "All-reduce → the other collectives",
        ),
        (
            "training.csv",
            lambda rows: random.Random(0).sample(rows, min(STEPS_SHOWN, len(rows))),
            f"{STEPS_SHOWN} step times → the site's other runs",
        ),
    )
    with tempfile.TemporaryDirectory() as name:
        print("Mean error on published rows that calibration never saw (target: lower after)")
        rows = [score(Path(name), *split) for split in splits]
        print(
            markdown_table(["Shown → tested", "Sites", "Before", "After", "Better", "Worse"], rows)
        )
        time_import(Path(name))


if __name__ == "__main__":
    main()
