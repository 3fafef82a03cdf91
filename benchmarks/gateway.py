"""What the gateway adds to a fast engine's time, and whether a long queue adds more.

The engine is a stand-in on the server's machine: a first token at once, and another every 10 ms,
for 256 tokens. The 64 streams begin together. Figures are medians. A first token passes through two
HTTP parsers, the gate, validation and the node's agent, all in Python.
"""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support import paced_engine
from benchmarks.support.models import SMALL, serve
from benchmarks.support.overhead import STREAMS, Way, first_token, first_token_s, many_streams
from benchmarks.support.servers import running

ENGINE = "a stand-in at a GPU's pace"
STEP_S, TOKENS = 0.01, 256
PAIRS, ROUNDS = 300, 5
SWEEPS, SWEEP = 10, 1000
CLUSTER = {
    "pools": [{"name": "a", "system": "dgx-h100", "chips": 8}],
    "allow_commands": ["default"],
}


def run(inputs: Inputs) -> Iterator[Figure]:
    program = Path(paced_engine.__file__)
    engine = {"command": ["python", program.name, str(STEP_S)], "files": [str(program)]}
    with running(inputs, CLUSTER, "--tray-actors=0") as (server, client):
        model = str(inputs.model(SMALL))
        serve(client, "m", model, engine=engine, concurrency=STREAMS, preemptible=False)
        gateway, direct = (
            Way.through_gateway(server, client, "m"),
            Way.direct(server, program.name, "m"),
        )
        pairs = inputs.size(PAIRS, 2)
        yield first_token(ENGINE, gateway, direct, pairs)
        tokens, rounds = inputs.size((TOKENS, ROUNDS), (2, 1))
        yield from many_streams(ENGINE, server, gateway, direct, tokens, rounds)
        before_s = usual_s(gateway, pairs)
        for _ in range(SWEEPS):
            sweep = {"N": list(map(str, range(inputs.size(SWEEP, 1))))}
            client.submit({"kind": "command", "command": "true", "chips": 8, "sweep": sweep})
        behind_s = usual_s(gateway, pairs)
        what = f"A first token behind {SWEEPS * SWEEP:,} waiting commands, against none"
        detail = f"{shown(behind_s, 'ms')} against {shown(before_s, 'ms')}"
        yield measured(what, behind_s / before_s, "×", at_most(1.2), detail)


def usual_s(way: Way, calls: int) -> float:
    async def timed() -> list[float]:
        return [await first_token_s(way) for _ in range(calls)]

    return median(asyncio.run(timed()))
