"""Seeded damage to good input. Set MYRIAD_FUZZ to a larger number for that many times the cases."""

import copy
import os
import random

TIMES = int(os.environ.get("MYRIAD_FUZZ", "1"))
ODD_NUMBERS = (0, 1, -1, 2, 3, 7, 63, 4096, 2**31 - 1, 2**31, 10**30, 10**400, 0.5, 1e-320, 1e308)
ODD_VALUES = (
    *ODD_NUMBERS,
    *(float("nan"), float("inf"), True, False, None, [], {}, [[]], [2, 2], {"a": {"b": 1}}),
    *("", " ", "x", "\0", "²", "٣", "\ud800", "1e99", "9" * 5000, "nan", "-1", "a/b.json", "~x/"),
)
_ODD_TEXT = (*"\n\t ,;:-.#\"'[]{}&*!|>09eé\0", "\n  ", "&a ", "*a", "<<: ", "1e99", "9" * 40, "nan")


def changed_values(samples, count, values=ODD_VALUES):
    """Copies of the samples, each with a few values replaced at any depth."""
    rng = random.Random(0)
    for _ in range(count * TIMES):
        data = copy.deepcopy(rng.choice(samples))
        for _ in range(rng.choice((1, 1, 2, 3))):
            holder, key = rng.choice(list(_slots(data)))
            holder[key] = copy.deepcopy(rng.choice(values))
        yield data


def changed_texts(samples, count):
    """Copies of the samples, each with a few stretches cut, repeated or replaced."""
    rng = random.Random(0)
    for _ in range(count * TIMES):
        text = rng.choice(samples)
        for _ in range(rng.choice((1, 1, 2, 4))):
            at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
            added = rng.choice(("", text[other : other + 20], *rng.sample(_ODD_TEXT, 3)))
            text = text[:at] + added + text[at + rng.choice((0, 1, 1, 5)) :]
        yield text


def _slots(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from _slots(value)
