"""Builds the app that an outline stands for. Any outline makes a valid one."""

import re
from collections import Counter
from typing import Any

from myriad_toolkit.builders.app import AppBuilder, WorkflowBuilder
from myriad_toolkit.drafting.outline import IF, NOT_WITHOUT_APPROVAL, SOME_CASES, Outline, Step

_NAMES_BY_VERB = {"summar": "summary", "translat": "translation", "repl": "reply"}
_NEGATION = r"(?i)\b(?:not|no|never|unless|except|without|all but|dont)\b|n['’]t\b"
# In "the billing manager", a category's word says who approves, and not what.
_APPROVER = r"(?i)\w+ (?:team|desk|department|manager|lead|head|owner|officer|staff|agent)s?\b"
_MORE_THAN_A_CATEGORY = r"(?i)\d|\b(?:and|than|otherwise|else)\b"


def compose(
    outline: Outline, *, name: str, description: str, model: str, knowledge: str
) -> AppBuilder:
    app = AppBuilder(name, description)
    blocks = WorkflowBuilder() if outline.for_each_line else app
    composer = _Composer(blocks, outline, model, knowledge)
    for step in outline.steps:
        composer.add(step)
    results = composer.results()
    if composer.gates and (outline.steps[-1].action == "ask_approval" or isinstance(results, dict)):
        composer.block("result", "template", template=results)
    elif isinstance(results, dict):
        blocks.output(results)
    return app if blocks is app else app.map("lines", "{{ text | lines }}", blocks, each="line")


class _Composer:
    def __init__(self, blocks: WorkflowBuilder, outline: Outline, model: str, base: str) -> None:
        self._blocks, self._model, self._base = blocks, model, base
        self._given = "line" if outline.for_each_line else "text"
        self._memory = 6 if outline.is_conversation and not outline.for_each_line else None
        self._names = Counter[str]()
        # The results to show, and the last block that always writes.
        self._shown, self._written = dict[str, str](), ""
        self._category, self._categories = "", list[str]()
        # For each approval so far, the condition on which later blocks run.
        self.gates: list[str] = []

    def add(self, step: Step) -> None:
        words = list(dict.fromkeys(filter(None, map(str.strip, step.words))))
        fields = {re.sub(r"\W+", "_", word.lower()).strip("_")[:63]: "string" for word in words}
        fields.pop("", None)
        told = _instructions(step.instruction)
        if step.action == "ask_approval":
            self._approve(step.instruction)
        elif step.action == "classify" and len(words) > 1:
            self._category, self._categories = self._ask("category", told, returns=words), words
            self._shown[self._category] = _value(self._category)
        elif step.action == "extract" and fields:
            name = self._ask("facts", told, returns=fields)
            self._shown[name] = _value(name)
        elif step.action == "answer_from_documents":
            # People ask follow-up questions about documents, whether or not the sentence says so.
            memory = 3 if self._given == "text" else None
            search = {"knowledge": self._base, "query": _value(self._given), "limit": 3}
            sources = _value(self.block("passages", "retrieve", None, **search, memory=memory))
            # A small model answers worse for being told what its passages already show.
            told = told if re.search(rf"(?i);|\b{IF}\b", told) else ""
            self._write("answer", told, sources=sources, memory=self._memory or memory)
        else:
            asked = told.lower().partition(";")[0]
            name = next((name for verb, name in _NAMES_BY_VERB.items() if verb in asked), "answer")
            self._write(name, told, prompt=_value(self._written or self._given))

    def block(self, name: str, type: str, condition: str | None = None, **fields: Any) -> str:
        self._names[name] += 1
        name += f"_{self._names[name]}" * (self._names[name] > 1)
        parts = [*self.gates, *filter(None, [condition])]
        when = " and ".join(f"({part})" if parts[1:] else part for part in parts)
        self._blocks.block(name, type, **fields, when=when or None)
        return name

    def results(self) -> str | dict[str, str]:
        shown = self._shown | ({self._written: _value(self._written)} if self._written else {})
        return shown if len(shown) > 1 else next(iter(shown.values()), _value(self._given))

    def _approve(self, clause: str) -> None:
        is_restricted = SOME_CASES.search(clause)
        has_cases = is_restricted or NOT_WITHOUT_APPROVAL.search(clause)
        condition = self._on_category(clause) if has_cases else None
        if is_restricted and not condition:
            told = _instructions(f'The rule is: "{clause}". By that rule, does this need approval?')
            condition = self._ask("needs_approval", told, returns=["yes", "no"]) + " == 'yes'"
        fields = {"question": "Is this right?", "details": self.results()}
        name = self.block("approval", "approval", condition, **fields)
        self.gates.append(f"{name} or not ({condition})" if condition else name)

    def _write(self, name: str, told: str, **fields: Any) -> None:
        found = re.search(rf"(?i)\b{IF}\b[^,]*", clause := told.partition(";")[0])
        is_simple = not re.search(_MORE_THAN_A_CATEGORY, clause)
        condition = self._on_category(found[0]) if found and is_simple else None
        if told and self._category:  # One of the app's own words, unlike extracted fields.
            told += f" Its category: {_value(self._category)}."
        name = self._ask(name, told, condition, **{"memory": self._memory} | fields)
        if condition:
            self._shown[name] = _value(f"{name} | default(none)")
        else:
            self._written = name

    def _ask(self, name: str, told: str, condition: str | None = None, **fields: Any) -> str:
        usual = {"model": self._model, "prompt": _value(self._given), "instructions": told or None}
        return self.block(name, "model", condition, **usual | fields)

    def _on_category(self, condition: str) -> str | None:
        """The condition as a `when`, if it only names some of the categories."""
        plain = [each for each in self._categories if re.fullmatch(r"\w[\w -]*\w", each)]
        named, rest = set(), re.sub(_APPROVER, "", condition)
        # The longest first, so that `not urgent` is neither `urgent` nor a negation.
        for each in sorted(plain, key=len, reverse=True):
            rest, found = re.subn(rf"(?i)\b{each.rstrip('s')}s?\b", "", rest)
            named |= {each} if found else set()
        if not named or re.search(_MORE_THAN_A_CATEGORY, condition):
            return None
        negated = len(re.findall(_NEGATION, rest)) % 2 and not NOT_WITHOUT_APPROVAL.search(rest)
        return f"{self._category} {'not in' if negated else 'in'} {sorted(named, key=plain.index)}"


def _value(name: str) -> str:
    return f"{{{{ {name} }}}}"


def _instructions(clause: str) -> str:
    """The clause as a sentence, in a template that gives this very text."""
    clause = clause.strip()
    sentence = clause[:1].upper() + clause[1:] + "." * clause[-1:].isalnum()
    return re.sub(r"\{(?=[{%#]|\w+\})", "{{ '{' }}", sentence)
