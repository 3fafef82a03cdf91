"""Slurm's lists of names, such as `rack[1-2]-gpu[01-04,07],login`."""

import math
import re
from itertools import product

_SEPARATOR = r",;\s"
_ITEM = re.compile(rf"(?:[^\[\]{_SEPARATOR}]|\[[^\[\]]*\])++")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_LONGEST_NAME = 255


def expand(text: str, most: int) -> list[str]:
    """The names in order. Raises `ValueError`, before expanding, if there are over `most`."""
    if stray := re.search(r"[\[\]]", _BRACKETS.sub("", text)):
        raise ValueError(f"{text[:60]!r} has an unmatched {stray[0]!r}.")
    names: list[str] = []
    for item in _ITEM.findall(text):
        if len(_BRACKETS.sub("0", item)) > _LONGEST_NAME:
            raise ValueError(f"{item[:60]!r} is longer than {_LONGEST_NAME} characters.")
        pieces = _BRACKETS.split(item)
        brackets = [_ranges(inside) for inside in pieces[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        if len(names) + count > most:
            raise ValueError(f"{item[:60]!r} makes too many names.")
        choices = [[piece] for piece in pieces]
        choices[1::2] = [
            [str(number).zfill(width) for numbers, width in ranges for number in numbers]
            for ranges in brackets
        ]
        names += map("".join, product(*choices))
    return names


def _ranges(inside: str) -> list[tuple[range, int]]:
    """Each run of numbers, with the width to which its first is padded."""
    ranges = []
    for part in re.split("[,;]", inside):
        found = _RANGE.fullmatch(part.replace(" ", ""))
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ValueError(f"{part[:40]!r} is not a number or a rising range such as 01-08.")
        ranges.append((range(int(found[1]), int(found[2] or found[1]) + 1), len(found[1])))
    return ranges
