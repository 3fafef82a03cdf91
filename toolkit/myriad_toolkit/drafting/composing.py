"""Builds the app that an outline stands for."""

import re
from itertools import count
from typing import Any

from myriad_toolkit.builders.app import AppBuilder, WorkflowBuilder
from myriad_toolkit.drafting.conditions import (
    ONLY_ONCE_APPROVED,
    condition_in,
    is_restricted,
    on_category,
)
from myriad_toolkit.drafting.outline import Outline, Step

_REMEMBERED_TURNS = 6
_TURNS_WITH_PASSAGES = 3
_NAMES_BY_VERB = {"summar": "summary", "translat": "translation", "repl": "reply"}


def compose(
    outline: Outline, *, name: str, description: str, model: str, knowledge: str
) -> AppBuilder:
    app = AppBuilder(name, description)
    blocks = WorkflowBuilder() if outline.for_each_line else app
    remembers = outline.is_conversation and not outline.for_each_line
    composer = _Composer(blocks, "line" if outline.for_each_line else "text", model, remembers)
    for step in outline.steps:
        composer.add(step, knowledge)
    composer.finish()
    return app if blocks is app else app.map("lines", "{{ text | lines }}", blocks, each="line")


class _Composer:
    def __init__(self, blocks: WorkflowBuilder, given: str, model: str, remembers: bool) -> None:
        self._blocks, self._given, self._model = blocks, given, model
        self._memory = _REMEMBERED_TURNS if remembers else None
        self._names: list[str] = []
        # The blocks whose results are shown, and the last that always writes.
        self._findings: list[str] = []
        self._written: str | None = None
        self._conditional: set[str] = set()
        self._category, self._categories = "", list[str]()
        # For each approval so far, the condition on which later blocks go on.
        self._gates: list[str] = []
        self._ends_in_approval = False

    def add(self, step: Step, knowledge: str) -> None:
        words = list(dict.fromkeys(filter(None, map(str.strip, step.words))))
        fields = dict.fromkeys(filter(None, map(_identifier, words)), "string")
        told = _literal(_as_sentence(step.instruction))
        if step.action == "ask_approval":
            self._ask_approval(step.instruction)
        elif step.action == "classify" and len(words) > 1:
            self._category = self._ask("category", self._given, told, returns=words)
            self._categories = words
            self._findings.append(self._category)
        elif step.action == "extract" and fields:
            self._findings.append(self._ask("facts", self._given, told, returns=fields))
        elif step.action == "answer_from_documents":
            passages = self._name("passages")
            # People ask follow-up questions about documents, whether or not the sentence says so.
            memory = _TURNS_WITH_PASSAGES if self._given == "text" else None
            self._blocks.retrieve(passages, knowledge, _value(self._given), limit=3, memory=memory)
            # A small model answers worse for being told what its passages already show.
            says_more = ";" in told or condition_in(told)
            given = {"sources": _value(passages), "memory": self._memory or memory}
            self._write("answer", self._given, told if says_more else "", **given)
        else:
            asked = told.lower().partition(";")[0]
            named = (name for verb, name in _NAMES_BY_VERB.items() if verb in asked)
            self._write(next(named, "answer"), self._written or self._given, told)

    def finish(self) -> None:
        results = self._results()
        if self._ends_in_approval or (self._gates and isinstance(results, dict)):
            self._blocks.block(
                self._name("result"), "template", template=results, when=self._when()
            )
        elif isinstance(results, dict):
            self._blocks.output(results)

    def _ask_approval(self, clause: str) -> None:
        has_cases = is_restricted(clause) or ONLY_ONCE_APPROVED.search(clause)
        condition = on_category(clause, self._category, self._categories) if has_cases else None
        if not condition and is_restricted(clause):
            told = f'The rule is: "{_literal(clause)}". By that rule, does this need approval?'
            answer = self._ask("needs_approval", self._given, told, returns=["yes", "no"])
            condition = f"{answer} == 'yes'"
        name, fields = (
            self._name("approval"),
            {"details": self._results(), "when": self._when(condition)},
        )
        self._blocks.block(name, "approval", question="Is this right?", **fields)
        self._gates.append(f"{name} or not ({condition})" if condition else name)
        self._ends_in_approval = True

    def _write(self, name: str, subject: str, told: str, **fields: Any) -> None:
        condition = on_category(
            condition_in(told.partition(";")[0]), self._category, self._categories
        )
        if told and self._category:  # One of the app's own words, unlike extracted fields.
            told += f" Its category: {_value(self._category)}."
        name = self._ask(name, subject, told, condition, **{"memory": self._memory} | fields)
        if condition:
            self._findings.append(name)
            self._conditional.add(name)
        else:
            self._written = name

    def _ask(
        self, name: str, subject: str, told: str, condition: str | None = None, **fields: Any
    ) -> str:
        name, self._ends_in_approval = self._name(name), False
        fields |= {"instructions": told or None, "when": self._when(condition)}
        self._blocks.model(name, self._model, _value(subject), **fields)
        return name

    def _when(self, condition: str | None = None) -> str | None:
        parts = [*self._gates, *filter(None, [condition])]
        return " and ".join(f"({part})" if parts[1:] else part for part in parts) or None

    def _results(self) -> str | dict[str, str]:
        names = [*self._findings, *filter(None, [self._written])] or [self._given]
        values = {n: _value(f"{n} | default(none)" if n in self._conditional else n) for n in names}
        return values if names[1:] else values[names[0]]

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
