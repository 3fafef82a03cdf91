"""Giving passages to a model, and marking which of them its answer rests on."""

import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from myriad.apps import Citation, Turn
from myriad.knowledge import Passage
from myriad_toolkit.workflows.citations import MARK, CitationNumbers, bracketed, numbers_in

# The share of a sentence's terms that a passage must hold to be cited for it.
_LEAST_OVERLAP = 0.5
_STEM_LETTERS = 5
_TERM = re.compile(r"(?=([\u3400-\u9fff]{2}))|([^\W\d\u3400-\u9fff]{3,}|\d+)")
_CODE_OR_MARK = re.compile(rf"{MARK.pattern}|`+|\n")
# The next piece may complete either.
_BEGUN = re.compile(r"(?:\[[0-9, ]{0,70}|`{1,9})\Z")
_EARLIER_MARKS = re.compile(rf" (?:{MARK.pattern})+")
# A sentence, once something has followed it and shown whether the model marks it itself.
# In a table it ends before the bar that closes its row.
_SENTENCE = re.compile(
    r"(?:[.!?][\"')]?(?=\s)|[。！？]|[^\s|](?=[ \t|]*\n))(?=[\s|]*(?P<next>[^\s|]))"
)
_TRAILING = " \t\r\n|"
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the and for are but not you your can has have had was were will with that this from they "
        "their there what when which who how its our any all may also into than then been does",
    )
)


class Sources:
    """Passages as one model is given them. `context` is all else that it reads.

    Their labels count from 1, but pass over any number that the model also reads in brackets.
    So a document's own "[2]" is never taken for a mark.
    """

    def __init__(self, passages: Sequence[Passage], context: str) -> None:
        self.in_context = bracketed(context)
        self.in_passages = bracketed("\n".join(each.text for each in passages))
        labels = (n for n in count(1) if n not in self.in_context and n not in self.in_passages)
        self.by_label = dict(zip(labels, passages, strict=False))

    def listed(self) -> str:
        return "\n\n".join(f"[{n}] {each.text.strip()}" for n, each in self.by_label.items())

    def grounded(self, turns: Sequence[Turn], question: str) -> tuple[list[Turn], str]:
        """The conversation, with the passages in the user's first message.

        In the instructions they would not stay data. Before the last question they would part it
        from the turns that it refers to, and a small model would lose the thread.
        """
        found = self.listed() or "(None were found.)"
        opening = f"Passages:\n\n{found}\n\nUsing only the passages, answer briefly: "
        if not turns:
            return [], opening + question
        first, *later = turns
        return [Turn(asked=opening + first.asked, answered=first.answered), *later], question


def without_marks(turns: Sequence[Turn]) -> list[Turn]:
    """The marks refer to another run's passages, and a model would copy them."""
    return [
        Turn(asked=each.asked, answered=_EARLIER_MARKS.sub("", each.answered)) for each in turns
    ]


class Citer:
    """Adds `[n]` after each sentence that shares most of its terms with the run's passage n.

    Small models do not cite when asked to. A larger one's own marks get the run's numbers.
    """

    def __init__(
        self,
        sources: Sources,
        numbering: CitationNumbers,
        show: Callable[[str], None],
        since: str = "",
    ) -> None:
        """`since` is what the model has read after its sources, such as the results of tools."""
        self._numbering, self._show = numbering, show
        foreign = sources.in_passages | bracketed(since)
        numbering.reserve(sources.in_context | foreign)
        numbers = {label: numbering.number(each) for label, each in sources.by_label.items()}
        self._numbers = {label: numbers[label] for label in numbers.keys() - foreign}
        self._passages = {numbers[label]: each for label, each in sources.by_label.items()}
        self._terms = {number: _terms(each.text) for number, each in self._passages.items()}
        # Marks that earlier blocks made, which the model may repeat.
        self._carried = sources.in_context - foreign
        self.begin()

    def begin(self) -> None:
        """Forgets any text so far."""
        self._shown, self._cited = list[str](), set[int]()
        # What may be the start of a mark, and the backticks that opened the code being written.
        self._held, self._code_opener = "", ""
        # The sentence being written, and how much of it has been passed on.
        self._sentence, self._passed, self._is_in_fence = "", 0, False

    def feed(self, piece: str) -> None:
        """Shows what it can. Trailing space is held back, as a mark may precede it."""
        text = self._held + piece
        ready = begun.start() if (begun := _BEGUN.search(text)) else len(text)
        self._held = text[ready:]
        self._add(self._renumbered(text[:ready]))

    def finish(self) -> str:
        """The whole text, with its marks."""
        self._add(self._renumbered(self._held))
        text = self._close(len(self._sentence.rstrip(_TRAILING)), needs_mark=True)
        self._pass_on(text + self._sentence.rstrip())
        return "".join(self._shown)

    def in_data(self, value: Any) -> Any:
        """A typed answer, with the run's numbers in the model's own marks. None are added."""
        if isinstance(value, dict):
            return {name: self.in_data(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self.in_data, value))
        self._code_opener = ""
        return self._renumbered(value) if isinstance(value, str) else value

    @property
    def citations(self) -> list[Citation]:
        return [
            Citation(number=number, cited=number in self._cited, **each.model_dump())
            for number, each in self._passages.items()
        ]

    def _renumbered(self, text: str) -> str:
        return _CODE_OR_MARK.sub(self._replacement, text)

    def _replacement(self, found: re.Match[str]) -> str:
        if found[0] == "\n":
            self._code_opener = self._code_opener if len(self._code_opener) > 2 else ""
        elif found[0].startswith("`"):
            opener = self._code_opener
            self._code_opener = "" if opener == found[0] else opener or found[0]
        elif not self._code_opener:
            return self._mark_for(numbers_in(found)) or found[0]
        return found[0]

    def _mark_for(self, written: list[int]) -> str | None:
        """None for brackets that may stay as they are."""
        is_given = self._numbering.is_given
        strays = [n for n in written if n not in self._numbers]
        if not any(n in self._numbers for n in written):
            self._numbering.reserve(strays)
            if all(n in self._carried or not is_given(n) for n in strays):
                return None
        elif all(n in self._carried for n in strays):
            numbers = [self._numbers.get(n, n) for n in written]
            self._cited.update(numbers)
            return str(numbers)
        # In square brackets, it would open a passage that the model did not mean.
        return f"({', '.join(map(str, written))})"

    def _add(self, piece: str) -> None:
        if not self._passages:
            return self._pass_on(piece)
        self._sentence += piece
        text = ""
        while end := _SENTENCE.search(self._sentence, max(self._passed - 2, 0)):
            is_header = end["next"] in "-:" and "|" in end.string[end.end() : end.start("next")]
            is_marked = self._is_mark(MARK.match(end.string, end.start("next")))
            text += self._close(end.end(), needs_mark=not (is_header or is_marked))
        ready = len(self._sentence.rstrip(_TRAILING))
        text += self._sentence[self._passed : ready]
        self._passed = max(self._passed, ready)
        return self._pass_on(text)

    def _pass_on(self, text: str) -> None:
        self._shown.append(text)
        self._show(text)

    def _is_mark(self, found: re.Match[str] | None) -> bool:
        return found is not None and any(map(self._numbering.is_given, numbers_in(found)))

    def _close(self, end: int, needs_mark: bool) -> str:
        sentence, rest = self._sentence[:end], self._sentence[self._passed : end]
        self._sentence, self._passed = self._sentence[end:], max(self._passed - end, 0)
        self._is_in_fence ^= sentence.count("```") % 2 == 1
        # A mark at its start belongs to the sentence before.
        needs_mark &= not self._is_in_fence and not any(
            map(self._is_mark, MARK.finditer(sentence.lstrip(" \n[],0123456789")))
        )
        if not needs_mark or not (number := self._best(MARK.sub("", sentence))):
            return rest
        self._cited.add(number)
        return f"{rest} [{number}]"

    def _best(self, sentence: str) -> int | None:
        terms = _terms(sentence)
        shared = {number: len(terms & each) for number, each in self._terms.items()}
        if len(terms) < 2 or max(shared.values(), default=0) < _LEAST_OVERLAP * len(terms):
            return None
        return max(shared, key=shared.__getitem__)


def _terms(text: str) -> set[str]:
    found = (pair or word for pair, word in _TERM.findall(text.lower()))
    return {term[:_STEM_LETTERS] for term in found if term not in _COMMON}
