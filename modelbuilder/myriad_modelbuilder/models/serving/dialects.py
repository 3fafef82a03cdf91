"""Finds the form of a request that a provider accepts, from its refusals, and remembers it.

Providers that speak OpenAI's API disagree about some fields. Behind a proxy neither the address nor
the model's name tells whose rules apply, and the rules change with each model, so none are listed.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import TTLCache

from myriad_modelbuilder.models.serving.provider_replies import Error
from myriad_modelbuilder.models.serving.requests import HINTS

Body = dict[str, Any]
Form = Callable[[Body], Body]

_MOST_TRIES = 12
_MOST_REMEMBERED = 256
# A provider may come to accept more, and says so only by no longer refusing.
_REMEMBERED_S = 3600.0
_MOST_NESTED_FIELDS = 32
_LEAST_TEMPERATURE = 0.01
_LIMITS = ("max_tokens", "max_completion_tokens")
# Of messages, parts, calls and tools: what every provider knows.
_COMMON_FIELDS = frozenset(
    re.findall(
        r"\w+",
        "role content tool_calls tool_call_id type text image_url url id function name arguments "
        "description parameters",
    )
)
_NESTED = ("messages", "content", "tool_calls", "tools", "function", "image_url")
_TOO_LARGE = re.compile(
    r"too (large|long|big|high|many)|range|at most|maximum|exceed|(less|greater|more) than"
    r"|between|[<>]=|context.(length|window)|范围|超",
    re.IGNORECASE,
)
_UNKNOWN = re.compile(
    r"un(support|known|recogni|expected)|not (support|permit|allow)|不支持", re.IGNORECASE
)


@dataclass(eq=False)
class _Option:
    """Something in a request that can be written in several forms, the most faithful first."""

    key: Hashable
    names: Sequence[str]
    forms: Sequence[Form]
    # Whether a refusal that names it is one that another form could avoid.
    is_helped: Callable[[str], object] = bool
    # Whether to try its other forms after a refusal that names nothing.
    is_guessed: bool = False
    # Whether a refusal shows that later requests need another form too, and whether all have.
    is_proof: Callable[[str], object] = lambda why: True
    is_proven: bool = True
    # The index of the form in use, and of those that no refusal has named.
    form: int = 0
    open_forms: Sequence[int] = ()


class Dialect(TTLCache[Hashable, int]):
    """The form of each option that one model at one provider has accepted."""

    def __init__(self) -> None:
        super().__init__(_MOST_REMEMBERED, _REMEMBERED_S)


class Negotiation:
    """The tries of one request."""

    def __init__(self, dialect: Dialect, body: Body) -> None:
        self._dialect, self._asked, self._tries = dialect, body, 1
        self._options = list(_options(body))
        for option in self._options:
            known = dialect.get(option.key)
            option.form, option.is_guessed = known or 0, option.is_guessed and known is None
            others = (form for form in range(len(option.forms)) if form != option.form)
            option.open_forms = [option.form, *others]

    @property
    def body(self) -> Body:
        body = self._asked
        for option in self._options:
            body = option.forms[option.form](body)
        return body

    def accepted(self) -> None:
        for option in self._options:
            is_news = self._dialect.get(option.key) != option.form  # Or it would never expire.
            if is_news and (option.is_proven or option.form == 0):
                self._dialect[option.key] = option.form

    def is_about_a_form(self, error: Error) -> bool:
        return bool(self._named_by(error))

    def try_another(self, error: Error, may_guess: bool) -> bool:
        """Changes `body` after a refusal, unless no change could help."""
        self._tries += 1
        if self._tries > _MOST_TRIES or error.code == "context_length_exceeded":
            return False
        named, words = self._named_by(error), f"{error.code} {error.message}"
        for option in named:
            if option.is_helped(words) and len(option.open_forms) > 1:
                option.open_forms = [form for form in option.open_forms if form != option.form]
                option.form = option.open_forms[0]
                option.is_proven &= bool(option.is_proof(words))
                return True
        is_explained = named or _names_any(error, self._asked.keys() - {"model"})
        return may_guess and not is_explained and self._guess()

    def _named_by(self, error: Error) -> list[_Option]:
        exact = [option for option in self._options if error.param in option.names]
        return exact or [option for option in self._options if _names_any(error, option.names)]

    def _guess(self) -> bool:
        """Counts through the combinations of forms, as digits do."""
        for option in (option for option in self._options if option.is_guessed):
            place = (option.open_forms.index(option.form) + 1) % len(option.open_forms)
            option.form = option.open_forms[place]
            option.is_proven &= bool(option.is_proof(""))
            if place:
                return True
        return False


def _names_any(error: Error, names: Sequence[str] | set[str]) -> bool:
    words = re.findall(r"\w+", f"{error.param} {error.message}".lower(), re.ASCII)
    return not set(words).isdisjoint(names)


def _options(body: Body) -> Iterator[_Option]:
    # What a model accepts can depend on whether it is asked to think.
    mode = hash(json.dumps({k: v for k, v in body.items() if "think" in k or "reason" in k}))
    messages = body.get("messages", ())
    if messages and "max_tokens" in body:
        yield _limit(body["max_tokens"])
    for name in sorted(HINTS & body.keys()):
        key = name, hash(json.dumps(body[name])), "tools" in body
        yield _Option(key, [name], [dict, partial(_without, name)])
    if "stream_options" in body:
        forms: list[Form] = [dict, partial(_without, "stream_options")]
        yield _Option("usage", ["stream_options", "include_usage"], forms)
    nested = {name for field in ("messages", "tools") for name in _names_in(body.get(field))}
    for name in sorted(nested - _COMMON_FIELDS)[:_MOST_NESTED_FIELDS]:
        forms = [dict, partial(_without_nested, name)]
        yield _Option(("nested", name), [name], forms, _UNKNOWN.search)
    if any("name" in message for message in messages):
        yield _Option("speaker", ["name"], [dict, _without_speakers], _UNKNOWN.search)
    if any(map(_lacks_reasoning, messages)):
        yield _Option(
            ("reasoning", mode),
            ["reasoning_content"],
            [dict, _with_reasoning],
            lambda why: not _UNKNOWN.search(why),
        )
    if (asked := body.get("temperature")) is not None:
        values = dict.fromkeys([asked, min(max(asked, _LEAST_TEMPERATURE), 1.0)])
        forms = [partial(_with_temperature, value) for value in values]
        forms.append(partial(_without, "temperature"))
        case = asked, mode, "top_p" in body  # Some take either, but not both.
        yield _Option(("temperature", case), ["temperature"], forms, is_guessed=True)


def _limit(tokens: int) -> _Option:
    """Some providers ignore the name that they do not know, so at first both are sent.

    One name alone is also accepted where the other's value was too high and this one is ignored.
    That request is bounded by the provider's lower limit, but later ones would have none.
    So one name is remembered only if the provider has clearly refused the other.
    """

    def names_both(why: str) -> bool:
        return all(name in why for name in _LIMITS)

    def is_helped(why: str) -> bool:
        return names_both(why) or not _TOO_LARGE.search(why)

    def is_proof(why: str) -> bool:
        is_about_value = _TOO_LARGE.search(why) or re.search(rf"value|\b{tokens}\b", why)
        return bool(names_both(why) or _UNKNOWN.search(why)) and not is_about_value

    forms = [partial(_with_limit, names) for names in (_LIMITS, _LIMITS[1:], _LIMITS[:1])]
    return _Option("limit", _LIMITS, forms, is_helped, is_guessed=True, is_proof=is_proof)


def _with_limit(names: Sequence[str], body: Body) -> Body:
    return _without("max_tokens", body) | dict.fromkeys(names, body["max_tokens"])


def _with_temperature(value: float, body: Body) -> Body:
    return body | {"temperature": value}


def _without(name: str, body: Body) -> Body:
    return {key: value for key, value in body.items() if key != name}


def _without_speakers(body: Body) -> Body:
    return body | {"messages": [_without("name", message) for message in body["messages"]]}


def _lacks_reasoning(message: Body) -> bool:
    return message["role"] == "assistant" and "reasoning_content" not in message


def _with_reasoning(body: Body) -> Body:
    """A thinking model wants it also on turns that another model wrote, as happens on a route."""
    filled = [m | {"reasoning_content": ""} if _lacks_reasoning(m) else m for m in body["messages"]]
    return body | {"messages": filled}


def _names_in(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield from item
            for name in item.keys() & _NESTED:
                yield from _names_in(item[name])


def _without_nested(name: str, body: Body) -> Body:
    def strip(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(strip, value))
        if not isinstance(value, dict):
            return value
        return {k: strip(v) if k in _NESTED else v for k, v in value.items() if k != name}

    return body | {field: strip(body[field]) for field in ("messages", "tools") if field in body}
