"""Paired differences: each seed's variant less the same seed's baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal

from scipy.special import stdtrit

CONFIDENCE = 0.95
# A difference this small beside the figures themselves is the rounding of floats.
_ROUNDING = 1e-9

Verdict = Literal["higher", "lower", "no difference found", "too few seeds"]


@dataclass(frozen=True)
class Difference:
    mean: float
    # Between seeds. It and the confidence interval of the mean need two of them.
    sd: float | None
    low: float | None
    high: float | None
    # The mean as a share of the baseline's, unless that is zero.
    relative: float | None
    verdict: Verdict


@dataclass(frozen=True)
class VariantFigure:
    """One figure over the seeds. A seed has None where it has no such figure."""

    mean: float | None
    sd: float | None
    by_seed: list[float | None]
    difference: Difference | None


def figure(
    values: Sequence[float | None], baseline: Sequence[float | None] | None, exact: bool = False
) -> VariantFigure:
    """`exact` says that nothing was drawn at random, so that one seed settles the matter."""
    known = [value for value in values if value is not None]
    return VariantFigure(
        mean=fmean(known) if known else None,
        sd=stdev(known) if len(known) > 1 else None,
        by_seed=list(values),
        difference=None if baseline is None else _difference(values, baseline, exact),
    )


def _difference(
    values: Sequence[float | None], baseline: Sequence[float | None], exact: bool
) -> Difference | None:
    pairs = [
        (a, b) for a, b in zip(values, baseline, strict=True) if a is not None and b is not None
    ]
    if not pairs:
        return None
    gaps = [0.0 if math.isclose(a, b, rel_tol=_ROUNDING) else a - b for a, b in pairs]
    mean, base = fmean(gaps), fmean(b for _, b in pairs)
    relative = mean / base if base else None
    if len(gaps) == 1 and not exact:
        return Difference(mean, None, None, None, relative, "too few seeds")
    sd = stdev(gaps) if len(gaps) > 1 else 0.0
    margin = sd and float(stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2)) * sd / math.sqrt(len(gaps))
    low, high = mean - margin, mean + margin
    verdict: Verdict = "higher" if low > 0 else "lower" if high < 0 else "no difference found"
    return Difference(mean, sd, low, high, relative, verdict)
