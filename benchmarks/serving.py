"""Tokens a second through the gateway, beside `transformers serve` on the same model.

Greedy replies of up to 64 tokens stream to the `openai` client, from each server in turn. Both have
SmolLM2-135M, one thread and the same prompts, which share only the template's system message. The
peer batches continuously. Each figure is the median of three rounds.
"""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
import openai

from benchmarks.harness import Figure, Inputs, Target, at_least, measured, shown, span
from benchmarks.support.models import SMALL, serve
from benchmarks.support.servers import running, token_of

TOPICS = [
    *("bicycles", "volcanoes", "bread", "the moon", "honey bees", "railways", "chess", "glass"),
    "rivers",
]
# Each round has its own wording, so that neither server has seen a prompt before.
WORDINGS = [
    "{}: explain the subject to a child, at length.",
    "{}: write a long essay on the history of this.",
    "{}: list twenty facts, and explain each of them.",
]
TOKENS = 64
START_S = 300
# Room for every request at once. Left alone, it sizes its cache by the host's free memory.
PEER_CACHE = ["--cb-num-blocks=64", "--cb-max-batch-tokens=512"]


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str
    model: str

    def client(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(base_url=self.url, api_key=self.key, max_retries=0)


@dataclass(frozen=True)
class Round:
    tokens_per_s: float
    first_token_s: float
    replies: dict[str, str]


def run(inputs: Inputs) -> Iterator[Figure]:
    model = inputs.model(SMALL)
    with running(inputs) as (server, client), transformers_serving(model) as theirs:
        serve(client, "bench", str(model))
        ours = Endpoint(f"{client.cluster().http_url}/v1", token_of(server), "bench")
        for endpoint in (ours, theirs):
            asyncio.run(measure(endpoint, [f"Warm up {n}." for n in range(8)], 4))
        yield from compare("Eight clients", (ours, theirs), TOPICS[:8], at_least(1.5))
        yield from compare("One client", (ours, theirs), TOPICS[8:], None)


def compare(
    case: str, endpoints: Sequence[Endpoint], topics: list[str], target: Target | None
) -> Iterator[Figure]:
    """The servers take turns, so that a change in the host's load falls on both."""
    turns = []
    for wording in WORDINGS:
        prompts = [wording.format(topic.capitalize()) for topic in topics]
        turns.append([asyncio.run(measure(each, prompts, TOKENS)) for each in endpoints])
    sides = list(zip(*turns, strict=True))
    ours, theirs = ([each.tokens_per_s for each in side] for side in sides)
    detail = f"{span(ours)}; the peer {shown(median(theirs))} ({span(theirs)})"
    yield measured(f"{case}: tokens a second", median(ours), detail=detail)
    yield measured(f"{case}: against the peer", median(ours) / median(theirs), "×", target)
    ours_s, theirs_s = (median(each.first_token_s for each in side) for side in sides)
    yield measured(
        f"{case}: to the first token", ours_s, "s", None, f"the peer {shown(theirs_s, 's')}"
    )
    same = [a.replies[prompt] == b.replies[prompt] for a, b in turns for prompt in a.replies]
    yield measured(f"{case}: replies identical to the peer's", sum(same), detail=f"of {len(same)}")


@contextmanager
def transformers_serving(model: Path) -> Iterator[Endpoint]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(model)]
    command += ["--continuous-batching", "--dtype=float32", "--device=cpu"]
    command += PEER_CACHE
    # Its command line would otherwise ask a package index for updates.
    offline = ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_UPDATE_CHECK", "HF_HUB_DISABLE_TELEMETRY")
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, "--host=127.0.0.1", f"--port={port}"],
            env=os.environ | dict.fromkeys((*offline, "OMP_NUM_THREADS"), "1"),
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            deadline = time.monotonic() + START_S
            while not answers(f"{url}/health"):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"transformers serve did not start:\n{log.read()[-2000:]}")
                time.sleep(0.5)
            yield Endpoint(f"{url}/v1", "none", str(model))
        finally:
            process.terminate()


def answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


async def measure(endpoint: Endpoint, prompts: list[str], tokens: int) -> Round:
    """A client for each prompt streams its reply. The time includes the prompts'."""
    replies, firsts_s, counts = dict.fromkeys(prompts, ""), [], {}

    async def ask(client: openai.AsyncOpenAI, prompt: str) -> None:
        asked_s = time.perf_counter()
        async for chunk in await client.chat.completions.create(
            model=endpoint.model,
            messages=[{"role": "user", "content": prompt}],
            temperature=0,
            max_tokens=tokens,
            stream=True,
            stream_options={"include_usage": True},
        ):
            if chunk.choices and (piece := chunk.choices[0].delta.content):
                if not replies[prompt]:
                    firsts_s.append(time.perf_counter() - asked_s)
                replies[prompt] += piece
            if chunk.usage:
                counts[prompt] = chunk.usage.completion_tokens

    async with endpoint.client() as client:
        began_s = time.perf_counter()
        await asyncio.gather(*(ask(client, prompt) for prompt in prompts))
        elapsed_s = time.perf_counter() - began_s
    return Round(sum(counts[prompt] for prompt in prompts) / elapsed_s, median(firsts_s), replies)
