"""Whether a reply is the expected answer."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)", re.ASCII)
_QUOTES = "\"'`*“”‘’「」"


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    words = " ".join(text.casefold().split())
    return words.lstrip(_QUOTES).rstrip(f"{_QUOTES}.!。") or words


def _is_exact(reply: str, expected: str) -> bool:
    return _plain(reply) == _plain(expected)


def _contains(reply: str, expected: str) -> bool:
    """As whole words and numbers, so that 5 is in neither 15, 0.5, 5,000 nor -5."""
    wanted = _plain(expected)
    before = r"(?<!\d\.)(?!(?<=\d,)\d{3})(?:(?<!-)|(?<=[\w)]-))" if wanted[:1].isdigit() else ""
    after = r"(?!\.\d|,\d{3})" if wanted[-1:].isdigit() else ""
    # ASCII, since Chinese has no spaces round a word.
    pattern = rf"(?<!\w){before}{re.escape(wanted)}{after}(?!\w)"
    return bool(re.search(pattern, _plain(reply), re.ASCII))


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
