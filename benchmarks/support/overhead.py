"""What the gateway adds to an engine's time. The same process is called with it and without.

The client does next to nothing, so that its own time hides none of the gateway's.
"""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import median
from urllib.parse import urlsplit

import psutil

from benchmarks.harness import Figure, at_most, measured, shown, span
from benchmarks.support.servers import cpu_s, token_of
from myriad import Client
from myriad_ops.server.child import ChildServer

STREAMS = 64
_TEXT = re.compile(rb'"content": ?"[^"]')
_USAGE = re.compile(rb'"completion_tokens": ?(\d+)')


@dataclass(frozen=True)
class Way:
    # A port of the loopback, or a socket's path.
    address: int | str
    key: str
    model: str

    @classmethod
    def through_gateway(cls, server: ChildServer, client: Client, model: str) -> "Way":
        return cls(urlsplit(client.cluster().http_url).port or 0, token_of(server), model)

    @classmethod
    def direct(cls, server: ChildServer, program: str, model: str) -> "Way":
        """Into the sandbox of the server's one engine that has `program` in its command."""
        family = psutil.Process(server.process.pid).children(recursive=True)
        (engine,) = (each for each in family if program in each.cmdline()[:2])
        given = engine.environ()
        path = f"/proc/{engine.pid}/root{given['MYRIAD_ENGINE_SOCKET']}"
        return cls(path, given["MYRIAD_ENGINE_KEY"], model)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator["Connection"]:
        if isinstance(self.address, int):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.address)
        else:
            reader, writer = await asyncio.open_unix_connection(self.address)
        try:
            yield Connection(self, reader, writer)
        finally:
            writer.close()


@dataclass(frozen=True)
class Connection:
    way: Way
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, prompt: str, tokens: int) -> tuple[float, int]:
        """The time to the first token, and the tokens in all."""
        fields = {"model": self.way.model, "messages": [{"role": "user", "content": prompt}]}
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        body = json.dumps(fields | streamed | {"max_tokens": tokens, "temperature": 0})
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        more = f"Content-Type: application/json\r\nAuthorization: Bearer {self.way.key}"
        began_s, first_s, seen = time.perf_counter(), 0.0, b""
        self.writer.write(f"{head}\r\n{more}\r\n\r\n{body}".encode())
        while not seen.endswith(b"\r\n0\r\n\r\n"):
            if not (data := await self.reader.read(2**16)) or b'{"error"' in data:
                raise RuntimeError(f"The reply broke off: {(seen + data)[-500:]!r}")
            seen = seen[-2000:] + data
            if not first_s and _TEXT.search(seen):
                first_s = time.perf_counter() - began_s
        return first_s, int(_USAGE.findall(seen)[-1])


async def first_token_s(way: Way) -> float:
    """On a connection that is open already."""
    async with way.connected() as connection:
        await asyncio.sleep(0.005)
        return (await connection.ask("Say hello.", 2))[0]


def first_token(engine: str, gateway: Way, direct: Way, pairs: int) -> Figure:
    async def timed() -> list[tuple[float, float]]:
        return [(await first_token_s(gateway), await first_token_s(direct)) for _ in range(pairs)]

    times_s = asyncio.run(timed())
    detail = f"{shown(median(alone_s for _, alone_s in times_s), 'ms')} without it"
    added_s = median(through_s - alone_s for through_s, alone_s in times_s)
    return measured(f"Added to a first token of {engine}", added_s, "ms", at_most(0.002), detail)


async def all_streams(way: Way, tokens: int) -> tuple[float, int]:
    """They all begin at once. The time until the last has ended, and their tokens."""

    async def one(number: int) -> int:
        async with way.connected() as connection:
            return (await connection.ask(f"Tell a long story about the number {number}.", tokens))[
                1
            ]

    began_s = time.perf_counter()
    counts = await asyncio.gather(*map(one, range(STREAMS)))
    return time.perf_counter() - began_s, sum(counts)


def many_streams(
    engine: str, server: ChildServer, gateway: Way, direct: Way, tokens: int, rounds: int
) -> Iterator[Figure]:
    process = psutil.Process(server.process.pid)
    asyncio.run(all_streams(gateway, 2))
    rates: dict[Way, list[float]] = {gateway: [], direct: []}
    token_cpu_s = []
    for turn in range(rounds):
        for way in (gateway, direct)[:: -1 if turn % 2 else 1]:
            before_s = cpu_s(process)
            took_s, count = asyncio.run(all_streams(way, tokens))
            rates[way].append(count / took_s)
            token_cpu_s += [(cpu_s(process) - before_s) / count] * (way is gateway)
    added = [alone / through - 1 for through, alone in zip(*rates.values(), strict=True)]
    detail = f"{span(added, '%')}; {shown(median(rates[direct]))} tokens a second without it"
    what = f"Added to the time of {STREAMS} streams of {engine}"
    yield measured(what, median(added), "%", at_most(0.05), detail)
    yield measured(f"The server's CPU time for each token of {engine}", median(token_cpu_s), "µs")
