import pytest

from myriad import Cause, InvalidInput
from myriad_hwsim.catalog import load_catalog
from tests.builders import Played, cluster, gang, train

TEAM = [{"name": "t", "quota": 8, "limit": 16}]


@pytest.mark.parametrize(
    ("fields", "cause", "needed", "available"),
    [
        ({"chips": 40}, Cause.CAPACITY, 40, 32),
        ({"chips": 16, "segment": 16}, Cause.TOPOLOGY, 16, 8),
        ({"chips": 24}, Cause.LIMIT, 24, 16),
        ({"chips": 16, "preemptible": False}, Cause.QUOTA, 16, 8),
        ({"chips": 8, "requires": "rocm"}, Cause.SOFTWARE, 0, 0),
    ],
)
def test_a_job_that_can_never_run_is_rejected_and_blocks_nobody(fields, cause, needed, available):
    jobs = [gang("never", tenant="t", priority=9, **fields), gang("next", 16, tenant="t")]
    played = Played(cluster(32, tenants=TEAM), jobs)
    never = played["never"]
    assert (never.state, never.attempt) == ("rejected", None)
    assert (never.refusal.cause, never.refusal.needed) == (cause, needed)
    assert never.refusal.available == available
    assert never.refusal.suggestion
    assert played["next"].start_s == 0


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (gang("x", 8, pool="b"), "unknown pool 'b'"),
        (gang("x", 8, tenant="defualt"), "Did you mean 'default'"),
        (train("x", 8, model="lama3-8b"), "Did you mean 'llama3-8b'"),
        (train("x", 8, kind="finetune"), "simulate: true"),
        ({"kind": "serve", "model": "llama3-8b"}, "no real work. Add `simulate: true`"),
    ],
)
def test_a_wrong_name_is_bad_input_rather_than_a_rejection(job, message):
    with pytest.raises(InvalidInput, match=message):
        Played(cluster(32), [job])


@pytest.mark.parametrize("system", list(load_catalog()), ids=lambda system: system.name)
def test_llama_8b_trains_on_64_chips_of_every_system_that_can_hold_it(system):
    job = Played(cluster(64, system.name), [train("t", 64)])["t"]
    # Weights, gradients and Adam's state take at least 16 bytes a parameter.
    if 64 * system.chip.memory_bytes > 16 * 8e9:
        assert job.state == "succeeded"
        assert job.end_s >= 100 * job.attempt.plan.step_s - 1e-3
    else:
        assert (job.state, job.refusal.cause) == ("rejected", Cause.MEMORY)
        assert job.refusal.needed > job.refusal.available > 0


def test_a_torus_job_must_be_a_valid_slice():
    job = Played(cluster(256, "tpu-v5p"), [gang("odd", 24)])["odd"]
    assert job.refusal.cause is Cause.TOPOLOGY
    assert "16 or 32" in job.refusal.suggestion


def test_a_gang_spans_all_of_its_pools():
    pools = [
        {"name": "a", "system": "dgx-h100", "chips": 32},
        {"name": "b", "system": "kunlun-32", "chips": 96},
    ]
    played = Played({"pools": pools}, [gang("both", 64, pools=["a", "b"])])
    assert {share.pool: share.count for _, share in played["both"].shares()} == {"a": 16, "b": 48}


def test_a_torus_gets_a_valid_slice_of_a_job_that_spans_pools():
    pools = [
        {"name": "a", "system": "dgx-h100", "chips": 512},
        {"name": "b", "system": "tpu-v5p", "chips": 256},
    ]
    played = Played({"pools": pools}, [gang("both", 256, pools=["a", "b"])])
    assert {share.pool: share.count for _, share in played["both"].shares()} == {"a": 192, "b": 64}
