"""Builders for simulated fleets and their requests."""

from functools import cache

import numpy as np

from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad_hwsim import Pool, ServingLayout, ServingLoad, load_catalog
from myriad_hwsim.models import builtin_shape
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage, simulate
from myriad_modelbuilder.whatif.serving.traffic import Requests

TARGET = LatencyTarget()


@cache
def design(model="llama3-70b", tp=4, pp=1, ep=1, concurrency=None, precision="bf16"):
    pool = Pool("a", load_catalog()["dgx-h100"], 256, price_per_chip_hour=2)
    load = ServingLoad(builtin_shape(model), 1024, 256, concurrency, precision)
    return ReplicaDesign(load, ServingLayout(tp, pp, ep), pool, range(tp * pp))


def requests(*rows):
    """Each row is an arrival, and tokens in and out."""
    arrival_s, prompts, replies = zip(*rows, strict=True)
    return Requests(np.array(arrival_s, dtype=float), np.array(prompts), np.array(replies))


def at_rates(*spells, tokens=(2048, 16), seed=0):
    """Each spell is a length in seconds, and requests a second."""
    random, start_s, times = np.random.default_rng(seed), 0, []
    for length_s, rate in spells:
        times += sorted(random.uniform(start_s, start_s + length_s, round(length_s * rate)))
        start_s += length_s
    return requests(*((time_s, *tokens) for time_s in times))


def fixed(traffic, replicas=1, kind=None, target=TARGET):
    return simulate(Fleet((FleetStage(kind or design(), replicas),)), traffic, target)


def autoscaled(traffic, first=1, start_up_s=10, kind=None, target=TARGET, **bounds):
    bounds = Autoscale(**{"max_replicas": 32} | bounds)
    fleet = Fleet((FleetStage(kind or design(), first),), autoscale=bounds, start_up_s=start_up_s)
    return simulate(fleet, traffic, target)
