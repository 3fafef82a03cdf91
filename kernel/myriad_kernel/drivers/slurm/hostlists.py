"""Slurm's lists of names, such as `rack[1-2]-gpu[01-04,07],login`."""

import math
import re
from collections.abc import Iterator
from itertools import product

_SEPARATOR = r",;\s"
_ITEM = re.compile(rf"(?:[^\[\]{_SEPARATOR}]|\[[^\[\]]*\])++")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_LONGEST_NAME = 255


class TooManyNames(ValueError):
    pass


def expand(text: str, most: int) -> list[str]:
    """The names in order. Raises `ValueError` or, before expanding them, `TooManyNames`."""
    if stray := re.search(r"[\[\]]", _BRACKETS.sub("", text)):
        raise ValueError(f"{text[:60]!r} has an unmatched {stray[0]!r}.")
    names: list[str] = []
    for found in _ITEM.finditer(text):
        names += _names(found[0], most - len(names))
    return names


def _names(item: str, most: int) -> Iterator[str]:
    too_many = TooManyNames(f"{item[:60]!r} makes too many names.")
    too_long = ValueError(f"{item[:60]!r} makes a name of over {_LONGEST_NAME} characters.")
    if item.count("[") > _LONGEST_NAME:
        raise too_long
    if item.count(",") + item.count(";") >= most:
        raise too_many
    pieces = _BRACKETS.split(item)
    brackets = [_ranges(inside) for inside in pieces[1::2]]
    digits = (max(max(width, len(str(run[-1]))) for run, width in runs) for runs in brackets)
    if sum(map(len, pieces[::2])) + sum(digits) > _LONGEST_NAME:
        raise too_long
    if math.prod(sum(len(run) for run, _ in runs) for runs in brackets) > most:
        raise too_many
    choices = [[piece] for piece in pieces]
    choices[1::2] = [
        [str(number).zfill(width) for run, width in runs for number in run] for runs in brackets
    ]
    return map("".join, product(*choices))


def _ranges(inside: str) -> list[tuple[range, int]]:
    """Each run of numbers, with the width to which its first is padded."""
    ranges = []
    for part in re.split("[,;]", inside):
        found = _RANGE.fullmatch(part.replace(" ", ""))
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ValueError(f"{part[:40]!r} is not a number or a rising range such as 01-08.")
        ranges.append((range(int(found[1]), int(found[2] or found[1]) + 1), len(found[1])))
    return ranges
