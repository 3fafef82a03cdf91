"""Whether runs fit in memory, on a published sweep in which many did not.

Aleph Alpha published 603 layouts of a 13B and a 65B model on A100s
(Aleph-Alpha/NeurIPS-WANT-submission-efficient-parallelization-layouts at e13c2cb). Their licence
keeps them out of this repository. `aleph_alpha/runs.csv` has them as a table for `myriad estimate`,
with no `step_s` for those that ran out of memory. Their framework is not a known stack, so it is
estimated as `pytorch`. No constant is fitted to them, but the terms of the memory model were chosen
with them in view. The runs use several kinds of kernel, which the estimate is not told.
"""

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
