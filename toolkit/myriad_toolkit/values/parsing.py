"""Templates, in Jinja's syntax. Only its parser is used, so no template ever becomes Python."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from myriad.errors import InvalidInput

LONGEST_TEMPLATE = 20_000
_MOST_NODES = 2_000
_DEEPEST = 50

_SURROGATE = re.compile("[\ud800-\udfff]")
_JINJA = Environment(trim_blocks=True, lstrip_blocks=True)


@lru_cache(maxsize=1024)
def parse(template: str) -> nodes.Expr | list[nodes.Node]:
    """A template that is one `{{ expression }}` and nothing else keeps that value's type."""
    if len(template) > LONGEST_TEMPLATE:
        raise InvalidInput(f"a template may have at most {LONGEST_TEMPLATE:,} characters")
    try:
        tree = _JINJA.parse(template)
    except TemplateSyntaxError as error:
        line = f" in its line {error.lineno}" if "\n" in template.strip() else ""
        raise InvalidInput(f"not a valid template{line}: {error.message}") from None
    except (RecursionError, ValueError):
        raise InvalidInput("this template is too intricate") from None
    _check_size(tree)
    if any(_SURROGATE.search(str(each.value)) for each in tree.find_all(nodes.Const)):
        raise InvalidInput("not a valid template: an escape stands for half a character")
    match tree.body:
        case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
            return only
    return tree.body


def as_test(condition: str) -> str:
    """A template that is true or false. A condition may be written with or without braces."""
    bare = condition.strip()
    if bare.startswith("{{") and bare.endswith("}}"):
        bare = bare[2:-2]
    # In quotes they would be compared as text, and never be equal.
    if "{{" in bare and "}}" in bare:
        raise InvalidInput("a condition needs no braces. Write it as in `kind == 'bug'`")
    return f"{{{{ true if ({bare}) else false }}}}"


def _check_size(tree: nodes.Node) -> None:
    level, count = [tree], 0
    for _ in range(_DEEPEST):
        level = [child for node in level for child in node.iter_child_nodes()]
        count += len(level)
    if level or count > _MOST_NODES:
        raise InvalidInput("this template is too intricate")


def trees(template: Any) -> Iterator[nodes.Node]:
    """Its parsed parts. Lists and mappings may hold templates at any depth."""
    if isinstance(template, Mapping | list | tuple):
        for part in template.values() if isinstance(template, Mapping) else template:
            yield from trees(part)
    elif isinstance(template, str):
        with suppress(InvalidInput):  # A plug-in's field need not be a template.
            parsed = parse(template)
            yield from parsed if isinstance(parsed, list) else [parsed]


def names_read(template: Any) -> list[str]:
    found = (name for tree in trees(template) for name in _names(tree, in_tests=True))
    return list(dict.fromkeys(found))


def names_shown(template: Any) -> set[str]:
    """Those whose text may end up in its value, unlike those that it only tests."""
    return {name for tree in trees(template) for name in _names(tree, in_tests=False)}


def _names(node: nodes.Node, in_tests: bool) -> Iterator[str]:
    if isinstance(node, nodes.Name):
        yield node.name
    elif in_tests or not isinstance(node, nodes.Compare | nodes.Test | nodes.Not):
        for child in node.iter_child_nodes(exclude=() if in_tests else ("test",)):
            yield from _names(child, in_tests)
