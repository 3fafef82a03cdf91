"""Giving passages to a model, and marking which of them its answer rests on."""

import re
from collections.abc import Callable, Sequence

from myriad.apps import Citation
from myriad.knowledge import Passage

# The share of a sentence's terms that a passage must hold to be cited for it.
_LEAST_OVERLAP = 0.5
_STEM_LETTERS = 5
_TERM = re.compile(r"(?=([\u3400-\u9fff]{2}))|([^\W\d\u3400-\u9fff]{3,}|\d+)")
_MARK = re.compile(r"\[(\d{1,3})\]")
# A sentence, once something has followed it and shown whether the model marks it itself.
_SENTENCE = re.compile(r"(?:[.!?][\"')]?(?=\s)|[。！？]|\S(?=[ \t]*\n))(?=\s*(\S))")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the and for are but not you your can has have had was were will with that this from they "
        "their there what when which who how its our any all may also into than then been does",
    )
)


def numbered(passages: Sequence[Passage]) -> str:
    return "\n\n".join(f"[{n}] {each.text.strip()}" for n, each in enumerate(passages, 1))


def grounded(question: str, passages: Sequence[Passage]) -> str:
    """A user's message. Documents go here and never into the instructions, so they stay data."""
    found = numbered(passages) or "(None were found.)"
    return f"Passages:\n\n{found}\n\nUsing only the passages, answer briefly: {question}"


class Citer:
    """Adds `[n]` after each sentence that shares most of its terms with passage n.

    Small models do not cite when asked to. A larger one's own marks are left as they are.
    """

    def __init__(self, passages: Sequence[Passage], show: Callable[[str], None]) -> None:
        self._passages, self._show, self._shown = passages, show, list[str]()
        self._terms = [_terms(passage.text) for passage in passages]
        self._cited: set[int] = set()
        # The sentence being written, and how much of it has been passed on.
        self._sentence, self._passed = "", 0

    def feed(self, piece: str) -> None:
        """Shows what it can. Trailing space is held back, as a mark may precede it."""
        if not self._passages:
            return self._pass_on(piece)
        self._sentence += piece
        text = ""
        while end := _SENTENCE.search(self._sentence, max(self._passed - 2, 0)):
            text += self._close(end.end(), is_marked=end[1] == "[")
        ready = len(self._sentence.rstrip())
        text += self._sentence[self._passed : ready]
        self._passed = max(self._passed, ready)
        return self._pass_on(text)

    def finish(self) -> str:
        """The whole text, with its marks."""
        self._pass_on(self._close(len(self._sentence.rstrip()), is_marked=False))
        return "".join(self._shown)

    @property
    def citations(self) -> list[Citation]:
        return [
            Citation(number=number, cited=number in self._cited, **each.model_dump())
            for number, each in enumerate(self._passages, 1)
        ]

    def _pass_on(self, text: str) -> None:
        self._shown.append(text)
        self._show(text)

    def _close(self, end: int, is_marked: bool) -> str:
        sentence, rest = self._sentence[:end], self._sentence[self._passed : end]
        self._sentence, self._passed = self._sentence[end:], max(self._passed - end, 0)
        marks = {int(number) for number in _MARK.findall(sentence)}
        self._cited |= marks
        # A mark at its start belongs to the sentence before.
        is_marked |= bool(_MARK.search(sentence.lstrip(" \n[]0123456789")))
        if is_marked or not (number := self._best(_MARK.sub("", sentence))):
            return rest
        self._cited.add(number)
        return f"{rest} [{number}]"

    def _best(self, sentence: str) -> int | None:
        terms = _terms(sentence)
        shared = [len(terms & each) for each in self._terms]
        if len(terms) < 2 or max(shared, default=0) < _LEAST_OVERLAP * len(terms):
            return None
        return shared.index(max(shared)) + 1


def _terms(text: str) -> set[str]:
    found = (pair or word for pair, word in _TERM.findall(text.lower()))
    return {term[:_STEM_LETTERS] for term in found if term not in _COMMON}
