"""A newcomer's three commands, and the cost of a stored step.

The newcomer starts the server, adds the four documents of `examples/ask`, deploys it with
SmolLM2-360M, and waits for a whole answer. The models are already downloaded.
"""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.models import EMBEDDER, EXAMPLES, LARGE
from benchmarks.support.servers import command_s, running, wall_s
from myriad import Client
from myriad_toolkit import AppBuilder

RUNS = 50


def run(inputs: Inputs) -> Iterator[Figure]:
    inputs.model(EMBEDDER), inputs.model(LARGE)
    began_s = time.perf_counter()
    with running(inputs) as (server, client):
        home, example = server.home.root, EXAMPLES / "ask"
        laps_s = {
            "`up`": time.perf_counter() - began_s,
            "`knowledge add`": command_s(home, "knowledge", "add", "docs", example / "handbook"),
            "`app deploy`": command_s(home, "app", "deploy", example),
            "the answer": wall_s(ask, inputs, client),
        }
        detail = ", ".join(f"{lap} {shown(lap_s, 's')}" for lap, lap_s in laps_s.items())
        what = "From a folder of documents to a cited answer"
        yield measured(what, sum(laps_s.values()), "s", at_most(120), detail)
        yield measured("A run of one stored step, median", chain_s(inputs, client, 1), "ms")
        yield measured(
            "A run of 100 stored steps in a row, median", chain_s(inputs, client, 100), "ms"
        )


def ask(inputs: Inputs, client: Client) -> None:
    answer = client.apps.run("ask", text="How many days of leave do I get?")
    # A random model cites nothing.
    assert inputs.quick or any(citation.cited for citation in answer.citations), answer.text


def chain_s(inputs: Inputs, client: Client, length: int) -> float:
    chain = AppBuilder("chain").template("step0", "{{ text }}")
    for number in range(1, length):
        chain.template(f"step{number}", f"{{{{ step{number - 1} }}}}")
    client.apps.deploy(chain)
    runs = range(inputs.size(RUNS, 1))
    return median(wall_s(lambda: client.apps.run("chain", text="hello")) for _ in runs)
