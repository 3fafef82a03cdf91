"""What a serving job promises its callers, and how far it may grow and shrink to keep that."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from myriad.units import parse_duration_s, parse_number
from myriad.validation import Count, Duration, Seconds, Spec, Whole, field_error

MOST_REPLICAS = 1024
_RATE = re.compile(
    r"(?P<count>.*?) ?(?:[rq]ps|(?:req(?:uest)?s? ?)?(?:/|per |an? ) ?(?P<unit>[a-z]+))"
)


def _from_percent(value: Any) -> Any:
    if not isinstance(value, str) or not value.strip().endswith("%"):
        return value
    try:
        return float(value.strip().removesuffix("%")) / 100
    except ValueError:
        raise ValueError("should be a share such as 0.95 or 95%") from None


def _per_second(value: Any) -> Any:
    """Reads `50/s`, `50 rps`, `3,000 per minute` and `4M/day`."""
    if not isinstance(value, str):
        return value
    found = _RATE.fullmatch(value.strip().lower()[:100])
    try:
        period_s = parse_duration_s(f"1{found['unit']}") if found and found["unit"] else 1
        return parse_number(found["count"] if found else value) / period_s
    except ValueError:
        raise ValueError("should be requests a second, such as 50, or 3000/min") from None


RequestRate = Annotated[float, BeforeValidator(_per_second), Field(ge=0.001, le=1e6)]
Share = Annotated[float, BeforeValidator(_from_percent), Field(ge=0, le=1)]


class LatencyTarget(Spec):
    """`share` of requests get a first token within `ttft`, and the rest at a mean of `tpot`."""

    ttft: Duration = 10.0
    """From a request's arrival to its first token."""
    tpot: Duration | None = None
    """The mean time for each later token. Without it, plans assume 50 ms."""
    share: Annotated[float, BeforeValidator(_from_percent), Field(ge=0.5, le=0.999)] = 0.95
    """Of requests that must meet both."""


class Autoscale(Spec):
    """Bounds on a job's replicas. The last one stops only after `idle` without a request."""

    min_replicas: Whole = 0
    """With none running, a request waits for one to start."""
    max_replicas: Annotated[Count, Field(le=MOST_REPLICAS)]
    """The job starts with `replicas`, and grows to this."""
    idle: Seconds = 300.0
    """How long the last replica stays without a request."""

    def clamp(self, replicas: int) -> int:
        return min(max(replicas, self.min_replicas), self.max_replicas)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise field_error(
                "min_replicas", f"is above max_replicas, which is {self.max_replicas}"
            )
        return self
