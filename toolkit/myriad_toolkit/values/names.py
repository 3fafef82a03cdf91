"""The values that a template names, found without evaluating it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from jinja2 import nodes

from myriad.errors import InvalidInput
from myriad_toolkit.values.parsing import parse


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
