"""A run's passages, each with a number that means nothing else anywhere in the run."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

from myriad.apps import Citation
from myriad.knowledge import Passage

# `[1]`, or `[1, 2]` as larger models also write.
MARK = re.compile(r"\[([1-9][0-9]{0,4}(?:, ?[1-9][0-9]{0,4}){0,9})\]")
_MOST_UNCITED = 50


class CitationNumbers:
    """A number that a user, a document or a tool has written in brackets is given to no passage."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str, str], int] = {}
        self._given: set[int] = set()
        self._reserved: set[int] = set()
        self._unused = count(1)

    def restore(self, citations: Iterable[Citation]) -> None:
        for each in citations:
            self._numbers[passage_key(each)] = each.number
            self._given.add(each.number)

    def reserve(self, numbers: Iterable[int]) -> None:
        self._reserved.update(numbers)

    def is_given(self, number: int) -> bool:
        return number in self._given

    def number(self, passage: Passage) -> int:
        key = passage_key(passage)
        if key not in self._numbers:
            free = (n for n in self._unused if n not in self._reserved and n not in self._given)
            self._numbers[key] = next(free)
            self._given.add(self._numbers[key])
        return self._numbers[key]


def numbers_in(mark: re.Match[str]) -> list[int]:
    return [int(number) for number in mark[1].split(",")]


def bracketed(text: str) -> set[int]:
    return {number for mark in MARK.finditer(text) for number in numbers_in(mark)}


def for_output(
    output: Any, citable: Iterable[Citation], given: Iterable[Citation]
) -> list[Citation]:
    """The passages whose marks are in the output, and the others that its writers were `given`."""
    marked = {number for text in _texts(output) for number in bracketed(text)}
    cited, unclear = dict[int, Citation](), set[int]()
    for each in citable:
        if each.number in marked and passage_key(
            cited.setdefault(each.number, each)
        ) != passage_key(each):
            unclear.add(each.number)  # Steps that 0.1.0 stored each counted from 1.
    uncited = {each.number: each for each in given if each.number not in marked}
    kept = cited | dict(islice(uncited.items(), _MOST_UNCITED))
    return [kept[n].model_copy(update={"cited": n in cited}) for n in sorted(kept.keys() - unclear)]


def passage_key(passage: Passage | Citation) -> tuple[str, str, str]:
    return passage.source, passage.place, passage.text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value
