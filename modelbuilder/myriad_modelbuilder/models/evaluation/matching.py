"""Whether a reply is the expected answer."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal

from myriad.errors import InvalidInput

_NUMBER = re.compile(
    r"(?:(?<![\w)])-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:e[+-]?\d{1,3}\b)?", re.ASCII
)
# As a spreadsheet writes a cell where the decimal mark is a comma. In prose, it could be a list.
_SPACED_GROUPS = re.compile(r"-?\d{1,3}( \d{3})+([.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,})|\d{4,},\d+|\d{1,3}(\.\d{3})+,\d+)")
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
    if _SPACED_GROUPS.fullmatch(text := _plain(text)):
        text = text.replace(" ", "").replace(",", ".")
    elif _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    numbers = _NUMBER.findall(text)
    return Decimal(numbers[-1].replace(",", "")) if numbers else None


def _same_number(reply: str, expected: str) -> bool:
    return (number := _last_number(reply)) is not None and number == _last_number(expected)


def require_matchable(match: str, answers: Iterable[str]) -> None:
    """Or every model would be wrong, whatever it said."""
    for answer in answers if match == "number" else ():
        if _last_number(answer) is None:
            raise InvalidInput(f"The answer {answer[:60]!r} has no number. Compare by `exact`.")


MATCHES: Mapping[str, Callable[[str, str], bool]] = {
    "exact": _is_exact,
    "contains": _contains,
    "number": _same_number,
}
