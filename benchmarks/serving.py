"""Tokens a second through the gateway, beside `transformers serve` on the same model.

    python -m benchmarks.serving MODEL_FOLDER

Both servers get one thread, fp32, the same prompts and the same client. They take turns, so that
a change in the host's load falls on both.
"""

import argparse
import asyncio
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import openai

from benchmarks.common import report
from myriad_ops.server.child import ChildServer

TOPICS = [
    *("bicycles", "volcanoes", "bread", "the moon", "honey bees", "railways", "chess", "glass"),
    *("rivers", "printing", "coffee", "bridges", "deserts", "violins", "maps", "penguins"),
]
# Each round has its own wording, so that neither server has seen a prompt before.
WORDINGS = [
    "{}: explain the subject to a child, at length.",
    "{}: write a long essay on the history of this.",
    "{}: list twenty facts, and explain each of them.",
    "{}: write a long story in which this plays a part.",
    "{}: describe in detail how one might study this.",
]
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


@contextmanager
def myriad_serving(model: Path) -> Iterator[Endpoint]:
    with tempfile.TemporaryDirectory() as home, ChildServer(Path(home)) as server:
        with server.client() as client:
            url = client.cluster().http_url
        command = [sys.executable, "-m", "myriad_ops", "serve", model, "--name=bench", "--wait"]
        subprocess.run(
            command, env=os.environ | {"MYRIAD_HOME": home}, check=True, stdout=subprocess.DEVNULL
        )
        yield Endpoint(f"{url}/v1", server.home.token_file.read_text().strip(), "bench")


@contextmanager
def transformers_serving(model: Path, options: Sequence[str]) -> Iterator[Endpoint]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(model)]
    command += ["--continuous-batching", "--dtype=float32", "--device=cpu"]
    command += options or PEER_CACHE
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
                    sys.exit(f"transformers serve did not start:\n{log.read()[-2000:]}")
                time.sleep(0.5)
            yield Endpoint(f"{url}/v1", "none", str(model))
        finally:
            process.terminate()


def answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


async def measure(endpoint: Endpoint, prompts: list[str], clients: int, tokens: int) -> Round:
    """Each client streams a reply, then takes the next prompt. The time includes the prompts'."""
    todo, replies, firsts_s, counts = iter(prompts), {}, [], []

    async def work(client: openai.AsyncOpenAI) -> None:
        for prompt in todo:
            asked, pieces = time.perf_counter(), []
            async for chunk in await client.chat.completions.create(
                model=endpoint.model,
                messages=[{"role": "user", "content": prompt}],
                temperature=0,
                max_tokens=tokens,
                stream=True,
                stream_options={"include_usage": True},
            ):
                if chunk.choices and (piece := chunk.choices[0].delta.content):
                    if not pieces:
                        firsts_s.append(time.perf_counter() - asked)
                    pieces.append(piece)
                if chunk.usage:
                    used = chunk.usage.completion_tokens
            counts.append(used)
            replies[prompt] = "".join(pieces)

    async with endpoint.client() as client:
        start = time.perf_counter()
        await asyncio.gather(*(work(client) for _ in range(clients)))
        elapsed_s = time.perf_counter() - start
    return Round(sum(counts) / elapsed_s, statistics.median(firsts_s), replies)


def compare(
    endpoints: dict[str, Endpoint], topics: list[str], clients: int, rounds: int, tokens: int
) -> None:
    results: dict[str, list[Round]] = {name: [] for name in endpoints}
    for wording in WORDINGS[:rounds]:
        prompts = [wording.format(topic.capitalize()) for topic in topics]
        for name, endpoint in endpoints.items():
            results[name].append(asyncio.run(measure(endpoint, prompts, clients, tokens)))
    print(f"{clients} at once, replies of up to {tokens} tokens, median of {rounds} rounds")
    medians = []
    for name, measured in results.items():
        rates = [one.tokens_per_s for one in measured]
        medians.append(statistics.median(rates))
        report(f"{name}: tokens/s ({min(rates):.1f} to {max(rates):.1f})", f"{medians[-1]:.1f}")
        first_s = statistics.median(one.first_token_s for one in measured)
        report(f"{name}: to the first token", f"{first_s:.2f} s")
    report("ratio", f"{medians[0] / medians[1]:.2f}", "1.5" if clients == 8 else "")
    ours, theirs = ([r.replies for r in measured] for measured in results.values())
    same = [a[prompt] == b[prompt] for a, b in zip(ours, theirs, strict=True) for prompt in a]
    report("identical replies", f"{sum(same)} of {len(same)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a chat model's folder")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, len(WORDINGS) + 1))
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument(
        "--peer-option", action="append", default=[], help="for transformers serve's cache"
    )
    options = parser.parse_args()
    model = options.model.absolute()
    with myriad_serving(model) as ours, transformers_serving(model, options.peer_option) as theirs:
        endpoints = {"Myriad": ours, "transformers serve": theirs}
        for endpoint in endpoints.values():
            asyncio.run(measure(endpoint, [f"Warm up {n}." for n in range(8)], 8, 4))
        compare(endpoints, TOPICS[:8], 8, options.rounds, options.tokens)
        compare(endpoints, TOPICS[8:9], 1, options.rounds, options.tokens)


if __name__ == "__main__":
    main()
