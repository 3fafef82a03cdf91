"""Whether a reply is the expected answer."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)", re.ASCII)


def _plain(text: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.strip("\"'`*").rstrip(".!。") or words


def _is_exact(reply: str, expected: str) -> bool:
    return _plain(reply) == _plain(expected)


def _contains(reply: str, expected: str) -> bool:
    # ASCII, since Chinese has no spaces round a word.
    return bool(re.search(rf"(?<!\w){re.escape(_plain(expected))}(?!\w)", _plain(reply), re.ASCII))


def _last_number(text: str) -> Decimal | None:
    numbers = _NUMBER.findall(_plain(text))
    return Decimal(numbers[-1].replace(",", "")) if numbers else None


def _same_number(reply: str, expected: str) -> bool:
    return (number := _last_number(reply)) is not None and number == _last_number(expected)


MATCHES: Mapping[str, Callable[[str, str], bool]] = {
    "exact": _is_exact,
    "contains": _contains,
    "number": _same_number,
}
