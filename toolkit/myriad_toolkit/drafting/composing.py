"""Builds the app that an outline stands for."""

import re
from itertools import count
from typing import Any

from myriad_toolkit.apps.builder import AppBuilder, Blocks
from myriad_toolkit.drafting.outline import Outline, Step

_REMEMBERED_TURNS = 6
_NAMES_BY_VERB = {"summar": "summary", "translat": "translation", "repl": "reply"}


def compose(
    outline: Outline, *, name: str, description: str, model: str, knowledge: str
) -> AppBuilder:
    app = AppBuilder(name, description)
    blocks = Blocks() if outline.for_each_line else app
    remembers = outline.is_conversation and not outline.for_each_line
    composer = _Composer(blocks, "line" if outline.for_each_line else "text", model, remembers)
    for step in outline.steps:
        composer.add(step, knowledge)
    composer.finish()
    return app if blocks is app else app.map("lines", "{{ text | lines }}", blocks, each="line")


class _Composer:
    def __init__(self, blocks: Blocks, given: str, model: str, remembers: bool) -> None:
        self._blocks, self._given, self._model = blocks, given, model
        self._memory = _REMEMBERED_TURNS if remembers else None
        self._names: list[str] = []
        # The blocks that have classified or extracted, and the last that has written.
        self._findings: list[str] = []
        self._category: str | None = None
        self._written: str | None = None
        # An approval that no later block waits for yet.
        self._approval: str | None = None

    def add(self, step: Step, knowledge: str) -> None:
        words = list(dict.fromkeys(filter(None, map(str.strip, step.words))))
        fields = dict.fromkeys(filter(None, map(_identifier, words)), "string")
        told = _literal(_as_sentence(step.instruction))
        if step.action == "ask_approval":
            self._ask_approval()
        elif step.action == "classify" and len(words) > 1:
            self._category = self._ask("category", self._given, told, returns=words)
            self._findings.append(self._category)
        elif step.action == "extract" and fields:
            self._findings.append(self._ask("facts", self._given, told, returns=fields))
        elif step.action == "answer_from_documents":
            passages = self._name("passages")
            self._blocks.retrieve(passages, knowledge, _value(self._given), limit=3)
            self._write("answer", self._given, None, sources=_value(passages))
        else:
            named = (name for verb, name in _NAMES_BY_VERB.items() if verb in told.lower())
            self._write(next(named, "answer"), self._written or self._given, told)

    def finish(self) -> None:
        if self._approval:
            self._blocks.template(self._name("result"), self._results(), after=self._approval)
        elif len(self._findings) + bool(self._written) > 1:
            self._blocks.output(self._results())

    def _ask_approval(self) -> None:
        if not self._approval:
            self._approval = self._name("approval")
            self._blocks.approval(self._approval, "Is this right?", details=self._results())

    def _write(self, name: str, subject: str, told: str | None, **fields: Any) -> None:
        if told and self._category:  # One of the app's own words, unlike extracted fields.
            told += f" Its category: {_value(self._category)}."
        self._written = self._ask(name, subject, told, memory=self._memory, **fields)

    def _ask(self, name: str, subject: str, told: str | None, **fields: Any) -> str:
        name, after, self._approval = self._name(name), self._approval, None
        fields |= {"instructions": told or None, "after": after}
        self._blocks.model(name, self._model, _value(subject), **fields)
        return name

    def _results(self) -> str | dict[str, str]:
        names = [*self._findings, *filter(None, [self._written])] or [self._given]
        return {name: _value(name) for name in names} if names[1:] else _value(names[0])

    def _name(self, wanted: str) -> str:
        numbered = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        self._names.append(next(name for name in numbered if name not in self._names))
        return self._names[-1]


def _value(name: str) -> str:
    return f"{{{{ {name} }}}}"


def _literal(text: str) -> str:
    """A template that gives this very text."""
    return re.sub(r"\{(?=[{%#]|\w+\})", "{{ '{' }}", text)


def _as_sentence(clause: str) -> str:
    clause = clause.strip()
    return clause[:1].upper() + clause[1:] + "." * clause[-1:].isalnum()


def _identifier(words: str) -> str:
    return re.sub(r"\W+", "_", words.lower()).strip("_")[:63]
