"""Evaluates templates. They see JSON data alone, can call nothing, and have a budget of work."""

import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import nodes

from myriad.errors import InvalidInput
from myriad_toolkit.values.filters import FILTERS, LONGEST_TEXT
from myriad_toolkit.values.parsing import as_test, parse
from myriad_toolkit.values.types import as_text

# Evaluating a node costs about as much as copying this many characters. The budget is some tens
# of milliseconds, since the server's event loop waits for it.
_NODE_COST = 100
_BUDGET = 5_000_000
_LARGEST_NUMBER = 1e30

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
}
TESTS: dict[str, Callable[[Any], bool]] = {
    # An optional input that was left out is null.
    "defined": lambda value: _or_none(value) is not None,
    "undefined": lambda value: _or_none(value) is None,
    "none": lambda value: _or_none(value) is None,
    "string": lambda value: isinstance(value, str),
    "number": lambda value: type(value) in (int, float),
}


class Skipped(BaseException):
    """Something needs a block that was skipped. It is not an error, so blocks must not catch it."""


@dataclass(frozen=True)
class Absent:
    """A skipped block or a missing field. It may be tested, but not used."""

    what: str
    was_skipped: bool = False

    def __bool__(self) -> bool:
        return False


def render(template: Any, values: Mapping[str, Any]) -> Any:
    """A template's value. Lists and mappings may hold templates at any depth."""
    try:
        return _Evaluation(values).whole(template)
    except KeyError as error:
        raise InvalidInput(f"A template failed: there is no field {error}.") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidInput(f"A template failed: {str(error)[:200]}.") from None


def holds(condition: str, values: Mapping[str, Any]) -> bool:
    """A condition on something skipped is false."""
    try:
        return bool(render(as_test(condition), values))
    except Skipped:
        return False


def _or_none(value: Any) -> Any:
    return None if isinstance(value, Absent) else value


def _was_skipped(value: Any) -> bool:
    return isinstance(value, Absent) and value.was_skipped


class _Evaluation:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = ChainMap[str, Any]({}, values)  # type: ignore[arg-type]
        self._budget = _BUDGET

    def whole(self, template: Any) -> Any:
        if isinstance(template, Mapping):
            return {name: self.whole(each) for name, each in template.items()}
        if isinstance(template, list | tuple):
            return [self.whole(each) for each in template]
        if not isinstance(template, str):
            return template
        if isinstance(parsed := parse(template), nodes.Expr):
            return self._used(parsed)
        if len(text := "".join(self._texts(parsed))) > LONGEST_TEXT:
            raise ValueError(f"its text has more than {LONGEST_TEXT:,} characters")
        return text

    def _texts(self, body: Sequence[nodes.Node]) -> Iterator[str]:
        for node in body:
            match node:
                case nodes.Output():
                    yield from (as_text(self._used(part)) for part in node.nodes)
                case nodes.If():
                    taken = (arm.body for arm in (node, *node.elif_) if self._value(arm.test))
                    yield from self._texts(next(taken, node.else_))
                case nodes.For(target=nodes.Name(name=name)):
                    yield from self._loop(name, node)

    def _loop(self, name: str, node: nodes.For) -> Iterator[str]:
        items = list(self._used(node.iter) or ())
        self._values = self._values.new_child()
        for index, item in enumerate(items, 1):
            self._spend(_NODE_COST)
            loop = {"index": index, "first": index == 1, "last": index == len(items)}
            self._values.update({name: item, "loop": loop})
            yield from self._texts(node.body)
        self._values = self._values.parents
        yield from self._texts(() if items else node.else_)

    def _used(self, node: nodes.Node) -> Any:
        """A value that must be present. Its size is charged to the budget."""
        if isinstance(value := self._value(node), Absent):
            raise (
                Skipped(value.what) if value.was_skipped else ValueError(f"it has no {value.what}")
            )
        return self._paid(value)

    def _paid(self, value: Any) -> Any:
        pending = [value]
        while pending:
            part = pending.pop()
            if isinstance(part, list | dict):
                self._spend(len(part) * _NODE_COST // 4)
                pending += [*part, *part.values()] if isinstance(part, dict) else part
            elif isinstance(part, str):
                self._spend(len(part))
            elif isinstance(part, int | float) and not abs(part) < _LARGEST_NUMBER:
                raise ValueError("a number is too large")
        return value

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise ValueError("it does too much work")

    def _value(self, node: nodes.Node) -> Any:
        self._spend(_NODE_COST)
        match node:
            case nodes.Const(value=value) | nodes.TemplateData(data=value):
                return value
            case nodes.Name():
                return self._values[node.name]
            case nodes.Getattr():
                return _part(self._value(node.node), node.attr)
            case nodes.Getitem(arg=nodes.Slice() as cut):
                ends = (end and self._used(end) for end in (cut.start, cut.stop, cut.step))
                return self._used(node.node)[slice(*ends)]
            case nodes.Getitem():
                return _part(self._value(node.node), self._used(node.arg))
            case nodes.List() | nodes.Tuple():
                return [self._used(item) for item in node.items]
            case nodes.Dict():
                return {as_text(self._used(i.key)): self._used(i.value) for i in node.items}
            case nodes.Concat():
                return "".join(as_text(self._used(part)) for part in node.nodes)
            case nodes.Filter():
                return self._filtered(node)
        return self._operation(node)

    def _operation(self, node: nodes.Node) -> Any:
        match node:
            case nodes.CondExpr():
                chosen = node.expr1 if self._value(node.test) else node.expr2
                return chosen and self._value(chosen)
            case nodes.And():
                return self._value(node.left) and self._value(node.right)
            case nodes.Or():
                left = self._value(node.left)
                right = left or self._value(node.right)
                # Of two branches, the one that ran counts, even if it gave 0 or no text.
                return left if _was_skipped(right) and _or_none(left) is not None else right
            case nodes.Not():
                return not self._value(node.node)
            case nodes.Neg():
                return -self._used(node.node)
            case nodes.Test():
                return TESTS[node.name](self._value(node.node))
            case nodes.Compare():
                lefts = (node.expr, *(each.expr for each in node.ops))
                return all(map(self._compare, lefts, node.ops))
            case nodes.BinExpr():
                left, right = self._used(node.left), self._used(node.right)
                if node.operator != "+" and not {type(left), type(right)} <= {int, float}:
                    raise TypeError(f"{node.operator} takes numbers")
                return ARITHMETIC[node.operator](left, right)
        raise TypeError(f"{type(node).__name__} is not supported")

    def _compare(self, left: nodes.Node, right: nodes.Operand) -> bool:
        if right.op in _ORDERINGS:
            return _ORDERINGS[right.op](self._used(left), self._used(right.expr))
        sides = [self._value(node) for node in (left, right.expr)]
        # Or `check.by != 'intern'` would hold after a rejection.
        if right.op in ("ne", "notin") and any(map(_was_skipped, sides)):
            return False
        one, other = (self._paid(_or_none(side)) for side in sides)
        if right.op in ("eq", "ne"):
            return bool(one == other) == (right.op == "eq")
        return (one is not None and one in (other or ())) == (right.op == "in")

    def _filtered(self, node: nodes.Filter) -> Any:
        assert node.node is not None
        if node.name == "default":
            value = _or_none(self._value(node.node))
            return self._value(node.args[0]) if value is None else value
        arguments = [self._used(each) for each in (node.node, *node.args)]
        named = {str(each.key): self._used(each.value) for each in node.kwargs}
        return FILTERS[node.name].apply(*arguments, **named)


def _part(whole: Any, key: Any) -> Any:
    if isinstance(whole, Absent):
        return whole
    if isinstance(whole, dict) and key in whole:
        return whole[key]
    if isinstance(whole, list | str) and type(key) is int and -len(whole) <= key < len(whole):
        return whole[key]
    return Absent(f"{'item' if isinstance(key, int) else 'field'} {key!r:.60}")
