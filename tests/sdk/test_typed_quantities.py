"""Quantities with their units, as they stand in papers and quotations."""

import pytest

from myriad.errors import InvalidInput
from myriad.specs.cluster import PoolSpec
from myriad.specs.jobs import SimulatedServeSpec, TrainSpec

GIVEN = {
    TrainSpec: {"model": "m", "chips": 8, "global_batch": 8, "seq_len": 8, "tokens": 99},
    SimulatedServeSpec: {"model": "m", "chips": 8},
    PoolSpec: {"name": "a", "system": "dgx-h100", "chips": 8},
}


@pytest.mark.parametrize(
    ("spec", "field", "typed", "meant"),
    [
        (TrainSpec, "tokens", "2T tokens", 2 * 10**12),
        (TrainSpec, "tokens", "1.5 Trillion", 15 * 10**11),
        (TrainSpec, "seq_len", "8k", 8192),
        (TrainSpec, "seq_len", "128K tokens", 131_072),
        (TrainSpec, "seq_len", "200k", 200_000),
        (TrainSpec, "global_batch", "2k", 2048),
        (SimulatedServeSpec, "input_tokens", "2,000 tokens", 2000),
        (SimulatedServeSpec, "request_rate", "50/s", 50),
        (SimulatedServeSpec, "request_rate", "50 RPS", 50),
        (SimulatedServeSpec, "request_rate", "3,000 requests per minute", 50),
        (SimulatedServeSpec, "request_rate", "4.32M a day", 50),
        (SimulatedServeSpec, "request_rate", "0.5", 0.5),
        (PoolSpec, "price_per_chip_hour", "$2.10/hr", 2.1),
        (PoolSpec, "price_per_chip_hour", "USD 2.10 per GPU-hour", 2.1),
        (PoolSpec, "price_per_chip_hour", "$2.10/GPU/h", 2.1),
        (PoolSpec, "purchase_price_per_chip", "$35,000 each", 35_000),
        (PoolSpec, "purchase_price_per_chip", "1.2 million dollars", 1.2e6),
    ],
)
def test_a_unit_may_be_written(spec, field, typed, meant):
    assert getattr(spec(**GIVEN[spec] | {field: typed}), field) == meant


@pytest.mark.parametrize(
    ("spec", "field", "typed", "message"),
    [
        (TrainSpec, "global_batch", "4M", "sequences, not tokens"),
        (TrainSpec, "global_batch", "4194304 tokens", "sequences, not tokens"),
        (SimulatedServeSpec, "request_rate", "50/month", "requests a second"),
        (SimulatedServeSpec, "request_rate", "900 tokens/s", "requests a second"),
        (PoolSpec, "price_per_chip_hour", "€2.10", "dollars"),
        (PoolSpec, "price_per_chip_hour", "$1,500/month", "dollars"),
        (PoolSpec, "price_per_chip_hour", "$17/node-hour", "dollars"),
    ],
)
def test_another_unit_is_refused(spec, field, typed, message):
    with pytest.raises(InvalidInput, match=message):
        spec(**GIVEN[spec] | {field: typed})
