"""Search for a question that may depend on earlier turns, such as "And when does it close?"."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from myriad import AsyncClient
from myriad.apps import Turn
from myriad.knowledge import Passage
from myriad_toolkit.workflows.citations import passage_key
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.sources import without_marks

_LEAST_DEPTH = 20
# Scores fall slowly with rank, so a plain mean would favour what is middling for every query.
_POWER = 20
# Of each earlier question and answer. Longer ones would drown the new question.
_EARLIER_CHARACTERS = 200


async def retrieve(
    context: StepContext, bases: Sequence[str], question: str, memory: int, limit: int
) -> list[Passage]:
    """The work of a step that searches, with up to `memory` earlier turns."""
    queries = _queries(question, context.latest_turns(memory))
    noted = {"knowledge": bases if bases[1:] else bases[0], "query": question}
    context.note_input(noted | ({"with_conversation": queries[1:]} if queries[1:] else {}))
    found = await asyncio.gather(*(_search(context.client, b, queries, limit) for b in bases))
    # Interleaved, since the scores of two bases cannot be compared.
    return [each for each in chain(*zip_longest(*found)) if each][:limit]


def _queries(question: str, turns: Sequence[Turn]) -> list[str]:
    """The question alone, with the last turn, and with all of them, the latest first."""
    earlier = [
        f"{turn.asked[:_EARLIER_CHARACTERS]} {turn.answered[:_EARLIER_CHARACTERS]}".strip()
        for turn in reversed(without_marks(turns))
    ]
    return list(dict.fromkeys("\n".join([question, *earlier[:most]]) for most in (0, 1, None)))


async def _search(
    client: AsyncClient, base: str, queries: Sequence[str], limit: int
) -> list[Passage]:
    """The passages that score best over all the queries.

    Each query's own best is among them if there is room, since the subject may have changed or not.
    """
    if not queries[1:]:
        return list(await client.knowledge.search(base, queries[0], limit))
    depth = max(limit, _LEAST_DEPTH)
    rankings = await asyncio.gather(*(client.knowledge.search(base, q, depth) for q in queries))
    sums = defaultdict[tuple[str, str, str], float](float)
    for passage in chain(*rankings):
        sums[passage_key(passage)] += passage.score**_POWER
    best = sorted(sums, key=sums.__getitem__, reverse=True)
    firsts = [passage_key(ranking[0]) for ranking in rankings if ranking and limit > 1]
    chosen = sorted(list(dict.fromkeys([*firsts, *best]))[:limit], key=best.index)
    scores = ((sums[key] / len(queries)) ** (1 / _POWER) for key in chosen)
    return [
        Passage(source=source, place=place, text=text, score=score)
        for (source, place, text), score in zip(chosen, scores, strict=True)
    ]
