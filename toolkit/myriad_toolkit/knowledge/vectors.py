"""Vectors from the gateway, with the tenant's rights."""

import asyncio
import time
from collections.abc import Sequence

import numpy as np

from myriad.errors import Conflict, MyriadError, Unavailable
from myriad_toolkit.knowledge.base_file import EmbedderRecord
from myriad_toolkit.knowledge.block_cache import Array
from myriad_toolkit.tenancy import Tenancy

# The most that some providers take in a request.
BATCH_TEXTS = 16

# How long a query waits for its vector: while no replica is ready, and while one is.
_PROMPT_S = 0.25
_QUERY_TIMEOUT_S = 5.0
# After a failure that was slow to show, searches do not ask again for this long.
_REST_S = 10.0

# Pairs that mean the same and share no character. To a model that knows Chinese, each is nearest
# to its twin. MiniLM has few of the characters, and pairs them by chance.
_CHINESE_TWINS = (
    ("这个东西多少钱", "商品的价格"),
    ("外面正在下大雨", "天气非常糟糕"),
    ("我肚子饿了", "想找地方吃饭"),
    ("去医院看病", "身体不舒服"),
    ("忘记了密码", "无法登录账号"),
    ("预订机票和酒店", "准备出门旅行"),
)


class Vectors:
    def __init__(self, tenancy: Tenancy) -> None:
        self._tenancy = tenancy
        self._resting: dict[tuple[str, str], tuple[float, str]] = {}

    async def identify(
        self, tenant: str, name: str, known: EmbedderRecord | None
    ) -> EmbedderRecord:
        """What answers under `name` now. One that is `known` and unchanged is not examined."""
        client = self._tenancy.rights(tenant).client
        if known and (name, known.version) in [
            (e.name, e.version) for e in await client.endpoints()
        ]:
            return known._replace(name=name)
        reply = await client.embed(name, [text for twins in _CHINESE_TWINS for text in twins])
        vectors = _of_length_one(reply.vectors, name)
        nearest = np.argmax(vectors[::2] @ vectors[1::2].T, axis=1)
        paired = int(np.sum(nearest == np.arange(len(nearest))))
        return EmbedderRecord(name, reply.version, knows_chinese=paired >= len(nearest) - 2)

    async def of_texts(self, tenant: str, embedder: EmbedderRecord, texts: Sequence[str]) -> Array:
        reply = await self._tenancy.rights(tenant).client.embed(embedder.name, texts)
        self._resting.pop((tenant, embedder.name), None)
        if reply.version != embedder.version:
            raise changed(embedder, reply.version)
        return _of_length_one(reply.vectors, embedder.name)

    async def of_query(self, tenant: str, embedder: EmbedderRecord, query: str) -> Array:
        """Fails soon when the embedder is down, where the gateway would wait for a replica."""
        began_s, key = time.monotonic(), (tenant, embedder.name)
        until_s, trouble = self._resting.get(key, (0.0, ""))
        if began_s < until_s:
            raise Unavailable(trouble)
        asking = asyncio.ensure_future(self.of_texts(tenant, embedder, [query]))
        try:
            await asyncio.wait([asking], timeout=_PROMPT_S)
            if not asking.done() and not await self._is_ready(tenant, embedder.name):
                raise Unavailable(f"No replica of {embedder.name} is ready.")
            return await self._with_timeout(asking, key)
        finally:
            if not asking.cancel() and not asking.cancelled():
                asking.exception()

    async def _with_timeout(self, asking: "asyncio.Future[Array]", key: tuple[str, str]) -> Array:
        try:
            vector: Array = (await asyncio.wait_for(asking, _QUERY_TIMEOUT_S))[0]
        except (TimeoutError, Unavailable) as error:
            trouble = str(error) or f"{key[1]} did not answer within {_QUERY_TIMEOUT_S:.0f} s."
            self._resting[key] = time.monotonic() + _REST_S, trouble
            raise Unavailable(trouble) from None
        return vector

    async def _is_ready(self, tenant: str, name: str) -> bool:
        endpoints = await self._tenancy.rights(tenant).client.endpoints()
        return not any(e.name == name and e.job_id and not e.ready_replicas for e in endpoints)


def changed(embedder: EmbedderRecord, now: str) -> Conflict:
    return Conflict(
        f"The base's vectors are from {embedder.version}, and {embedder.name} is now {now}. "
        "Add the documents again to make them anew.",
        "EMBEDDER_CHANGED",
    )


def _of_length_one(vectors: Sequence[Sequence[float]], name: str) -> Array:
    if len(set(map(len, vectors))) != 1 or not vectors[0]:
        raise MyriadError(
            f"{name} gave vectors that are empty, or differ in length.", "BAD_VECTORS"
        )
    matrix = np.array(vectors)
    if not np.isfinite(matrix).all():
        raise MyriadError(f"{name} gave a vector that is not finite.", "BAD_VECTORS")
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.asarray(matrix / np.where(lengths > 0, lengths, 1), "<f4")
