from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest

from myriad.errors import InvalidInput
from myriad_modelbuilder.whatif.compare.findings import findings_of, run_trial

HISTORIES = Path(__file__).parents[4] / "benchmarks/histories"


def pools(*names):
    return {"pools": [{"name": name, "system": "dgx-h100", "chips": 16} for name in names]}


def test_the_verdict_is_on_the_history_as_it_was_and_variants_name_their_rules(load):
    quota = {"tenants": {"name": "vision", "quota": 8}}
    trace = str(HISTORIES / "mixed.txt")
    comparison = load({"queue": "myriad"}, quota, trace=trace, cluster=pools("a"), jitter="1h")
    findings = findings_of(comparison, [[run_trial(comparison, v, 0)] for v in range(3)])
    assert (findings.match.verdict, findings.match.queue) == ("close", "slurm")
    assert "take pool a's nodes for that size" in findings.match.notes[0]
    _, ours, with_quota = findings.variants
    assert (ours.changes, ours.caveats) == (("queue rules: slurm → myriad",), ())
    assert "have no `quota`, so this follows Myriad's" in with_quota.caveats[0]


def test_a_variant_says_when_jobs_lose_their_pool_or_cannot_use_a_new_one(load):
    variants = {"cluster": pools("part0", "b")}, pools("part2")
    trace = str(HISTORIES / "priorities.txt")
    _, renamed, grown = load(*variants, trace=trace, cluster=pools("part0", "part1")).variants
    assert {arrival.spec.pool for arrival in renamed.scenario.arrivals} == {"part0", None}
    assert "jobs of part1 run on any pool" in renamed.caveats[0]
    assert "none runs on part2" in grown.caveats[0]


def test_demand_copies_or_drops_the_selected_jobs(load):
    comparison = load(
        {"jobs": {"demand": 1.5}}, {"jobs": {"demand": 0.5, "where": {"tenant": "a"}}}, jitter=0
    )
    _, more, fewer = comparison.variants
    assert (more.changes, len(comparison.varied)) == (("80 jobs: demand 1.5×",), 1)

    def mean_jobs(variant, tenant):
        drawn = (comparison.scenario(variant, seed).arrivals for seed in range(20))
        return fmean(Counter(each.spec.tenant for each in arrivals)[tenant] for arrivals in drawn)

    assert mean_jobs(more, "a") == pytest.approx(60, abs=3)
    assert (mean_jobs(fewer, "a"), mean_jobs(fewer, "b")) == (pytest.approx(20, abs=3), 40)
    arrivals = comparison.scenario(more, 0).arrivals
    assert arrivals == comparison.scenario(more, 0).arrivals
    assert max(arrival.at_s for arrival in arrivals) == 79 * 600
    with pytest.raises(InvalidInput, match="multiplies to over 20"):
        load({"jobs": {"demand": 10}}, jobs={"demand": 10})
