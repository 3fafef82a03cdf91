"""A request's whole conversation: the one that it continues, and the items that it refers to."""

from collections.abc import Sequence
from typing import NoReturn

from myriad.errors import InvalidInput, NotFound
from myriad.specs.chat import LARGEST_REQUEST_BYTES, MOST_ITEMS
from myriad.validation import validate
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.openai_api.responses.items import Item
from myriad_modelbuilder.models.serving.openai_api.responses.store import ResponseStore
from myriad_modelbuilder.models.serving.openai_api.responses.writer import response_of


def conversation(
    store: ResponseStore, caller: Caller, previous_id: str | None, given: Sequence[Item]
) -> list[Item]:
    """Slow. It holds one stored response at a time, and stops reading at the limit."""
    earlier = store.items(caller, previous_id, "input_items", "output") if previous_id else []
    if len(earlier) + len(given) > MOST_ITEMS:
        _refuse(f"{MOST_ITEMS:,} items")
    items = [*validate(list[Item], earlier), *given]
    # By response, and then by item: where it is referred to.
    references: dict[str, dict[str, list[int]]] = {}
    for place, item in enumerate(items):
        if item.type == "item_reference":
            references.setdefault(response_of(item.id), {}).setdefault(item.id, []).append(place)
    characters = _within_limit(sum(item.size_characters for item in items))
    for response_id, wanted in references.items():
        output = {each["id"]: each for each in store.items(caller, response_id, "output")}
        for item_id, places in wanted.items():
            if item_id not in output:
                problem = f"input: no response of yours wrote {item_id[:80]!r}."
                raise NotFound(problem, "RESPONSE_NOT_FOUND")
            item = validate(Item, output[item_id])
            characters = _within_limit(characters + len(places) * item.size_characters)
            for place in places:
                items[place] = item
    return items


def _within_limit(characters: int) -> int:
    if characters > LARGEST_REQUEST_BYTES:
        _refuse(f"{LARGEST_REQUEST_BYTES // 2**20} MiB")
    return characters


def _refuse(limit: str) -> NoReturn:
    raise InvalidInput(f"input: the conversation is over {limit}.", "REQUEST_TOO_LARGE")
