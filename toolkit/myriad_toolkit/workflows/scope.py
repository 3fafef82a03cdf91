"""Finds cycles, unknown names and type mismatches before anything runs."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from myriad.apps import AppBlock
from myriad.errors import InvalidInput, suggest
from myriad.specs.apps import DEEPEST_DATA, is_within
from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.values.inference import LookUp, either, type_of
from myriad_toolkit.values.json_schemas import plain_schema
from myriad_toolkit.values.parsing import as_test
from myriad_toolkit.values.types import ANY, Schema, fields_of, mismatch
from myriad_toolkit.workflows.block import BaseBlock, Workflow
from myriad_toolkit.workflows.plugin_api import Block
from myriad_toolkit.workflows.spec import BaseAppSpec, agent_problems, answer_type

_DEEPEST_MAP = 3
_MOST_TYPE_PARTS = 5_000
_SINGLE_BRACES = re.compile(r"(?<!\{)\{(\w+)\}")
_DOUBLE_BRACES = re.compile(r"\{\{ *(\w+)")
# In these fields, a value's bare name is surely a template whose braces were forgotten.
_NEVER_WORDS = ("output", "over", "query", "sources")


@dataclass
class CheckedApp:
    """What an app turned out to be. Models and knowledge bases come with where each is named."""

    spec: BaseAppSpec
    # None where they have not been asked what they offer.
    tools: Mapping[str, Tool] | None
    output: Schema = field(default_factory=dict)
    blocks: dict[str, AppBlock] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    knowledge: dict[str, str] = field(default_factory=dict)


def check_app(spec: BaseAppSpec, tools: Mapping[str, Tool] | None) -> CheckedApp:
    checked = CheckedApp(spec, tools)
    for location, problem in agent_problems(spec.agents, tools):
        raise _error(".".join(map(str, ("agents", *location))), problem)
    inputs = fields_of(spec.input_schema) or {}
    for name, agent in spec.agents.items():
        for value in _DOUBLE_BRACES.findall(agent.instructions):
            if value in inputs or value in spec.blocks:
                problem = f"these are plain text. Put {value!r} in an `agent` block's `prompt`"
                raise _error(f"agents.{name}.instructions", problem)
        checked.models.setdefault(agent.model, f"agents.{name}.model")
        checked.knowledge |= dict.fromkeys(agent.knowledge, f"agents.{name}.knowledge")

    def unknown(name: str) -> Schema:
        raise _UnknownName(name, [])

    checked.output = BlockScope(checked, "", "", unknown).workflow(spec, inputs)
    return checked


class _UnknownName(Exception):
    """Each scope that it passes adds the names that it does know."""

    def __init__(self, name: str, known: list[str]) -> None:
        self.name, self.known = name, known


class BlockScope:
    """The `Scope` of `plugin_api.py`, with what only built-in blocks need."""

    def __init__(self, checked: CheckedApp, place: str, name: str, look_up: LookUp) -> None:
        self._checked, self._place, self._name, self._look_up = checked, place, name, look_up
        self._uses = ""

    def expect(self, field: str, template: Any, wanted: Schema = ANY) -> Schema:
        try:
            given = type_of(template, self._look_up)
        except _UnknownName as error:
            hint = suggest(error.name, error.known)
            raise self.error(field, f"unknown name {error.name[:63]!r}. {hint}") from None
        except InvalidInput as error:
            raise self.error(field, str(error)) from None
        if name := next(filter(self._knows, _unbraced(field, template)), None):
            raise self.error(field, f'{name!r} is plain text here. Write "{{{{ {name} }}}}"')
        if problem := mismatch(given, wanted):
            raise self.error(field, problem)
        # Blocks that nest one another's results could otherwise double their type at each step.
        return given if is_within(given, DEEPEST_DATA, _MOST_TYPE_PARTS) else ANY

    def expect_condition(self, field: str, condition: str) -> None:
        try:
            test = as_test(condition)
        except InvalidInput as error:
            raise self.error(field, str(error)) from None
        self.expect(field, test)

    def use_model(self, name: str) -> None:
        self._uses = name
        self._checked.models.setdefault(name, f"{self._place}model")

    def use_knowledge(self, base: str) -> None:
        self._uses = base
        self._checked.knowledge.setdefault(base, f"{self._place}knowledge")

    def use_tool(self, name: str) -> Tool:
        self._uses, tools = name, self._checked.tools
        if tools is None:
            untyped = {"parameters": ANY, "returns": ANY}
            return Tool.model_construct(name=name, **untyped)  # type: ignore[arg-type]
        if name not in tools:
            raise self.error("tool", f"unknown tool {name[:63]!r}. {suggest(name, tools)}")
        return tools[name]

    def use_agent(self, name: str) -> Schema:
        self._uses, agents = name, self._checked.spec.agents
        if name not in agents:
            raise self.error("agent", f"unknown agent {name[:63]!r}. {suggest(name, agents)}")
        return answer_type(name, agents)

    def error(self, field: str, problem: str) -> InvalidInput:
        return _error(f"{self._place}{field}", problem)

    def workflow(self, workflow: Workflow, given: Mapping[str, Schema]) -> Schema:
        """Check blocks that may also name `given`, and return the type of their output."""
        if not workflow.blocks or self._name.count("/") > _DEEPEST_MAP:
            raise self.error(
                "blocks", f"give at least one, and nest maps at most {_DEEPEST_MAP} deep"
            )
        for name in workflow.blocks.keys() & given.keys():
            raise self.error(f"blocks.{name}", "an input has this name too. Rename one")
        known = {**given, **dict.fromkeys(workflow.blocks, ANY)}
        # A first pass, in which no block's type is known, finds what each one needs.
        needs = {name: self._check(name, workflow, known) for name in workflow.blocks}
        for name in self._in_order(needs):
            self._check(name, workflow, known, is_final=True)
        needed = {need for each in needs.values() for need in each}
        ends = [name for name in workflow.blocks if name not in needed]
        if workflow.output is None:
            self._refuse_idle_approvals(workflow, ends, shown=() if ends[1:] else ends)
            return either([known[name] for name in ends])
        shown: list[str] = []
        output = self._inner("", "", known, shown).expect("output", workflow.output)
        self._refuse_idle_approvals(workflow, ends, shown)
        return output

    def _refuse_idle_approvals(
        self, workflow: Workflow, ends: list[str], shown: Collection[str]
    ) -> None:
        """Blocks do not run in the order that they are written, as their author may think."""
        idle = [name for name in ends if workflow.blocks[name].type == "approval"]
        beside = [name for name in ends if name not in idle]
        for name in idle:
            if beside:
                raise self.error(
                    f"blocks.{name}",
                    f"no block waits for this approval, so {beside[0]} would run without it. Give "
                    f"the block that needs it `after: {name}`, or give this `after: {beside[0]}`",
                )
            if name not in shown:
                problem = "nothing waits for this approval. Name it in `output`, or in an `after`"
                raise self.error(f"blocks.{name}", problem)

    def _knows(self, name: str) -> bool:
        try:
            self._look_up(name)
        except _UnknownName:
            return False
        return True

    def _check(
        self, name: str, workflow: Workflow, known: dict[str, Schema], is_final: bool = False
    ) -> list[str]:
        block: BaseBlock = workflow.blocks[name]
        named, full_name = list(block.after), f"{self._name}{name}"
        scope = self._inner(f"blocks.{name}.", f"{name}/", known, named)
        for earlier in set(block.after).difference(workflow.blocks):
            hint = suggest(earlier, workflow.blocks)
            raise scope.error("after", f"no block beside this one is named {earlier!r}. {hint}")
        if block.when:
            scope.expect_condition("when", block.when)
        node = AppBlock(name=full_name, type=block.type, needs=[], when=block.when or "")
        self._checked.blocks.setdefault(full_name, node)  # A map is listed before its blocks.
        result = _plugins_type(block, scope) if isinstance(block, Block) else block.check(scope)
        needs = [each for each in workflow.blocks if each in named]
        if is_final:
            known[name] = result
            found = {"needs": [f"{self._name}{need}" for need in needs], "uses": scope._uses}
            self._checked.blocks[full_name] = node.model_copy(update=found)
        return needs

    def _inner(
        self, place: str, name: str, known: Mapping[str, Schema], named: list[str]
    ) -> "BlockScope":
        def look_up(wanted: str) -> Schema:
            if wanted in known:
                named.append(wanted)
                return known[wanted]
            try:
                return self._look_up(wanted)
            except _UnknownName as error:
                error.known += known
                raise

        return BlockScope(self._checked, self._place + place, self._name + name, look_up)

    def _in_order(self, needs: Mapping[str, list[str]]) -> list[str]:
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"these blocks wait for one another: {' → '.join(cycle)}"
            raise self.error(f"blocks.{cycle[0]}", problem) from None


def _plugins_type(block: Block, scope: BlockScope) -> Schema:
    try:
        if not isinstance(result := block.check(scope), dict):
            raise TypeError(f"it should return a JSON Schema, not {result!r:.60}")
        return plain_schema(result)
    except InvalidInput:
        raise
    except Exception as error:
        problem = f"the plug-in's `check` failed: {type(error).__name__}: {error}"
        raise scope.error("type", problem) from error


def _unbraced(field: str, template: Any) -> Iterator[str]:
    """Words that may have been meant as values, as in Python's `{text}`."""
    if isinstance(template, str):
        yield from [template] if field in _NEVER_WORDS else ()
        yield from _SINGLE_BRACES.findall(template)
    elif isinstance(template, Mapping | list):
        for part in template.values() if isinstance(template, Mapping) else template:
            yield from _unbraced("", part)


def _error(place: str, problem: str) -> InvalidInput:
    end = "" if problem.endswith((".", "?")) else "."
    return InvalidInput(f"{place}: {problem}{end}", "INVALID_SPEC")
