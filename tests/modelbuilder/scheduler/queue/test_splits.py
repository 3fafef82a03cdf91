import pytest

from myriad_kernel.core.views import job_view
from tests.builders import Played, gang, train

POOLS = [
    {"name": "slow", "system": "kunlun-32", "chips": 32},
    {"name": "fast", "system": "dgx-h100", "chips": 32},
]
BOTH = ["slow", "fast"]


def job(name, **fields):
    layout = {"cp": 1, "pp": 1, "recompute": "none", "micro_batch": 1}
    return train(name, 32, "llama3.2-1b", pools=BOTH, layout=layout, global_batch=256, **fields)


def shares(job):
    return [share.count for _, share in job.shares()]


@pytest.fixture(scope="module")
def played():
    """One replay, so that the shape is planned once."""
    jobs = [
        job("idle"),
        gang("other", 24, pool="fast", at="1h"),
        job("squeezed", at="61m"),
        job("limited", at="90m", steps=1000, time_limit="10m"),
    ]
    return Played({"pools": POOLS}, jobs)


def test_a_job_leans_toward_the_faster_pool(played):
    assert shares(played["idle"]) == [8, 24]
    split = job_view(played["idle"], played.now_s, None).split
    assert split.startswith("8 of slow + 24 of fast: the fastest of 3 splits, ")


def test_a_job_leans_toward_the_freer_pool_and_starts_at_once(played):
    squeezed = played["squeezed"]
    assert (shares(squeezed), squeezed.start_s) == ([24, 8], squeezed.submit_s)
    assert squeezed.attempt.step_s > 1.2 * played["idle"].attempt.step_s
    assert squeezed.attempt.split.endswith("faster, but pool fast had only 8 chips free for it.")


def test_a_job_waits_for_a_split_that_ends_within_its_time_limit(played):
    assert 1000 * played["squeezed"].attempt.step_s > 600
    assert (played["limited"].state, played["limited"].start_s) == ("succeeded", 7200)


def test_a_gang_follows_the_pools_sizes_unless_one_is_short():
    jobs = [gang("first", 16, pools=BOTH), gang("other", 16, pool="fast")]
    jobs += [gang("second", 32, pools=BOTH), gang("third", 32, pools=BOTH)]
    played = Played({"pools": POOLS}, jobs, until=1)
    assert [shares(played[name]) for name in ("first", "second")] == [[8, 8], [24, 8]]
    assert played.why("second").summary.endswith(
        "It has 24 of slow + 8 of fast. 16 of slow + 16 of fast would follow the pools' sizes, "
        "but pool fast had only 8 chips free for it."
    )
    assert played.why("third").refusal.message.endswith(
        "That is for 16 of slow + 16 of fast. It would also take 24 + 8, 8 + 24."
    )
