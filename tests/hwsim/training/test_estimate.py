import math
import random
from dataclasses import replace
from functools import cache

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import Conditions, Pool, load_catalog
from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import (
    RECOMPUTES,
    SHARDINGS,
    Layout,
    Ranks,
    TrainingRun,
    estimate_step,
    frameworks,
    layout_problem,
    micro_batches,
)
from myriad_hwsim.training.bounds import StepBounds

CATALOG = load_catalog()
LLAMA = TrainingRun(builtin_shape("llama3-70b"), 8192, 256)
QWEN = TrainingRun(builtin_shape("qwen3-30b-a3b"), 4096, 256)


@cache
def ranks_of(system, chips):
    tray = CATALOG[system].chips_per_tray
    return Ranks(Pool("p", CATALOG[system], -(-chips // tray) * tray), range(chips))


def estimate(run, system="dgx-h100", **layout):
    return estimate_step(run, Layout(**layout), ranks_of(system, Layout(**layout).chips))


def random_case(generator):
    pick = generator.choice
    shape = builtin_shape(pick(["llama3-70b", "gpt-3.6b", "deepseek-v3-mtp", "gpt-oss-20b"]))
    run = TrainingRun(
        shape,
        pick([512, 8192]),
        pick([100, 2048]),
        method=pick(["pretrain", "full", "lora"]),
        framework=pick([None, *frameworks()]),
    )
    tp, pp, cp = pick([1, 2, 16]), pick([1, 2, 8]), pick([1, 2])
    ep = pick([1, 4, 16]) if shape.experts else 1
    choices = pick([1, 3]), pick([1, 4]), pick(SHARDINGS), pick(RECOMPUTES)
    layout = Layout(tp, pp, 256 // (tp * pp * cp), cp, ep, *choices, pick([True, False]))
    return random_case(generator) if layout_problem(run, layout) else (run, layout)


@pytest.mark.parametrize("system", [system.name for system in CATALOG])
def test_any_layout_on_any_system_adds_up_and_respects_its_bound(system):
    generator = random.Random(system)
    for _ in range(25):
        run, layout = random_case(generator)
        step = estimate_step(run, layout, ranks_of(system, 256))
        parts = (step.compute_s, *step.communication_by_axis_s.values(), step.bubble_s)
        assert min(parts) >= 0
        assert sum(parts) == pytest.approx(step.step_s)
        assert step.step_s_low < step.step_s < step.step_s_high < math.inf
        bounds = StepBounds(run, CATALOG[system], 256)
        least = bounds.least_layer_time(bounds.sequence_time(layout), layout.micro_batch)
        loose_s, tight_s = (
            bounds.step_s(layer, layout.pp, layout.vp, micro_batches(run, layout))
            for layer in (least, bounds.layer_time(layout, step.ranks))
        )
        assert 0 <= loose_s <= tight_s * (1 + 1e-9) <= step.step_s
        assert 0 < step.mfu < 0.9


@pytest.mark.parametrize(
    ("run", "sensible", "extreme"),
    [
        (LLAMA, {"tp": 8, "dp": 8}, {"tp": 16, "dp": 4}),
        (replace(LLAMA, seq_len=2048), {"tp": 8, "dp": 8}, {"tp": 8, "cp": 8}),
        (QWEN, {"dp": 64, "ep": 8, "micro_batch": 4}, {"dp": 64, "ep": 64, "micro_batch": 4}),
        (QWEN, {"dp": 64, "ep": 8, "micro_batch": 4}, {"tp": 4, "dp": 16, "micro_batch": 4}),
        (
            replace(LLAMA, seq_len=512),
            {"dp": 64, "sharding": "fsdp", "micro_batch": 4},
            {"dp": 64, "sharding": "fsdp", "micro_batch": 1},
        ),
    ],
    ids=["tp across domains", "tiny cp slices", "ep across domains", "tiny experts", "fsdp"],
)
def test_extremes_cost_dearly(run, sensible, extreme):
    assert estimate(run, **extreme).step_s > 1.25 * estimate(run, **sensible).step_s


def test_interleaving_trades_the_bubble_for_sends():
    def step_s(vp, batch):
        return estimate(replace(LLAMA, global_batch=batch), tp=4, pp=4, vp=vp).step_s

    assert step_s(vp=5, batch=8) < step_s(vp=1, batch=8)
    assert step_s(vp=20, batch=256) > step_s(vp=5, batch=256)


def test_what_the_run_asks_for_moves_the_time_the_right_way():
    def relative(layout=None, **change):
        changed = estimate(replace(LLAMA, **change), tp=8, pp=4, **layout or {})
        return changed.step_s / estimate(LLAMA, tp=8, pp=4).step_s

    assert 0.55 < relative(precision="fp8") < relative(precision="mxfp8") < 0.85
    assert 0.6 < relative(method="lora") < 0.8
    assert 1 < relative({"recompute": "selective"}) < 1.05
    assert 1.25 < relative({"recompute": "full"}) < 1.4
    assert relative({"flash_attention": False}) > 1.2


def test_the_busiest_replica_counts():
    even, uneven = (estimate(replace(LLAMA, global_batch=n), tp=8, dp=4) for n in (12, 9))
    assert uneven.step_s == even.step_s
    assert uneven.tokens_per_s == pytest.approx(0.75 * even.tokens_per_s)


def test_unmeasured_chips_say_so_and_have_the_widest_range():
    known, unlike = estimate(LLAMA, tp=8, dp=8), estimate(LLAMA, tp=16, dp=4)
    guess = estimate(LLAMA, "kunlun-64", tp=8, dp=8)
    assert [it.basis for it in (known, unlike, guess)] == [
        "calibrated",
        "extrapolated",
        "datasheet",
    ]
    known_spread, *wider = (it.step_s_high / it.step_s for it in (known, unlike, guess))
    assert known_spread < wider[0] < wider[1]


@pytest.mark.parametrize(
    ("run", "system", "layout", "reason"),
    [
        (QWEN, "mi325x", {"dp": 8, "ep": 8}, "experts under megatron-core on cdna3"),
        (replace(LLAMA, seq_len=2**17), "dgx-h100", {"tp": 8, "cp": 8}, "sequences about as long"),
        (replace(QWEN, global_batch=4096), "dgx-h100", {"dp": 4096, "ep": 8}, "as many chips"),
        (replace(QWEN, method="lora"), "dgx-h100", {"dp": 8, "ep": 8}, "fine-tuning of experts"),
        (replace(LLAMA, framework="pytorch"), "dgx-h100", {"tp": 8}, "the stack pytorch"),
    ],
)
def test_a_run_unlike_any_measured_says_how(run, system, layout, reason):
    step = estimate(run, system, **layout)
    assert step.basis == "extrapolated"
    assert reason in step.basis_reason


def test_a_slow_network_is_unlike_any_measured():
    ranks = Ranks(Pool("p", CATALOG["dgx-h100"], 64, nic_gbps_per_chip=25), range(64))
    assert "a network about as fast" in estimate_step(LLAMA, Layout(tp=8, dp=8), ranks).basis_reason


def test_a_precision_that_the_chip_lacks_is_refused():
    with pytest.raises(InvalidInput, match=r"dgx-a100-80g has no fp8.*bf16"):
        estimate(replace(LLAMA, precision="fp8"), "dgx-a100-80g", tp=8)


def test_a_layout_must_use_the_jobs_chips():
    with pytest.raises(InvalidInput, match="is 8, but the job has 16"):
        estimate_step(LLAMA, Layout(tp=8), ranks_of("dgx-h100", 16))


def test_placement_and_neighbours_matter():
    pool = Pool("p", CATALOG["dgx-h100"], 64, chips_per_pod=32, oversubscription=8)
    run, layout = replace(LLAMA, global_batch=8), Layout(tp=8, dp=4)
    packed = estimate_step(run, layout, Ranks(pool, range(32)))
    spread = estimate_step(run, layout, Ranks(pool, range(16, 48)))
    crowded = estimate_step(run, layout, Ranks(pool, range(16, 48), Conditions(uplink_share=0.5)))
    assert packed.step_s < spread.step_s < crowded.step_s
    assert packed.uplink_bytes_per_step == {}
    # A ring of four carries 3/4 of the 16-bit weights out of a pod twice: reduced, then gathered.
    expected = pytest.approx(2 * 0.75 * 2 * run.shape.parameters, rel=0.01)
    assert spread.uplink_bytes_per_step == {0: expected, 1: expected}


def test_a_cut_fabric_takes_for_ever_rather_than_no_number():
    pool = Pool("p", CATALOG["mi300x"], 8)
    cut = Conditions(broken_links=frozenset((0, peer) for peer in range(1, 8)))
    for layout in (Layout(tp=8), Layout(dp=8), Layout(pp=8, vp=2), Layout(tp=2, pp=4)):
        assert estimate_step(LLAMA, layout, Ranks(pool, range(8), cut)).step_s == math.inf
