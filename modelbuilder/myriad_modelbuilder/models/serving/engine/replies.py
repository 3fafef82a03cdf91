"""Reads a model's text as it comes, for stop strings and tool calls. Loads no torch."""

import json
import secrets
from collections.abc import Sequence

from myriad.replies import ToolCall
from myriad_modelbuilder.models.serving.engine.call_syntax import CallSyntax


class MarkFinder:
    """Passes text on up to the first of some marks, holding back what may be the start of one."""

    def __init__(self, marks: Sequence[str], *, only_at_start: bool = False) -> None:
        self._marks = [mark for mark in marks if mark]
        self._only_at_start = only_at_start
        self.found: str | None = None
        # Once a mark is found, this starts with it.
        self.held = ""

    def add(self, text: str) -> str:
        self.held += text
        if self.found:
            return ""
        starts = range(min(1, len(self.held)) if self._only_at_start else len(self.held))
        hits = [(at, mark) for mark in self._marks if (at := self.held.find(mark)) in starts]
        if hits:
            cut, self.found = min(hits)
        else:
            cut = next((at for at in starts if self._may_begin(self.held[at:])), len(self.held))
        if cut and self._only_at_start:
            self._marks = []
        passed, self.held = self.held[:cut], self.held[cut:]
        return passed

    def rest(self) -> str:
        return "" if self.found else self.held

    def _may_begin(self, text: str) -> bool:
        return any(mark.startswith(text) for mark in self._marks)


class CallReader:
    """Gives each call once it is whole, so that a reply cut short has no broken arguments."""

    def __init__(self, syntax: CallSyntax) -> None:
        self._syntax = syntax
        self._text = ""
        self._calls: list[tuple[str, str]] = []
        # A small model that starts to repeat itself seldom stops.
        self.repeated = False

    @property
    def any(self) -> bool:
        return bool(self._calls)

    def add(self, text: str) -> list[ToolCall]:
        self._text += text
        deltas = []
        while "}" in text and not self.repeated and (call := self._take()):
            self.repeated = call in self._calls
            if not self.repeated:
                call_id = f"call_{secrets.token_hex(12)}"
                (name, arguments), index = call, len(self._calls)
                deltas.append(ToolCall(id=call_id, name=name, arguments=arguments, index=index))
                self._calls.append(call)
        return deltas

    def _take(self) -> tuple[str, str] | None:
        lead = (self._syntax.separator or "") if self._calls else self._syntax.opening
        name, _, rest = self._text[len(lead) :].partition(self._syntax.middle + "{")
        try:
            # Numbers stay text, since Python refuses very long ones.
            _, end = json.JSONDecoder(parse_int=str).raw_decode("{" + rest)
        except ValueError:
            return None
        self._text = rest[end - 1 :]
        return name, "{" + rest[: end - 1]
