"""The kernel's handlers with no port and no trays: their limits, and callers' odd text."""

import asyncio
import random
from contextlib import closing, suppress
from unittest.mock import Mock

import pytest

from myriad import Conflict, InvalidInput, NotFound
from myriad.resources import EventType, Role
from myriad.specs.loading import load_cluster, load_job
from myriad.v1 import cluster_pb2, hardware_pb2, jobs_pb2
from myriad.wire.messages import to_message
from myriad_kernel.access import Call, Caller, Gate
from myriad_kernel.api import cluster as cluster_api
from myriad_kernel.api import hardware, jobs, paging, submitting
from myriad_kernel.api.requests import parsed, subject_of
from myriad_kernel.controller import Controller
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.decisions import Admission
from myriad_kernel.core.host import Host, Resources
from myriad_kernel.core.ids import number_in
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.store.database import open_database
from myriad_kernel.store.records import Store
from tests.builders import cluster
from tests.servers import gang

ADMIN = Caller("admin", "default", Role.ADMIN)
HOLD = cluster_pb2.CreateHoldRequest(spec={"targets": ["a/tray-1", "a/tray-2"]})


@pytest.fixture
def serve(tmp_path):
    """Runs `use(controller)`. Nothing is scheduled, since the trays never report."""

    async def run(use):
        registry = NodeRegistry.embedded(Resources())
        state, _ = store.load(Host(registry.capacity))
        scheduler = Mock(admit=lambda state, tenant, spec: Admission(spec), wake_s=lambda _: 1e9)
        scheduler.refusal.return_value = None
        driver = Mock(is_ready=False, needs_recovery=False, queue=None)
        driver.tasks.admit = lambda tenant, spec, job_id: spec
        driver.confirmed_s.return_value = driver.tasks.ready_replicas.return_value = 0
        controller = Controller(state, scheduler, store, driver, JobFolders(tmp_path), Clock(0, 1))
        turning = asyncio.create_task(controller.run())
        await use(controller)
        turning.cancel()

    with closing(Store(open_database(tmp_path / "db"))) as store:
        store.create(load_cluster(cluster(32, tenants=[{"name": "t", "quota": 8}])))
        yield lambda use: asyncio.run(run(use))


def submission(tenant="default"):
    return to_message(jobs_pb2.SubmitJobRequest, {"spec": load_job(gang(tenant=tenant))})


def test_a_tenant_with_too_many_jobs_holds_up_no_other(serve, monkeypatch):
    monkeypatch.setattr(submitting, "_MOST_JOBS_OF_TENANT", 2)

    async def use(controller):
        service = jobs.JobService(controller)
        for _ in range(2):
            await service.SubmitJob(submission("t"), ADMIN)
        with pytest.raises(Conflict, match="Tenant t has 2 jobs"):
            await service.SubmitJob(submission("t"), ADMIN)
        assert (await service.SubmitJob(submission(), ADMIN)).id == "job-3"
        await service.CancelJob(jobs_pb2.CancelJobRequest(id="job-1"), ADMIN)
        assert (await service.SubmitJob(submission("t"), ADMIN)).id == "job-4"

    serve(use)


def test_holds_and_injected_faults_are_limited(serve, monkeypatch):
    monkeypatch.setattr(cluster_api, "_MOST_HOLDS", 1)

    async def use(controller):
        service = cluster_api.ClusterService(controller, None, None, None, "", "")
        hold = await service.CreateHold(HOLD, ADMIN)
        assert subject_of(hold) == "hold-1: cordon a/tray-1, a/tray-2"
        with pytest.raises(Conflict, match="holds at most"):
            await service.CreateHold(HOLD, ADMIN)

        broken = hardware.HardwareService(controller, Mock(unrepaired=lambda: [None] * 1000), None)
        request = hardware_pb2.InjectFaultRequest(spec={"target": "a/tray-0"})
        with pytest.raises(Conflict, match="Repair some"):
            await broken.InjectFault(request, ADMIN)

    serve(use)


@pytest.mark.parametrize("count", [199, 200, 201])
def test_a_long_history_is_watched_whole_though_read_in_parts(serve, count):
    async def use(controller):
        service = jobs.JobService(controller)
        await service.SubmitJob(submission(), ADMIN)
        for _ in range(count - 2):
            controller.kernel._jobs.record(controller.find(1), EventType.UPDATED, "", 0)
        await service.CancelJob(jobs_pb2.CancelJobRequest(id="job-1"), ADMIN)
        events = service.WatchJob(jobs_pb2.WatchJobRequest(id="job-1"), ADMIN)
        assert [event.sequence async for event in events] == list(range(1, count + 1))

    serve(use)


def test_the_gate_forgets_links_that_were_withdrawn():
    gate, links = Gate(), {}
    gate.find_guests_with(links.get)

    async def visit(key):
        links.clear()
        links[key] = Caller("guest", "default", Role.USER, guest_of="app")
        async with gate.admitting(Call("http", "GET /", "local"), f"Bearer {key}"):
            pass

    for key in "abc":
        asyncio.run(visit(key))
    assert list(gate._guests) == ["c"]


def mutations(text, count):
    rng, odd = random.Random(0), ["", "-", "..", "/", " ", "\0", "=", "９", "²", "é", "9" * 5000]
    for _ in range(count):
        start = rng.randrange(len(text) + 1)
        yield text[:start] + rng.choice([*odd, *text]) + text[start + rng.randrange(3) :]


def test_mangled_names_ids_and_requests_are_read_rightly_or_refused(serve):
    async def use(controller):
        inventory = controller.state.inventory
        for target in mutations("a/tray-1..3", 1000):
            with suppress(InvalidInput):
                chips = inventory.find(target)
                assert 0 < chips == chips & inventory.all

    serve(use)
    for text in mutations("job-12", 1000):
        with suppress(NotFound):
            assert str(number_in(text, "job")) in text
    for token in mutations(paging.token_after(12, "filter"), 1000):
        with suppress(InvalidInput):
            assert paging.position(token, "filter") == 12
    for raw in mutations(submission().SerializeToString().decode("latin-1"), 1000):
        with suppress(InvalidInput):
            request = parsed(jobs_pb2.SubmitJobRequest, raw.encode("latin-1", "replace"))
            assert isinstance(subject_of(request), str)
