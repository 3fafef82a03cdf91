"""Tells a typo from another word that only looks alike, as `top_k` does beside `top_p`."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_LONGEST = 200
# Words of the trade that lie one letter from another. Whoever types one has meant it.
_REAL_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        base batch cache call case cell chat chart code core cost count data date disk fail file
        fill form from host kind last layer lease least line link list live load local lock log loss
        mail main match max mean min mix mode model most mount name node note patch path plan pod
        pool port post rack rank rate read real role root route row rule run save scale score seed
        send share shard shape size slot sort spare speed stage start state step stop store system
        task test text tier time timer tool top train tray type unit url use user value wait write
        """,
    )
)


def typo_of(typed: str, choices: Iterable[str]) -> str | None:
    """The choice that `typed` is a typo for, if there is one."""
    if not typed or len(typed) > _LONGEST:
        return None
    counted = ((_typos(typed.lower(), choice.lower()), choice) for choice in choices)
    near = [(typos, choice) for typos, choice in counted if typos is not None]
    return min(near)[1] if near else None


def _typos(typed: str, meant: str) -> int | None:
    typed_words, meant_words = re.findall(r"[^\W_]+", typed), re.findall(r"[^\W_]+", meant)
    if "".join(typed_words) == "".join(meant_words):
        return 0
    if meant.startswith(f"{typed}-"):  # A name without its variant, such as a model's size.
        return 3
    if len(typed_words) != len(meant_words):
        return None
    wrong = [pair for pair in zip(typed_words, meant_words, strict=True) if pair[0] != pair[1]]
    return len(wrong) if len(wrong) <= 2 and all(_is_typo(*pair) for pair in wrong) else None


def _is_typo(typed: str, meant: str) -> bool:
    if min(len(typed), len(meant)) > 2 and (typed == f"{meant}s" or meant == f"{typed}s"):
        return True
    at = _shared_start(typed, meant)
    end = _shared_start(typed[at:][::-1], meant[at:][::-1])
    written, wanted = typed[at : len(typed) - end], meant[at : len(meant) - end]
    if len(written) == 2 and written == wanted[::-1]:
        return len(typed) > 2 and not {typed, meant} <= _REAL_WORDS
    if typed in _REAL_WORDS or typed.removesuffix("s") in _REAL_WORDS:
        return False
    if len(written) > 1 or len(wanted) > 1:
        is_long = at > 0 and len(meant) > 8 and (written + wanted).isalpha()
        return is_long and SequenceMatcher(None, typed, meant).ratio() > 0.88
    if at > 0 and written + wanted == typed[at - 1]:  # A key struck twice, or once for twice.
        return len(typed) > 1
    if not written and not end:  # The last key was missed.
        return len(typed) > 1
    # Another digit, another first letter or any change to a short word names another thing.
    shortest = 6 if at == 0 else 4
    return (written + wanted).isalpha() and max(len(typed), len(meant)) >= shortest


def _shared_start(one: str, other: str) -> int:
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))
