"""How closely default replays match histories that real Slurm ran.

They are those in `benchmarks/histories/` and `examples/what-if/`. Slurm 22.05 ran each for 3 to 25
minutes, with `priority/basic`, on 4 to 16 nodes of four stand-in GPUs that shared one busy
computer. The jobs only slept. Two histories have Slurm's default timers, and the rest a backfill
pass every second. That Slurm had no accounting database, so `support/slurm_histories.py`, which
defines the workloads, wrote `sacct`'s format from `scontrol show job`.

A replay follows the record job for job until two events in the same second fall in the other order,
and then only on average. So the histories whose jobs last only seconds match least well.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.harness import Figure, Inputs, at_least, at_most, simulated
from benchmarks.support.slurm_histories import GPUS_PER_NODE, WORKLOADS
from myriad.specs.loading import load_cluster
from myriad_modelbuilder.whatif.importers.traces import read_trace
from myriad_modelbuilder.whatif.replay.match import BARS, Match, match_of
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import QueueRules
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario

_HERE = Path(__file__).parent
# Not replayed until the rules were finished.
HELD_OUT = (
    "bursts",
    "no-limits",
    "short",
    "example",
    "short-again",
    "short-large",
    "short-waves",
    "short-niced",
)


def run(inputs: Inputs) -> Iterator[Figure]:
    most_error, least_correlation, _ = BARS["close"]
    held_out = HELD_OUT[: inputs.size(None, 1)]
    studied = [name for name in WORKLOADS if name not in HELD_OUT][: inputs.size(None, 1)]
    matches = {name: match_for(name) for name in (*held_out, *studied)}
    for group, names in (("Held out", held_out), ("Studied", studied)):
        errors = {name: abs(matches[name].mean_error or 0) for name in names}
        correlations = {name: matches[name].correlation or 0 for name in names}
        worst, least = max(names, key=errors.__getitem__), min(names, key=correlations.__getitem__)
        detail = f"`{worst}`; the median of {len(names)} is {median(errors.values()):.1%}"
        what = f"{group}: largest error in the mean wait"
        yield simulated(what, errors[worst], "%", at_most(most_error), detail)
        detail = f"`{least}`; the median is {median(correlations.values()):.3f}"
        what = f"{group}: lowest correlation by job"
        yield simulated(what, correlations[least], "", at_least(least_correlation), detail)
    ours = {name: match_for(name, "myriad") for name in matches}
    detail = f"of {len(matches)}, with {sum(match.jobs for match in matches.values()):,} jobs"
    for rules, each in (("Slurm's", matches), ("Myriad's", ours)):
        close = sum(match.verdict == "close" for match in each.values())
        yield simulated(f"Histories that match closely, by {rules} rules", close, detail=detail)


def match_for(name: str, queue: QueueRules | None = None) -> Match:
    workload, path = WORKLOADS[name], _HERE / f"histories/{name}.txt"
    trace = read_trace(_HERE.parent / "examples/what-if/sacct.txt" if name == "example" else path)
    sizes = dict.fromkeys(("chips_per_tray", "chips_per_domain"), GPUS_PER_NODE)
    chips = GPUS_PER_NODE * workload.nodes // workload.partitions
    pools = [
        {
            "name": f"part{index}",
            "system": "node",
            "chips": chips,
            "chips_per_pod": 2 * GPUS_PER_NODE,
        }
        for index in range(workload.partitions)
    ]
    systems = [{"name": "node", "extends": "dgx-h100", **sizes}]
    cluster = load_cluster({"pools": pools, "systems": systems})
    scenario = trace_scenario(trace.jobs, cluster, trace.slurm_origin_s)
    match = match_of(run_replay(replace(scenario, queue=queue)).replay)
    assert match is not None
    return match
