"""What `/metrics` says, and the series that Prometheus would make of it."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, web, token):
        bearer = {"authorization": f"Bearer {token}"}
        self.text = web.get("/metrics", headers=bearer).raise_for_status().text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        named = (each for each in self.samples if each.name == f"myriad_{name}")
        return sum(each.value for each in named if each.labels.items() >= labels.items())

    def series(self):
        def selector(name, labels):
            pairs = (f"{key}={json.dumps(value)}" for key, value in labels.items())
            return f'{name}{{instance="here",{",".join(pairs)}}}'

        return {selector(each.name, each.labels): each.value for each in self.samples}


def an_hour_like(before, after):
    """Gauges stay as they ended, and counters grow in each minute as they did between the two."""
    was = before.series()
    return {
        name: f"0+{value - was.get(name, 0):f}x60"
        if re.match(r"\w+_(total|bucket|count|sum)\{", name)
        else f"{value:f}x60"
        for name, value in after.series().items()
    }
