"""Series that are worked out at each scrape, and the text that a caller gets of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from myriad_kernel.access import Caller

# By their labels' values, in the order of the labels' names.
Values = Mapping[Any, float]


def gauge(name: str, meaning: str, labels: str, values: Values) -> Metric:
    return _filled(GaugeMetricFamily(f"myriad_{name}", meaning, labels=labels.split()), values)


def counter(name: str, meaning: str, labels: str, values: Values) -> Metric:
    return _filled(CounterMetricFamily(f"myriad_{name}", meaning, labels=labels.split()), values)


def exposition(family: Metric, caller: Caller) -> bytes:
    """The one place where other tenants' series are left out."""
    family.samples = [
        sample
        for sample in family.samples
        if caller.may_see(sample.labels.get("tenant", caller.tenant))
        and not sample.name.endswith("_created")
    ]
    return generate_latest(_One(family))


@dataclass(frozen=True)
class _One:
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for key, value in values.items():
        family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], value)
    return family
