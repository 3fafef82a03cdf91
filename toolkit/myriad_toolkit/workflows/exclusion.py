"""Whether the conditions of two blocks rule out that both run, as on the two sides of a branch.

What a block needs in order to run is put in disjunctive normal form: a list of cases, each a set
of comparisons. Whatever is not understood, or is too much work, counts as possible.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

from jinja2 import nodes

from myriad_toolkit.values.parsing import as_test, parse, trees
from myriad_toolkit.workflows.block import BaseBlock

_MOST_CASES = 128
# Some tenths of a second, once for each version. A branch of 100 cases takes about a quarter.
_MOST_COMPARISONS = 200_000
_NEARBY = Fraction(1, 10**40)
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "lt": operator.lt,
    "gt": operator.gt,
    "in": lambda value, choices: value in choices,
    "truth": lambda value, _: value,
}
_OPPOSITES = {"ne": "eq", "notin": "in", "gteq": "lt", "lteq": "gt"}


class _Comparison(NamedTuple):
    """That comparing the expression `term` with `constant` gives `outcome`."""

    term: str
    op: str
    constant: Any
    outcome: bool

    def allows(self, value: Any) -> bool:
        with suppress(TypeError):
            return bool(_OPERATORS[self.op](value, self.constant)) == self.outcome
        return False


_Cases = list[frozenset[_Comparison]]
_ALWAYS: _Cases = [frozenset()]


class Exclusion:
    def __init__(self, blocks: Mapping[str, BaseBlock], in_order: Iterable[str]) -> None:
        """`in_order` has each block after those that it needs."""
        self._budget = _MOST_COMPARISONS
        self._runs: dict[str, _Cases] = {}
        for name in in_order:
            self._runs[name] = self._to_run(name, blocks[name])

    def never_both(self, one: str, other: str) -> bool:
        pairs = product(self._runs[one], self._runs[other])
        return not any(self._is_possible(first | second) for first, second in pairs)

    def _to_run(self, name: str, block: BaseBlock) -> _Cases:
        needs = [self._runs[earlier] for earlier in block.after]
        needs += map(self._to_have_value, trees(block._templates()))
        if block.when and isinstance(condition := parse(as_test(block.when)), nodes.CondExpr):
            needs.append(self._to_be(condition.test, True))
        # `not name` is how an app asks whether such a block was skipped.
        if block.type in ("approval", "agent") or getattr(block, "returns", "") == "string":
            needs.append(_case(nodes.Name(name, "load"), "truth", None, True))
        return self._all(needs)

    def _to_have_value(self, node: nodes.Node) -> _Cases:
        """What it takes for a part of a template not to skip its block."""
        match node:
            case nodes.Name():
                return self._runs.get(node.name, _ALWAYS)
            case nodes.Or():
                return _any([self._to_have_value(node.left), self._to_have_value(node.right)])
            case nodes.And(left=first) | nodes.For(iter=first):
                return self._to_have_value(first)
            case nodes.If() | nodes.CondExpr() | nodes.Compare() | nodes.Test() | nodes.Not():
                return _ALWAYS
            case nodes.Filter(name="default"):
                return _ALWAYS
        return self._all(map(self._to_have_value, node.iter_child_nodes()))

    def _to_be(self, node: nodes.Node, outcome: bool) -> _Cases:
        """What it takes for a condition to have this outcome."""
        match node:
            case nodes.Const():
                return _ALWAYS if bool(node.value) == outcome else []
            case nodes.Not():
                return self._to_be(node.node, not outcome)
            case nodes.And() | nodes.Or():
                sides = [self._to_be(node.left, outcome), self._to_be(node.right, outcome)]
                return self._all(sides) if isinstance(node, nodes.And) == outcome else _any(sides)
            case nodes.Compare():
                lefts = (node.expr, *(each.expr for each in node.ops))
                pairs = zip(lefts, node.ops, strict=False)
                links = [self._compared(left, right, outcome) for left, right in pairs]
                return self._all(links) if outcome else _any(links)
            case nodes.Test(name="defined" | "undefined" | "none"):
                is_null = outcome != (node.name == "defined")
                has_value = _ALWAYS if is_null else self._to_have_value(node.node)
                return self._all([_case(node.node, "eq", None, is_null), has_value])
        has_value = self._to_have_value(node) if outcome else _ALWAYS
        return self._all([_case(node, "truth", None, outcome), has_value])

    def _compared(self, left: nodes.Node, right: nodes.Operand, outcome: bool) -> _Cases:
        op, result = _OPPOSITES.get(right.op, right.op), outcome != (right.op in _OPPOSITES)
        constant = _constant(right.expr)
        if constant is None or (op == "in") != isinstance(constant, tuple):
            # Two values compare as their difference does with zero.
            pair = (left, op == "in", right.expr)
            return _case(pair, "truth", None, result) if op == "in" else _case(pair, op, 0, result)
        has_value = self._to_have_value(left) if outcome else _ALWAYS
        return self._all([_case(left, op, constant, result), has_value])

    def _all(self, needs: Iterable[_Cases]) -> _Cases:
        cases = _ALWAYS
        for need in needs:
            if need != _ALWAYS and len(cases) * len(need) <= _MOST_CASES:
                joined = dict.fromkeys(first | second for first, second in product(cases, need))
                cases = list(filter(self._is_possible, joined))
        return cases

    def _is_possible(self, case: frozenset[_Comparison]) -> bool:
        by_term = defaultdict(list)
        for comparison in case if self._budget > 0 else ():
            by_term[comparison.term].append(comparison)
        for comparisons in by_term.values():
            values = _worth_trying(comparisons)
            self._budget -= len(values) * len(comparisons)
            fitting = (all(each.allows(value) for each in comparisons) for value in values)
            if self._budget > 0 and not any(fitting):
                return False
        return True


def _case(term: object, op: str, constant: Any, outcome: bool) -> _Cases:
    return [frozenset([_Comparison(repr(term), op, constant, outcome)])]


def _any(choices: Iterable[_Cases]) -> _Cases:
    cases = [case for choice in choices for case in choice]
    return cases if all(cases) and len(cases) <= _MOST_CASES else _ALWAYS


def _constant(node: nodes.Node) -> Any:
    match node:
        case nodes.Const():
            return node.value
        case nodes.Neg(node=nodes.Const(value=int() | float() as number)):
            return -number
        case nodes.List() | nodes.Tuple():
            items = tuple(map(_constant, node.items))
            return None if None in items else items
    return None


def _worth_trying(comparisons: list[_Comparison]) -> list[Any]:
    """If any value fits them all, one of these does: each constant, and its neighbours."""
    values: list[Any] = []
    for each in comparisons:
        for constant in each.constant if each.op == "in" else [each.constant]:
            values.append(constant)
            if isinstance(constant, str):
                values.append(f"{constant}\0")
            elif isinstance(constant, int | float):
                with suppress(OverflowError):
                    values += (Fraction(constant) - _NEARBY, Fraction(constant) + _NEARBY)
    return [*values, "", 0, _NEARBY]
