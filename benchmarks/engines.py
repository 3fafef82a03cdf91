"""Myriad's engine beside llama.cpp, and what the gateway adds to llama.cpp's time.

Both have SmolLM2-135M on one thread, with greedy replies of up to 32 tokens. llama.cpp has the
weights at Q8, and Myriad's engine has them whole. Both are called through the gateway by the
`openai` client, in turn, for three rounds.
"""

import asyncio
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Figure, Inputs, measured, shown, span
from benchmarks.serving import TOKENS, TOPICS, WORDINGS, Endpoint, measure
from benchmarks.support.models import SMALL, serve
from benchmarks.support.overhead import Way, first_token
from benchmarks.support.servers import running, token_of

LLAMACPP = {"name": "llamacpp", "context_tokens": 256}
PAIRS = 100


def run(inputs: Inputs) -> Iterator[Figure]:
    inputs.program("llama-server")
    model = str(inputs.model(SMALL))
    # The stand-in's rows are too short to quantize.
    engine = LLAMACPP | inputs.size({"quantize": "q8_0"}, {})
    with running(inputs, None, "--tray-actors=0", "--cpus=4") as (server, client):
        serve(client, "theirs", model, engine=engine, concurrency=8, cpus=1)
        gateway = Way.through_gateway(server, client, "theirs")
        direct = Way.direct(server, "llama-server", "theirs")
        yield first_token("llama.cpp", gateway, direct, inputs.size(PAIRS, 2))
        serve(client, "ours", model, cpus=1)
        url = f"{client.cluster().http_url}/v1"
        ours, theirs = (Endpoint(url, token_of(server), name) for name in ("ours", "theirs"))
        for endpoint in (ours, theirs):
            asyncio.run(measure(endpoint, ["Warm up."], 4))
        yield from compare("Eight clients", ours, theirs, TOPICS[:8])
        yield from compare("One client", ours, theirs, TOPICS[8:])


def compare(case: str, ours: Endpoint, theirs: Endpoint, topics: list[str]) -> Iterator[Figure]:
    prompts = [[wording.format(topic.capitalize()) for topic in topics] for wording in WORDINGS]
    turns = [
        [asyncio.run(measure(it, each, TOKENS // 2)) for it in (ours, theirs)] for each in prompts
    ]
    for name, rounds in zip(
        ("Myriad's engine", "llama.cpp"), zip(*turns, strict=True), strict=True
    ):
        rates, first_s = (
            [it.tokens_per_s for it in rounds],
            median(it.first_token_s for it in rounds),
        )
        detail = f"{span(rates)}; the first after {shown(first_s, 's')}"
        yield measured(f"{case}: tokens a second, {name}", median(rates), detail=detail)
