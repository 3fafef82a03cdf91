"""Real jobs' step times correct the plans for their pool."""

import random
from concurrent.futures import Future

import numpy as np
import pytest

from myriad import PoolCorrections
from myriad.specs.loading import load_job
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks, estimate_step
from myriad_hwsim.training.estimate import step_parts_s
from myriad_kernel.core.decisions import NotReady
from myriad_kernel.store.records import Store
from myriad_modelbuilder.scheduler.learning.fitting import Run, fit
from myriad_modelbuilder.scheduler.learning.learner import Learner
from myriad_modelbuilder.scheduler.planning.corrections import corrected
from myriad_modelbuilder.scheduler.planning.workload import task_of
from myriad_modelbuilder.scheduler.solver import Solver
from tests.builders import Hosted
from tests.databases import on_both, open_database
from tests.modelbuilder.scheduler.queue.test_real_pools import Lab
from tests.real_training import report, small_gpt

CORES = {"name": "lab", "driver": "ray", "system": "cpu"}
TENANTS = [{"name": name, "quota": 1} for name in ("default", "vision", "speech", "newcomer")]
PINS = {"tp": 1, "pp": 1, "cp": 1, "sharding": "none", "recompute": "none"}
# Width, layers, seq_len, batch, and the measured CPU seconds of a step of examples/gpt on one core.
RECORDED = [
    (128, 2, 64, 16, 0.0488),
    (256, 2, 64, 8, 0.0746),
    (64, 2, 64, 16, 0.0201),
    (384, 2, 64, 8, 0.1550),
    (192, 3, 64, 8, 0.0685),
    (256, 4, 128, 4, 0.1528),
    (512, 2, 64, 4, 0.1354),
]


def spec_of(row, **fields):
    width, layers, seq_len, batch, _ = row
    layout = PINS | {"micro_batch": batch}
    return small_gpt(width, layers, seq_len=seq_len, global_batch=batch, layout=layout, **fields)


def train(lab, rows, tenant="default", slowdown=1.0, **fields):
    for row in rows:
        job = lab.submit_spec(spec_of(row, **fields), tenant)
        report(lab, job, 100, row[-1] * slowdown)
        lab.finish(job)


def plan(lab, row=RECORDED[-1], tenant="default"):
    spec = lab.kernel.admit(tenant, load_job(spec_of(row))).spec
    return lab.kernel.scheduler.preview(lab.state, tenant, spec)[0]


@pytest.fixture
def lab():
    return Lab([CORES], TENANTS, a=2, b=2)


def test_a_few_runs_predict_other_shapes(lab):
    train(lab, RECORDED[:1])
    assert plan(lab).basis == "datasheet"
    train(lab, RECORDED[1:4])
    for row in RECORDED[4:]:
        found = plan(lab, row)
        assert (found.basis, found.step_s) == ("observed", pytest.approx(row[-1], rel=0.25))
        assert found.step_s_low < found.step_s < found.step_s_high
        assert found.compute_s + found.communication_s + found.bubble_s == pytest.approx(
            found.step_s
        )
    assert lab.submit_spec(spec_of(RECORDED[-1])).running.plan.step_s == plan(lab).step_s


def test_a_job_that_was_waiting_is_planned_with_what_has_been_learnt(lab):
    train(lab, RECORDED[:1])
    running = lab.submit_spec(spec_of(RECORDED[1]) | {"chips": 4, "layout": PINS})
    waiting = lab.submit_spec(spec_of(RECORDED[2]))
    report(lab, running, 100, 0.05)
    lab.finish(running)
    assert waiting.running.plan.basis == "observed"


def test_a_slow_script_is_outvoted_however_often_it_runs(lab):
    train(lab, RECORDED[:4])
    before = plan(lab).step_s
    train(lab, RECORDED[:3] * 4, slowdown=5, command="python slow.py --again")
    assert plan(lab).step_s == pytest.approx(before, rel=0.15)


def test_one_tenant_skews_no_other_tenants_plans(lab):
    unlearnt = plan(lab, tenant="newcomer")
    train(lab, RECORDED[:4])
    own = plan(lab)
    train(lab, RECORDED[:4], "vision", slowdown=20)
    assert (plan(lab), plan(lab, tenant="newcomer")) == (own, unlearnt)
    assert plan(lab, tenant="vision").step_s > 10 * own.step_s
    train(lab, RECORDED[:4], "speech", slowdown=1.1)
    shared = plan(lab, tenant="newcomer")
    assert (shared.basis, shared.step_s) == ("observed", pytest.approx(own.step_s, rel=0.2))


def test_simulated_and_shared_chips_teach_nothing(lab):
    train(simulated := Hosted(system="cpu"), RECORDED[:3])
    train(shared := Lab(a=2), RECORDED[:3], gpus=0.5)
    assert simulated.state.observations.by_owner == shared.state.observations.by_owner == {}
    assert plan(simulated).basis == "datasheet"


@on_both
def test_observations_are_stored_bounded_and_varied(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("myriad_kernel.core.observations._MOST_OF_TENANT_IN_POOL", 6)
    train(lab, RECORDED[:3] + RECORDED[3:4] * 7, env={"KEY": "private"})
    store = Store(open_database(tmp_path / "myriad.db"))
    store.create(lab.state.spec)
    store.save(lab.state, lab.kernel.take_writes(), 0.0)
    (kept,) = store.load()[0].observations.by_owner.values()
    store.close()
    assert kept == lab.state.observations.by_owner["default", "lab"]
    assert len(kept) == 6 and len({each.measured_s for each in kept}) == 4
    assert kept[0].trays in (("lab/a",), ("lab/b",)) and "private" not in repr(kept)


def test_no_job_waits_for_a_refit(lab):
    class Busy(Solver):
        def answer(self, key, build):
            raise NotReady(Future())

    train(lab, RECORDED[:2])
    lab.kernel.scheduler.learner = Learner(Busy())
    with pytest.raises(NotReady):
        lab.run(1)
    assert [job.state for job in lab.state.jobs.values()] == ["running"]


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_finds_three_factors_among_outliers(seed):
    rng = random.Random(seed)
    factors = np.array([rng.uniform(0.8, 3), rng.uniform(0.3, 3), rng.uniform(0.5, 6)])
    parts = [tuple(rng.lognormvariate(0, 1.2) for _ in range(3)) for _ in range(20)]
    noise = [rng.lognormvariate(0, 0.03) * (4 if n % 5 == 0 else 1) for n in range(20)]
    found = fit([Run(n, it, it @ factors * noise[n]) for n, it in enumerate(parts)])
    assert found[:3] == pytest.approx(factors, rel=0.25)


def test_corrections_multiply_the_parts_of_a_step():
    pool = Pool("lab", load_catalog()["dgx-h100"], 16)
    factors = {"arithmetic": 1.3, "overhead": 0.2, "communication": 3.0}
    fitted = corrected(pool, [PoolCorrections(pool="lab", range_factor=1.2, **factors)])
    run = task_of(load_job(small_gpt(model="llama3-8b", global_batch=64, seq_len=2048)))
    for layout in (Layout(dp=16), Layout(tp=2, pp=4, dp=2), Layout(pp=16, recompute="full")):
        step_s = estimate_step(run, layout, Ranks(fitted, range(16))).step_s
        parts_s = step_parts_s(run, layout, Ranks(pool, range(16)))
        assert step_s == pytest.approx(np.dot(parts_s, list(factors.values())))
