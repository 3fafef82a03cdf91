import asyncio
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import myriad
from myriad.v1 import cluster_pb2, hardware_pb2, jobs_pb2, jobs_pb2_grpc, scheduler_pb2
from tests.servers import MIXED, eventually, gang

TRAIN = {
    "kind": "train",
    "model": "llama3-8b",
    "chips": 64,
    "global_batch": 64,
    "seq_len": 2048,
    "steps": 400,
}


def test_a_training_job_is_placed_run_and_watched(client):
    job = client.submit(TRAIN)
    events = list(client.watch(job.id))
    stored = [event.type for event in events if event.type != "progress"]
    assert stored == ["submitted", "started", "ended"]
    progress = [event.progress for event in events]
    assert progress == sorted(progress)

    job = client.job(job.id)
    assert (job.state, job.progress) == ("succeeded", 1)
    assert sum(share.chips for share in job.placement) == 64
    assert job.layout.tp * job.layout.pp * job.layout.dp * job.layout.cp == 64
    assert job.end_s - job.start_s == pytest.approx(400 * job.step_s + job.lost_s["checkpoints"])
    assert job.step_s <= job.runner_up.step_s
    assert job.spec.model.config["hidden_size"] == 4096
    eventually(lambda: client.cluster().chips_free == 192)


def test_a_deadline_that_has_passed_is_refused(client):
    ranged = TRAIN | {"chips": {"min": 8, "max": 8}}
    with pytest.raises(myriad.InvalidInput, match=r"deadline: 2020-03-01 .* has passed"):
        client.submit(ranged | {"deadline": "2020-03-01 09:00"})
    assert client.submit(ranged | {"deadline": "2999-03-01"}).spec.deadline_unix_s


def test_a_lora_job_and_four_replicas_each_show_a_runner_up(client):
    model = {"model": "llama3-70b", "simulate": True}
    lora = client.submit(TRAIN | model | {"kind": "finetune", "chips": 16, "steps": 10**6})
    replicas = client.submit(model | {"kind": "serve", "chips": 8, "replicas": 4})
    eventually(lambda: len(client.jobs(state="running")) == 2)
    lora, replicas = client.job(lora.id), client.job(replicas.id)
    assert lora.plan.step_s <= lora.runner_up.step_s
    assert min(replicas.plan.tpot_ms, replicas.runner_up.tpot_ms) > 0
    assert len({(share.gang, share.domain) for share in replicas.placement}) == 4
    assert client.cancel(replicas.id).state == "cancelled"
    eventually(lambda: client.cluster().chips_free == 192 - 16)


def test_a_watch_resumes_after_the_last_event_seen(client):
    job = client.wait(client.submit(gang(duration="1s")).id)
    assert [event.type for event in client.watch(job.id, after_sequence=2)] == ["ended"]
    assert list(client.watch(job.id, after_sequence=3)) == []


def test_a_wait_has_a_deadline(client):
    with pytest.raises(myriad.DeadlineExceeded):
        client.wait(client.submit(gang()).id, timeout_s=0.2)


def test_retries_with_one_request_id_make_one_job(client):
    spec = TRAIN | {"chips": 24, "global_batch": 48}
    with ThreadPoolExecutor(8) as threads:
        jobs = list(threads.map(lambda _: client.submit(spec, request_id="once"), range(8)))
    assert len({job.id for job in jobs}) == 1
    with pytest.raises(myriad.InvalidInput) as refused:
        client.submit(gang(), request_id="once")
    assert refused.value.reason == "REQUEST_ID_REUSED"


def test_validate_only_stores_nothing(client):
    before = len(client.jobs())
    assert client.submit(gang(), validate_only=True).state == "pending"
    assert client.submit(gang(999), validate_only=True).refusal.cause == "capacity"
    assert len(client.jobs()) == before


def test_pages_cover_every_job_once(client, server):
    ids = [client.submit(gang(1, tenant="vision")).id for _ in range(5)]
    metadata = [("authorization", f"Bearer {server.home.token_file.read_text().strip()}")]
    with grpc.insecure_channel(client.cluster().address) as channel:
        stub, seen, token = jobs_pb2_grpc.JobServiceStub(channel), [], ""
        filters = {"tenant": "vision", "state": "JOB_STATE_RUNNING", "page_size": 2}
        for _ in range(3):
            first_token = token
            page = stub.ListJobs(
                jobs_pb2.ListJobsRequest(page_token=token, **filters), 10, metadata
            )
            seen, token = [*seen, *(job.id for job in page.jobs)], page.next_page_token
        assert (seen, token) == (ids, "")
        for wrong in (first_token, "nonsense!"):
            with pytest.raises(grpc.RpcError) as refused:
                stub.ListJobs(jobs_pb2.ListJobsRequest(page_token=wrong), 10, metadata)
            assert refused.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_every_method_needs_a_token_except_health(client):
    with grpc.insecure_channel(client.cluster().address) as channel:
        for file in (jobs_pb2, cluster_pb2, hardware_pb2, scheduler_pb2):
            for service in file.DESCRIPTOR.services_by_name.values():
                for method in service.methods:
                    with pytest.raises(grpc.RpcError) as refused:
                        channel.unary_unary(f"/{service.full_name}/{method.name}")(b"", 10)
                    assert refused.value.code() is grpc.StatusCode.UNAUTHENTICATED
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health_pb2.HealthCheckResponse.SERVING


def test_a_tenant_sees_and_changes_only_its_own_jobs(client, server):
    theirs = client.submit(gang())
    with server.client(token=client.tokens.create("vision", "user", name="ci").token) as user:
        own = user.submit(gang())
        assert (own.tenant, own.submitted_by) == ("vision", "ci")
        assert {job.tenant for job in user.jobs()} == {"vision"}
        assert [tenant.name for tenant in user.cluster().tenants] == ["vision"]
        for call in (user.job, user.cancel, user.why, user.wait):
            with pytest.raises(myriad.NotFound):
                call(theirs.id)
        with pytest.raises(myriad.PermissionDenied):
            user.submit(gang(tenant="default"))
        with pytest.raises(myriad.PermissionDenied):
            user.apply_cluster(MIXED)
    with (
        server.client(token=client.tokens.create("vision", "viewer").token) as viewer,
        pytest.raises(myriad.PermissionDenied),
    ):
        viewer.cancel(own.id)


def test_raising_a_waiting_jobs_priority_preempts_for_it(client):
    victim = client.submit(gang(64, pool="hopper"))
    waiting = client.submit(gang(64, pool="hopper"))
    assert waiting.refusal.cause == "capacity"
    assert client.why(waiting.id).blocking_jobs == (victim.id,)
    client.update(waiting.id, priority=1)
    eventually(lambda: client.job(waiting.id).state == "running")
    assert (client.job(victim.id).state, client.job(victim.id).preemptions) == ("pending", 1)
    with pytest.raises(myriad.Conflict):
        client.update(waiting.id, priority=2)


def test_the_cluster_changes_while_jobs_run(client):
    running = client.submit(gang(64, pool="hopper"))
    waiting = client.submit(gang(8, "1s", pool="hopper"))
    kunlun, hopper = MIXED["pools"]
    grown = MIXED | {"pools": [kunlun | {"chips": 192}, hopper | {"chips": 72}]}
    preview = client.apply_cluster(grown, validate_only=True)
    assert "pool hopper: chips 64 → 72" in preview.changes
    assert client.cluster().chips == 192
    with pytest.raises(myriad.Conflict, match="Drain it first"):
        client.apply_cluster({"pools": [kunlun]})
    with pytest.raises(myriad.Conflict, match="has changed"):
        client.apply_cluster(grown, etag="stale")
    client.apply_cluster(grown, etag=client.cluster().etag)
    assert client.wait(waiting.id).state == "succeeded"
    assert client.job(running.id).attempts == 1


def test_a_waiting_job_that_a_change_dooms_is_named_and_rejected(client):
    client.submit(gang(128, preemptible=False))
    waiting = client.submit(gang(128, tenant="vision"))
    limited = MIXED | {"tenants": [MIXED["tenants"][0], {"name": "vision", "limit": 8}]}
    assert any(waiting.id in line for line in client.apply_cluster(limited).changes)
    assert client.wait(waiting.id).refusal.cause == "limit"


def test_a_drain_moves_a_job_and_usage_counts_both_leases(client):
    since_s = client.cluster().time_s
    job = client.submit(gang(8, pool="hopper", tenant="vision"))
    client.holds.create({"targets": [job.placement[0].tray], "mode": "drain"})
    eventually(lambda: client.job(job.id).attempts == 2)
    moved = client.cancel(job.id)
    assert moved.placement != job.placement
    eventually(lambda: not any(pool.chips_leased for pool in client.cluster().pools))
    (usage,) = client.usage(since_s=since_s)
    assert (usage.tenant, usage.pool, usage.jobs) == ("vision", "hopper", 1)
    assert 0 < usage.chip_hours <= 8 * (client.cluster().time_s - moved.start_s) / 3600
    assert usage.cost == pytest.approx(2.5 * usage.chip_hours)


def test_defragmenting_starts_the_job_that_waits(client):
    halves = [client.submit(gang(4, pool="hopper")) for _ in range(16)]
    client.cancel(halves[0].id)
    client.cancel(halves[2].id)
    eventually(lambda: client.cluster().chips_free == 128 + 8)
    waiting = client.submit(gang(8, pool="hopper"))
    assert len(client.defragment().moves) == 1
    assert client.job(waiting.id).refusal.cause == "topology"
    assert client.defragment(apply=True).applied
    eventually(lambda: len(client.jobs(state="running")) == 15)


def test_the_async_client_does_the_same(client, server):
    async def main():
        token = server.home.token_file.read_text()
        async with myriad.AsyncClient(client.cluster().address, token) as aio:
            jobs = await asyncio.gather(*(aio.submit(gang(1, "1s")) for _ in range(20)))
            ended = await asyncio.gather(*(aio.wait(job.id) for job in jobs))
            with pytest.raises(myriad.NotFound):
                await aio.job("job-999999")
            return {job.state for job in ended}

    assert asyncio.run(main()) == {"succeeded"}
