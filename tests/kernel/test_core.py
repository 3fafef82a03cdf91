"""The kernel by itself, given decisions that no good scheduler would make."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from myriad import Conflict, HoldSpec
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.core.attempts import CheckpointPolicy
from myriad_kernel.core.decisions import Admission, BadDecision, Preempt, Start
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.leases import Share
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.records import Submission
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Outcome, RunEnded, StartRun
from myriad_kernel.drivers.simulated.host import TrayHost
from myriad_kernel.store.records import Store
from myriad_kernel.store.schema import metadata
from tests.builders import cluster
from tests.databases import on_both, open_database
from tests.servers import gang


@pytest.fixture
def kernel():
    spec = load_cluster(cluster(32, tenants=[{"name": "t", "quota": 8, "limit": 16}]))
    return Kernel(ClusterState(spec), scheduler=None)


def submit(kernel, chips=8, **fields):
    return kernel.submit("t", Admission(load_job(gang(chips, **fields))), Submission("test"), 0)


def start(kernel, job, chips):
    share = Share.of(kernel.state.inventory.pools["a"], chips)
    kernel.commit(Start(job, ((share,),), 100.0, 0, CheckpointPolicy(600)), 0)
    return job


@pytest.mark.parametrize(
    ("fields", "chips", "problem"),
    [
        ({}, range(4, 12), "not free"),
        ({}, range(28, 36), "not free"),
        ({}, range(8, 12), "not the whole job"),
        ({"segment": 8}, range(12, 20), "segment"),
        ({"chips": 16}, range(8, 24), "tenant"),
    ],
)
def test_a_bad_start_is_refused_whole(kernel, fields, chips, problem):
    start(kernel, submit(kernel), range(8))
    job = submit(kernel, **fields)
    with pytest.raises(BadDecision, match=problem):
        start(kernel, job, chips)
    assert (job.state, kernel.state.leased) == ("pending", 0xFF)


def test_a_preemption_with_one_protected_job_stops_nobody(kernel):
    soft = start(kernel, submit(kernel), range(8))
    firm = start(kernel, submit(kernel, preemptible=False), range(8, 16))
    with pytest.raises(BadDecision):
        kernel.commit(Preempt((soft, firm), "no"), 1)
    assert soft.state == "running"


def test_chips_stay_leased_until_the_trays_confirm(kernel):
    job = start(kernel, submit(kernel), range(8))
    kernel.cancel(job, "test", 1)
    assert (job.state, kernel.state.leased) == ("cancelled", 0xFF)
    for _ in range(2):
        kernel.handle(RunEnded(job.attempt.leases[0].epoch, 2, Outcome.FINISHED), 2)
    assert (job.state, kernel.state.leased, kernel.state.jobs) == ("cancelled", 0, {})


@pytest.mark.parametrize("epochs", [(1, 2), (2, 1)])
def test_a_newer_epoch_fences_an_older_one(epochs):
    host = TrayHost(0b11, make_racks=None)
    for epoch in epochs:
        host.obey(StartRun(epoch, 0b11, ProgressRate(0, 0, 10), 99, 600), 0)
    ended = [(report.epoch, report.outcome) for report in host.reports(10)]
    assert ended == [(1, Outcome.STOPPED), (2, Outcome.FINISHED)]


@on_both
def test_what_is_stored_comes_back_the_same(kernel, tmp_path):
    running, stopping = (start(kernel, submit(kernel), range(n, n + 8)) for n in (0, 16))
    kernel.cancel(stopping, "test", 1)
    kernel.cancel(done := submit(kernel), "test", 1)
    kernel.add_hold(HoldSpec(targets=["a/tray-3"]), 1)
    store = Store(open_database(tmp_path / "db"))
    store.create(kernel.state.spec)
    store.save(kernel.state, kernel.take_writes(), 5.0)
    state, time_s = store.load()
    assert (time_s, state.counters) == (5.0, kernel.state.counters)
    assert (state.leased, state.free(5)) == (kernel.state.leased, kernel.state.free(5))
    assert state.accounts == kernel.state.accounts
    assert list(state.jobs) == [running.number, stopping.number]
    assert state.jobs[running.number].attempt == running.attempt
    assert store.job(done.number).state == "cancelled"
    store.close()


def test_migrations_build_the_schema_and_a_newer_one_is_refused(tmp_path):
    engine = open_database(tmp_path / "db")
    with engine.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    engine.dispose()
    with pytest.raises(Conflict, match="newer Myriad"):
        open_database(tmp_path / "db")
