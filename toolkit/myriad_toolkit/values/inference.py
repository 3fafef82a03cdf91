"""Finds a template's type without running it, and refuses what `rendering` could not do."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Signature, signature
from typing import Any

from jinja2 import nodes

from myriad.errors import InvalidInput, suggest
from myriad_toolkit.values import types
from myriad_toolkit.values.filters import FILTERS
from myriad_toolkit.values.parsing import parse
from myriad_toolkit.values.rendering import ARITHMETIC, TESTS
from myriad_toolkit.values.types import ANY, BOOLEAN, INTEGER, NUMBER, STRING, Schema, kind_of

# A name's type, or `InvalidInput`.
LookUp = Callable[[str], Schema]

_LOOP = types.object_of({"index": INTEGER, "first": BOOLEAN, "last": BOOLEAN})
_NUMERIC = ("integer", "number")
_CONSTANTS: dict[type, Schema] = {bool: BOOLEAN, int: INTEGER, float: NUMBER, str: STRING}


def type_of(template: Any, look_up: LookUp) -> Schema:
    if isinstance(template, Mapping):
        return types.object_of({name: type_of(each, look_up) for name, each in template.items()})
    if isinstance(template, list | tuple):
        return types.list_of(either([type_of(each, look_up) for each in template]))
    if not isinstance(template, str):
        return _CONSTANTS.get(type(template), ANY)
    if isinstance(parsed := parse(template), nodes.Expr):
        return _Inference(look_up).value(parsed)
    _Inference(look_up).body(parsed)
    return STRING


def either(choices: Sequence[Schema]) -> Schema:
    if choices and all(choice == choices[0] for choice in choices):
        return choices[0]
    kinds = {kind_of(choice) for choice in choices}
    return STRING if kinds == {"string"} else NUMBER if kinds == {*_NUMERIC} else ANY


class _Inference:
    def __init__(self, look_up: LookUp) -> None:
        self._look_up = look_up

    def body(self, body: Sequence[nodes.Node]) -> None:
        for node in body:
            match node:
                case nodes.Output():
                    self._each(*node.nodes)
                case nodes.If():
                    self._test(node.test)
                    self.body([*node.body, *node.elif_, *node.else_])
                case nodes.For(target=nodes.Name(name=name), test=None, recursive=False):
                    items = self._of_kind(node.iter, ("array", "object"), "`for`")
                    self._with({name: types.item_of(items), "loop": _LOOP}).body(node.body)
                    self.body(node.else_)
                case _:
                    raise InvalidInput("a template's only tags are `if` and `for NAME in LIST`")

    def value(self, node: nodes.Node) -> Schema:
        match node:
            case nodes.TemplateData():
                return STRING
            case nodes.Const():
                return _CONSTANTS.get(type(node.value), ANY)
            case nodes.Name():
                return self._look_up(node.name)
            case nodes.Getattr(attr=field) | nodes.Getitem(arg=nodes.Const(value=str() as field)):
                return _field(self.value(node.node), field)
            case nodes.Getitem(arg=nodes.Slice() as cut):
                self._each(*cut.iter_child_nodes())
                return self._of_kind(node.node, ("array", "string"), "a slice")
            case nodes.Getitem():
                return types.item_of(self._each(node.node, node.arg)[0])
            case nodes.List() | nodes.Tuple():
                return types.list_of(either(self._each(*node.items)))
            case nodes.Dict():
                self._each(*(part for pair in node.items for part in (pair.key, pair.value)))
                return {"type": "object"}
            case nodes.Concat():
                self._each(*node.nodes)
                return STRING
            case nodes.Filter(dyn_args=None, dyn_kwargs=None):
                return self._filtered(node)
        return self._operation(node)

    def _operation(self, node: nodes.Node) -> Schema:
        match node:
            case nodes.CondExpr():
                self._test(node.test)
                return either(self._each(*filter(None, (node.expr1, node.expr2))))
            case nodes.And() | nodes.Or():
                return either(self._each(node.left, node.right))
            case nodes.Neg():
                return self._of_kind(node.node, _NUMERIC, "`-`")
            case nodes.Test(name=name) if name not in TESTS:
                raise InvalidInput(f"unknown test {name!r}. {suggest(name, TESTS)}")
            case nodes.Test() if node.args or node.kwargs or node.dyn_args or node.dyn_kwargs:
                raise InvalidInput(f"the test `{node.name}` takes no arguments")
            case nodes.Not() | nodes.Test():
                self.value(node.node)
                return BOOLEAN
            case nodes.Compare():
                for left, right in zip((node.expr, *node.ops), node.ops, strict=False):
                    self._compare(left.expr if isinstance(left, nodes.Operand) else left, right)
                return BOOLEAN
            case nodes.BinExpr(operator=sign) if sign in ARITHMETIC:
                kinds = (*_NUMERIC, "string", "array") if sign == "+" else _NUMERIC
                one, other = (self._of_kind(s, kinds, f"`{sign}`") for s in (node.left, node.right))
                _require_alike(one, other, "add")
                return NUMBER if sign == "/" else either([_unlisted(one), _unlisted(other)])
            case nodes.Call():
                raise InvalidInput("a template calls nothing. Use a filter, as in `text | lower`")
        raise InvalidInput(f"a template cannot use Jinja's {type(node).__name__}")

    def _test(self, node: nodes.Node) -> None:
        if isinstance(node, nodes.And | nodes.Or | nodes.Not):
            for part in node.iter_child_nodes():
                self._test(part)
            return
        for word in self.value(node).get("enum", ()):
            if isinstance(word, str) and word.lower() in ("no", "false"):
                raise InvalidInput(
                    f"the word {word!r} counts as true. Compare it, with `!= {word!r}`"
                )

    def _compare(self, left: nodes.Node, right: nodes.Operand) -> None:
        one, other = self._each(left, right.expr)
        if right.op not in ("in", "notin"):
            _require_alike(one, other, "compare")
        if right.op == "in" and not isinstance(right.expr, nodes.List | nodes.Tuple):
            return
        # A misspelt case would otherwise just never be taken.
        for schema, node in ((one, right.expr), (other, left)):
            for word in getattr(node, "items", [node]) if schema.get("enum") else ():
                is_word = isinstance(word, nodes.Const) and isinstance(word.value, str)
                if is_word and right.op in ("eq", "ne", "in") and word.value not in schema["enum"]:
                    hint = suggest(word.value, map(str, schema["enum"]))
                    raise InvalidInput(f"that value is never {word.value!r}. {hint}")

    def _filtered(self, node: nodes.Filter) -> Schema:
        assert node.node is not None
        if node.name == "default":
            if len(node.args) != 1 or node.kwargs:
                raise InvalidInput("`default` takes one value")
            return either(self._each(node.node, *node.args))
        if (known := FILTERS.get(node.name)) is None:
            hint = suggest(node.name, [*FILTERS, "default"])
            raise InvalidInput(f"unknown filter {node.name!r}. {hint}")
        given = self._of_kind(node.node, known.takes, f"`{node.name}`")
        if attribute := self._arguments(node, signature(known.apply)).get("attribute"):
            is_fixed = isinstance(attribute, nodes.Const)
            field = _field(types.item_of(given), attribute.value) if is_fixed else ANY
            given = types.list_of(field) if node.name == "map" else given
        return known.gives(given) if callable(known.gives) else known.gives

    def _arguments(self, node: nodes.Filter, wanted: Signature) -> dict[str, Any]:
        """By name, once they are known to fit the filter."""
        _, *parameters = wanted.parameters.values()
        wanted = wanted.replace(parameters=parameters)
        try:
            given = wanted.bind(*node.args, **{str(each.key): each.value for each in node.kwargs})
        except TypeError:
            names = (
                f"{each.name}=…" if each.kind is each.KEYWORD_ONLY else each.name
                for each in parameters
            )
            usage = f"is written as in `{node.name}({', '.join(names)})`"
            raise InvalidInput(
                f"`{node.name}` {usage if parameters else 'takes no arguments'}"
            ) from None
        for name, value in given.arguments.items():
            kind = _CONSTANTS[wanted.parameters[name].annotation]["type"]
            self._of_kind(value, (kind,), f"`{name}` of `{node.name}`")
        return given.arguments

    def _each(self, *parts: nodes.Node) -> list[Schema]:
        return [self.value(part) for part in parts]

    def _of_kind(self, node: nodes.Node, kinds: tuple[str, ...], user: str) -> Schema:
        schema = self.value(node)
        if kinds and kind_of(schema) not in (None, *kinds):
            wanted = types.describe({"type": kinds[0]})
            raise InvalidInput(f"{user} takes {wanted}, but is given {types.describe(schema)}")
        return schema

    def _with(self, bound: Mapping[str, Schema]) -> "_Inference":
        return _Inference(lambda name: bound[name] if name in bound else self._look_up(name))


def _field(whole: Schema, name: str) -> Schema:
    if kind_of(whole) not in (None, "object"):
        raise InvalidInput(f"{types.describe(_unlisted(whole))} has no field {name!r}")
    if (fields := types.fields_of(whole)) is None:
        return ANY
    if name not in fields:
        raise InvalidInput(f"there is no field {name!r}. {suggest(name, fields)}")
    return fields[name]


def _unlisted(schema: Schema) -> Schema:
    return {key: each for key, each in schema.items() if key != "enum"}


def _require_alike(one: Schema, other: Schema, verb: str) -> None:
    kinds = {kind_of(one), kind_of(other)}
    if None not in kinds and len(kinds) > 1 and kinds != {*_NUMERIC}:
        first, second = (types.describe(_unlisted(each)) for each in (one, other))
        raise InvalidInput(f"cannot {verb} {first} and {second}")
