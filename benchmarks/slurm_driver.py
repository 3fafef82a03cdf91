"""The same planned jobs on a half-full Slurm: with plain `sbatch`, and through Myriad.

Real Slurm 22.05 has 32 nodes of eight stand-in H100s, four under each leaf switch, with 4:1
uplinks. Each job is submitted twice to the same state. In the first case, other jobs hold a random
half of the nodes. In the second they hold all but four, and each ends 2 to 10 s after the submit.

The step times are Myriad's own predictions for the nodes that each job got. Others' load on the
uplinks is assumed: none, or each busy node's equal part. The program only prints the time, and all
nodes' agents start on this one host's cores.
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

from benchmarks.harness import Figure, Inputs, Missing, at_least, at_most, measured, simulated, span
from benchmarks.support import slurm_lab
from benchmarks.support.servers import running, wait_until
from benchmarks.support.slurm_lab import slurm
from myriad import Client
from myriad.specs.jobs import Layout, ModelJobSpec
from myriad.specs.loading import load_job
from myriad_hwsim.collectives import Conditions
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.drivers.slurm.hostlists import expand
from myriad_modelbuilder.scheduler.planning import Workload
from myriad_modelbuilder.scheduler.planning.planner import evaluate, shortlist, step_s_on
from myriad_modelbuilder.scheduler.planning.workload import resolve_model

LEAVES, NODES_PER_LEAF, GPUS = 8, 4, 8
NODES = [f"n{number:02}" for number in range(LEAVES * NODES_PER_LEAF)]
SEEDS = range(4)
# The model, the nodes and the batch.
JOBS = (("llama3-8b", 2, 64), ("mixtral-8x7b", 4, 128), ("llama3-70b", 8, 256))
# With these, four nodes are idle, and each other job ends so many seconds after the submit.
IDLE_WHEN_BUSY, ENDS_WALL_S = 4, (2.0, 10.0)
_STAMP = "date +%s.%N"


class Trial(NamedTuple):
    # Until Slurm gave it nodes, and until its program ran on the last of them.
    wait_s: float
    start_s: float
    leaves: int
    step_s: float
    # If every other job under its leaves used its own nodes' part of their uplinks.
    contended_step_s: float


def run(inputs: Inputs) -> Iterator[Figure]:
    if problem := slurm_lab.problem():
        raise Missing(problem)
    subprocess.run(
        slurm_lab.isolated(__name__, inputs.scratch, *inputs.size((), ("quick",))), check=True
    )
    found = json.loads((inputs.scratch / "trials.json").read_text())
    for case, pairs in found.items():
        plain, ours = ([Trial(*pair[side]) for pair in pairs] for side in (0, 1))
        yield from _figures(case, plain, ours)


def _figures(case: str, plain: Sequence[Trial], ours: Sequence[Trial]) -> Iterator[Figure]:
    pairs, has_targets = list(zip(plain, ours, strict=True)), case == "Half full"
    detail = f"plain {mean(t.leaves for t in plain):.2f}; {len(pairs)} jobs"
    yield measured(f"{case}: leaves spanned", mean(t.leaves for t in ours), "", None, detail)
    wait_s, plain_s = (mean(t.wait_s for t in side) for side in (ours, plain))
    target, detail = at_most(plain_s) if has_targets else None, f"plain {plain_s:.2f} s"
    yield measured(f"{case}: wait in Slurm's queue", wait_s, "s", target, detail)
    gains = [theirs.step_s / own.step_s for theirs, own in pairs]
    what, target = f"{case}: step time, plain ÷ Myriad's", at_least(1.01) if has_targets else None
    yield simulated(what, geometric_mean(gains), "×", target, span(gains, "×"))
    gains = [theirs.contended_step_s / own.contended_step_s for theirs, own in pairs]
    what = f"{case}: the same if others load the uplinks"
    yield simulated(what, geometric_mean(gains), "×", None, span(gains, "×"))
    if has_targets:
        added_s = [own.start_s - theirs.start_s for theirs, own in pairs]
        detail = f"{span(added_s, 's')}; plain takes {median(t.start_s for t in plain):.2f} s"
        what = "Added from submit to start, median"
        yield measured(what, median(added_s), "s", at_most(2), detail)


class Lab:
    """Its clock watches `squeue`, since Slurm's own times are whole seconds."""

    def __init__(self, folder: Path, client: Client) -> None:
        self._folder, self._client = folder, client
        self._pool: Pool = build_pools(client.cluster().spec)["gpu"]

    def pair(self, job: tuple[str, int, int], ends_s: dict[str, float]) -> list[Trial]:
        model, nodes, batch = job
        fields = {"kind": "train", "model": model, "chips": nodes * GPUS, "global_batch": batch}
        fields |= {"seq_len": 4096, "steps": 10_000, "command": _STAMP, "time_limit": "20h"}
        self._client.submit(fields, validate_only=True)  # Both sides start from a planned job.
        return [side(fields, nodes, ends_s) for side in (self._plain, self._through_myriad)]

    def _plain(self, fields: dict[str, Any], nodes: int, ends_s: dict[str, float]) -> Trial:
        """With the layout that is best on idle hardware, and the ranks in Slurm's order."""
        others, output = self._fill(ends_s), self._folder / "plain.out"
        output.unlink(missing_ok=True)
        shape = f"--nodes={nodes}", f"--gres=gpu:{GPUS}", "--ntasks-per-node=1", "--time=20:00:00"
        began_s = time.time()
        slurm("sbatch", "-p", "gpu", *shape, f"--output={output}", f"--wrap=srun {_STAMP}")
        wait_s, names = self._granted(others, ends_s, began_s)
        wait_until(lambda: output.exists() and len(_stamps(output.read_text())) == nodes)
        start_s = max(_stamps(output.read_text())) - began_s
        return Trial(wait_s, start_s, _leaves(names), *self._steps_s(fields, names, ends_s, None))

    def _through_myriad(self, fields: dict[str, Any], _: int, ends_s: dict[str, float]) -> Trial:
        others = self._fill(ends_s)
        began_s = time.time()
        job = self._client.submit(fields)
        wait_s, granted = self._granted(others, ends_s, began_s)
        ended = self._client.wait(job.id)
        assert ended.state == "succeeded" and ended.plan, ended.reason
        start_s = max(_stamps("".join(self._client.logs(job.id)))) - began_s
        names = [share.tray.partition("/")[2] for share in ended.placement]
        assert sorted(names) == granted
        steps_s = self._steps_s(fields, names, ends_s, ended.plan.layout)
        return Trial(wait_s, start_s, _leaves(names), *steps_s)

    def _steps_s(
        self, fields: dict[str, Any], names: list[str], busy: Iterable[str], layout: Layout | None
    ) -> list[float]:
        """On these nodes in this order, with the uplinks to itself and then with only its part."""
        spec = resolve_model(load_job(fields))
        assert isinstance(spec, ModelJobSpec)
        candidates = shortlist(workload := Workload.of(spec), (self._pool,), 0.0)
        assert isinstance(candidates, tuple)
        own, used = Counter(map(_leaf, names)), Counter(map(_leaf, {*names, *busy}))
        part = min(count / used[leaf] for leaf, count in own.items())
        chips = [NODES.index(name) * GPUS + gpu for name in names for gpu in range(GPUS)]
        alone, contended = ([Ranks(self._pool, chips, Conditions(it))] for it in (1.0, part))
        plans = ((each, evaluate(workload, each, alone).plan) for each in candidates)
        chosen, plan = next(pair for pair in plans if layout in (None, pair[1].layout))
        return [plan.step_s, step_s_on(workload, chosen, contended)]

    def _fill(self, ends_s: dict[str, float]) -> dict[str, str]:
        """The other users' jobs, by their node."""
        slurm("scancel", "--partition=gpu")
        wait_until(lambda: slurm("sinfo", "-h", "-p", "gpu", "-o", "%t") == "idle")
        options = "--parsable", "-p", "gpu", "-J", "other", f"--gres=gpu:{GPUS}", "-o", "/dev/null"
        others = {n: slurm("sbatch", *options, "-w", n, "--wrap=exec sleep 1d") for n in ends_s}
        wait_until(lambda: not slurm("squeue", "-h", "-t", "pending"))
        # Myriad looks at Slurm at most every two seconds, and either side starts on a quiet host.
        time.sleep(2.5)
        self._before = set(slurm("squeue", "-h", "-t", "all", "-o", "%i").split())
        return others

    def _granted(
        self, others: dict[str, str], ends_s: dict[str, float], began_s: float
    ) -> tuple[float, list[str]]:
        """Its time in Slurm's queue, during which the others end as planned, and its nodes."""
        queued_s = None
        while True:
            for node in [node for node in others if began_s + ends_s[node] < time.time()]:
                slurm("scancel", others.pop(node))
            newest = slurm("squeue", "-h", "-t", "all", "--sort=-i", "-o", "%i %N").split("\n")[0]
            id, _, nodes = newest.partition(" ")
            if id not in self._before:
                queued_s = queued_s or time.time()
                if nodes:
                    return time.time() - queued_s, expand(nodes, len(NODES))
            time.sleep(0.05)


def _stamps(text: str) -> list[float]:
    words = (word for word in text.split() if word.replace(".", "").isdecimal() and "." in word)
    return [float(word) for word in words]


def _leaves(names: Sequence[str]) -> int:
    return len(set(map(_leaf, names)))


def _leaf(name: str) -> int:
    return NODES.index(name) // NODES_PER_LEAF


def _measure(inputs: Inputs) -> dict[str, list[list[Trial]]]:
    folder, jobs = inputs.scratch, JOBS[: inputs.size(None, 1)]
    leaves = [
        NODES[first : first + NODES_PER_LEAF] for first in range(0, len(NODES), NODES_PER_LEAF)
    ]
    slurm_lab.start(folder / "lab", {"gpu": leaves}, {"gpu": GPUS})
    pool = {"name": "gpu", "driver": "slurm", "system": "dgx-h100", "oversubscription": 4}
    trusted = {"allow_commands": ["default"], "allow_unsandboxed": ["default"]}
    cluster = {"pools": [pool | {"work_dir": str(folder / "work")}], **trusted}
    found: dict[str, list[list[Trial]]] = {"Half full": [], "Nearly full": []}
    with running(inputs, cluster) as (_, client):
        lab = Lab(folder, client)
        for rng in map(random.Random, SEEDS[: inputs.size(None, 1)]):
            half = dict.fromkeys(rng.sample(NODES, len(NODES) // 2), float("inf"))
            found["Half full"] += [lab.pair(job, half) for job in jobs]
            busy = rng.sample(NODES, len(NODES) - IDLE_WHEN_BUSY)
            ends_s = {node: rng.uniform(*ENDS_WALL_S) for node in busy}
            found["Nearly full"].append(lab.pair(JOBS[-1], ends_s))
    return found


if __name__ == "__main__":
    given = Inputs(None, Path(sys.argv[1]), Path(sys.argv[1]), quick="quick" in sys.argv[2:])
    (given.scratch / "trials.json").write_text(json.dumps(_measure(given)))
