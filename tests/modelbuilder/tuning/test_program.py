"""A tray's program as its node's agent runs it, with a stand-in for the tuning, and so no torch."""

import asyncio
from dataclasses import replace

from myriad_kernel.drivers.node.launch import Allocation, Launch
from myriad_kernel.drivers.node.ranks.rank import Rank, Surroundings
from myriad_kernel.drivers.node.sandbox import Sandbox
from myriad_modelbuilder.models.tuning.messages import (
    FAILED,
    OUTCOME,
    REQUEST,
    REQUEST_VARIABLE,
    Gang,
)
from myriad_modelbuilder.models.tuning.program import PYTHON_ARGUMENTS
from tests.modelbuilder.tuning.builders import order

# The second rank fails once it has met the first, which never ends.
STAND_IN = """
import os, sys, time, types

def tune(order, rank, scratch):
    from myriad.errors import InvalidInput
    (scratch / str(rank)).touch()
    while rank == 0 or not (scratch / "0").exists():
        time.sleep(0.01)
    raise InvalidInput(f"Rank {rank} on {os.environ['OMP_NUM_THREADS']} threads", "DIVERGED")

name = "myriad_modelbuilder.models.tuning.attempt"
sys.modules[name] = types.ModuleType(name)
sys.modules[name].tune = tune
"""


def test_it_starts_its_ranks_on_the_nodes_python_and_leaves_why_one_failed(tmp_path, tiny):
    """The node has no bubblewrap on its PATH, and only its PYTHONPATH leads to the stand-in."""
    (tmp_path / "sitecustomize.py").write_text(STAND_IN)
    node = Surroundings({"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path)})
    failing = replace(order(tmp_path / "job", tiny), gang=Gang((2,)))
    variables = {REQUEST_VARIABLE: REQUEST.dump_json(failing).decode()}
    launch = Launch(PYTHON_ARGUMENTS, failing.folder, variables, sandbox=Sandbox(is_on=False))

    async def run():
        rank = Rank(str(tmp_path), Allocation(threads=4), node)
        try:
            await rank.start(replace(launch, is_own_python=True))
            return await rank.wait()
        finally:
            await rank.stop(0.0)

    assert asyncio.run(run()).status == FAILED
    outcome = OUTCOME.validate_json((failing.folder / failing.gang.outcome_file).read_bytes())
    assert (outcome.error, outcome.reason) == ("Rank 1 on 2 threads", "DIVERGED")
