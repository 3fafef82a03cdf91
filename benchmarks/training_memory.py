"""Whether runs fit in memory, on a published sweep in which many did not."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.harness import Figure, Inputs, at_most, measured
from myriad_hwsim import load_catalog
from myriad_hwsim.tables import estimate_table


def run(inputs: Inputs) -> Iterator[Figure]:
    _, rows = estimate_table(inputs.file("aleph_alpha/runs.csv"), load_catalog())
    failed, completed = (
        [row for row in rows if bool(row.measured) == ran] for ran in (False, True)
    )
    wrong = fmean(row.estimate["fits"] for row in failed)
    yield measured("Out of memory, but said to fit", wrong, "%", at_most(0.15), f"of {len(failed)}")
    wrong = fmean(not row.estimate["fits"] for row in completed)
    yield measured("Completed, but refused", wrong, "%", at_most(0.1), f"of {len(completed)}")
    errors = [row.errors["step_s"] for row in completed]
    detail = f"{fmean(error < 0 for error in errors):.0%} are predicted too fast"
    yield measured("Mean error of their step times", fmean(map(abs, errors)), "%", None, detail)
