"""Bills and budgets from a year of leases, in SQLite.

There are 1,000,000 leases of 200 users at 12 prices, with 2,000 still running. Each figure is the
least processor time of three tries. The server runs these queries in a thread.
"""

import random
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.harness import Figure, Inputs, measured
from myriad.dates import month_of
from myriad.v1.cluster_pb2 import GetUsageRequest
from myriad_kernel.api.usage import usage_page
from myriad_kernel.core.clock import Stretch, Timeline
from myriad_kernel.store.billing import Scope, bills
from myriad_kernel.store.database import open_database, transaction
from myriad_kernel.store.schema import rates, usage

LEASES, RUNNING, YEAR_S = 1_000_000, 2_000, 365 * 86400.0


def run(inputs: Inputs) -> Iterator[Figure]:
    engine, draw = open_database(inputs.scratch / "myriad.db"), random.Random(0)
    with transaction(engine) as connection:
        prices = ({"start_s": n * YEAR_S / 12, "price_per_chip_hour": 2 + n} for n in range(12))
        connection.execute(rates.insert(), [each | {"pool": "a", "speed": 1} for each in prices])
        numbers = range(1, LEASES + 1, inputs.size(1, 1000))
        for first in range(0, len(numbers), 10_000):
            rows = [_lease(number, draw) for number in numbers[first : first + 10_000]]
            connection.execute(usage.insert(), rows)
    timeline = Timeline((Stretch(0.0, 1.8e9, 1.0),))
    month = Scope(timeline, YEAR_S, dates=month_of(timeline.unix_s(YEAR_S - 30 * 86400)))
    page = GetUsageRequest(page_size=200)
    queries: dict[str, Callable[[], object]] = {
        "A month's bill by user": partial(bills, engine, month, "user"),
        "Its first 200 jobs": partial(usage_page, engine, month, "job", None, page),
        "The year's bill by month": partial(
            usage_page,
            engine,
            Scope(timeline, YEAR_S),
            "tenant",
            None,
            GetUsageRequest(monthly=True),
        ),
        "Measuring all budgets": partial(
            bills, engine, replace(Scope(timeline, YEAR_S), since_s=YEAR_S - 360)
        ),
    }
    for what, work in queries.items():
        yield measured(
            what,
            min(timeit.repeat(work, "gc.enable()", time.process_time, repeat=3, number=1)),
            "ms",
        )
    engine.dispose()


def _lease(number: int, draw: random.Random) -> dict[str, Any]:
    start_s, user = YEAR_S * number / (LEASES + 1), draw.randrange(200)
    end_s = min(start_s + draw.expovariate(1 / 3600), YEAR_S)
    return {
        "epoch": number,
        "job": number,
        "pool": "a",
        "chips": 8,
        "start_s": start_s,
        "tenant": f"team-{user % 20}",
        "owner": f"user-{user}",
        "end_s": None if number > LEASES - RUNNING else end_s,
    }
