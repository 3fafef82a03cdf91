"""Holds a reply to a JSON schema, or to valid calls of the tools on offer, with llguidance."""

import json
import re
from typing import Any

import torch
from llguidance import LLMatcher, LLParserLimits

from myriad.errors import InvalidInput
from myriad_modelbuilder.models.serving.engine import schemas
from myriad_modelbuilder.models.serving.engine.call_syntax import CallSyntax
from myriad_modelbuilder.models.serving.engine.vocabulary import Vocabulary
from myriad_modelbuilder.models.serving.requests import ChatRequest

MOST_CALLS = 16


class Constraint:
    def __init__(self, grammar: str, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        limits = LLParserLimits(verbose_errors=False)
        self._matcher = LLMatcher(vocabulary.guide, grammar, log_level=0, limits=limits)
        # Some faults show only when the first token is asked for.
        self.forbidden()

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def forbidden(self) -> Any:
        allowed = bytearray(self._matcher.compute_logit_bias())
        self._check()
        return torch.frombuffer(allowed, dtype=torch.uint8)[: self._vocabulary.size] == 0

    def forced(self) -> list[int]:
        """The tokens that must come next, which the model need not be asked for."""
        return self._matcher.compute_ff_tokens()

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def advance_over(self, text: str) -> bool:
        """Take text that was written freely, if all of it fits."""
        tokens = self._vocabulary.guide.tokenize_str(text, parse_special=True)
        fits = self._matcher.validate_tokens(tokens) == len(tokens)
        return fits and self._matcher.consume_tokens(tokens)

    def _check(self) -> None:
        if self._matcher.is_error():
            cause = self._matcher.get_error().strip().partition("\n")[0]
            cause = re.sub(r"^at \d+\(\d+\): ", "", cause)[:300]
            raise InvalidInput(f"The schema cannot be enforced: {cause}", "INVALID_SCHEMA")


def constraint_for(
    request: ChatRequest, syntax: CallSyntax, vocabulary: Vocabulary
) -> Constraint | None:
    rules = {}
    if request.tools and request.tool_choice != "none":
        rules = _call_rules(request, syntax, vocabulary)
    if request.json_schema is not None and request.tool_choice != "required":
        rules["answer"] = f"%json {schemas.for_answer(request.json_schema)}"
    if not rules:
        return None
    rules["start"] = " | ".join(name for name in ("calls", "answer") if name in rules)
    lark = "\n".join(f"{name}: {rule}" for name, rule in rules.items())
    return Constraint(LLMatcher.grammar_from_lark(lark), vocabulary)


def _call_rules(request: ChatRequest, syntax: CallSyntax, vocabulary: Vocabulary) -> dict[str, str]:
    names = [tool.name for tool in request.tools]
    opening, middle, closing, separator = (
        _literal(text or "", vocabulary)
        for text in (syntax.opening, syntax.middle, syntax.closing, syntax.separator)
    )
    parallel = request.parallel_tool_calls and syntax.separator is not None
    more = f"({separator} call){{0,{MOST_CALLS - 1}}}" if parallel else ""
    calls = (f"{_quoted(name)} {middle} arguments_{n}" for n, name in enumerate(names))
    return {
        "calls": f"{opening} call {more} {closing}",
        "call": " | ".join(calls),
        **{
            f"arguments_{n}": f"%json {schemas.for_arguments(tool.parameters)}"
            for n, tool in enumerate(request.tools)
        },
    }


def _literal(text: str, vocabulary: Vocabulary) -> str:
    """A grammar names a control token by its number, and never matches it as text."""
    controls = {
        added.content: token
        for token, added in vocabulary.tokenizer.added_tokens_decoder.items()
        if added.content in text and vocabulary.guide.is_special_token(token)
    }
    parts = re.split(f"({'|'.join(map(re.escape, controls))})", text) if controls else [text]
    # A character at a time: the lexer takes the longest match and never goes back, so it would
    # be lost where one literal begins with another, as the separator does with the closing.
    return " ".join(
        f"<[{controls[part]}]>" if part in controls else " ".join(map(_quoted, part))
        for part in parts
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
