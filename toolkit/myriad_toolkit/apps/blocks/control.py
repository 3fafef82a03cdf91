"""Blocks that shape data and steer the run."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from myriad.errors import InvalidInput
from myriad.validation import Count, Duration, field_error
from myriad_toolkit.apps.block import BaseBlock, Condition, Identifier, Workflow
from myriad_toolkit.apps.checking import BlockScope
from myriad_toolkit.apps.context import StepContext
from myriad_toolkit.apps.flow import run_workflow, side_by_side
from myriad_toolkit.values.parsing import as_test
from myriad_toolkit.values.rendering import Skipped, holds
from myriad_toolkit.values.types import (
    ANY,
    STRING,
    Schema,
    as_text,
    item_of,
    list_of,
    object_of,
    require_fit,
)

_MOST_ITEMS = 1000


class TemplateBlock(BaseBlock):
    template: Any

    def check(self, scope: BlockScope) -> Schema:
        return scope.expect("template", self.template)

    async def run(self, context: StepContext) -> Any:
        context.note_values(self.template)
        return context.render(self.template)


class BranchBlock(BaseBlock):
    """Gives the name of the first case that holds, for other blocks' `when`."""

    cases: Annotated[dict[str, Condition], Field(min_length=1, max_length=100)]
    otherwise: str = "otherwise"

    def _templates(self) -> list[Any]:
        return []

    def check(self, scope: BlockScope) -> Schema:
        for name, condition in self.cases.items():
            scope.expect_condition(f"cases.{name}", condition)
        return STRING | {"enum": [*{**self.cases, self.otherwise: ""}]}

    async def run(self, context: StepContext) -> Any:
        context.note_values([as_test(condition) for condition in self.cases.values()])
        held = (name for name, condition in self.cases.items() if holds(condition, context.values))
        return next(held, self.otherwise)


class MapBlock(BaseBlock, Workflow):
    """Runs its own blocks for each item, and lists their outputs. A skipped item is left out."""

    over: str | list[Any]
    each: Identifier = "item"
    parallel: Annotated[Count, Field(le=32)] = 4
    # Its blocks have their own.
    timeout: Duration = 86400.0

    def _templates(self) -> list[Any]:
        return [self.over]

    def check(self, scope: BlockScope) -> Schema:
        items = scope.expect("over", self.over, list_of(ANY))
        return list_of(scope.workflow(self, {self.each: item_of(items)}))

    async def run(self, context: StepContext) -> Any:
        items = context.render(self.over)
        context.note_input({"over": items})
        require_fit(items, {"type": "array"}, "over")
        if len(items) > _MOST_ITEMS:
            raise InvalidInput(f"over: has {len(items):,} items, and the limit is {_MOST_ITEMS:,}.")
        context.journal.plan(context.path, len(items) * len(self.blocks))
        outputs = {}

        async def run_item(index: int) -> None:
            values = context.values.new_child({self.each: items[index]})
            path = context.path_of(str(index))
            inner = replace(context, path=path, values=values, is_output=lambda: False)
            with suppress(Skipped):
                outputs[index] = await run_workflow(self, inner)

        needs = dict.fromkeys(range(len(items)), ())
        await side_by_side(run_item, needs, self.parallel, context.journal)
        return [outputs[index] for index in sorted(outputs)]


class ApprovalBlock(BaseBlock):
    """Waits for a person. If they reject it, it counts as skipped."""

    question: str
    details: Any = None

    @model_validator(mode="after")
    def _check_patience(self) -> Self:
        for name in {"timeout", "retries"} & self.model_fields_set:
            raise field_error(name, "an approval waits until it is decided or the run is cancelled")
        return self

    def check(self, scope: BlockScope) -> Schema:
        scope.expect("question", self.question)
        scope.expect("details", self.details)
        return object_of({"by": STRING, "comment": STRING})

    async def run(self, context: StepContext) -> Any:
        """Only asks. The decision becomes this step's result, so it is never run again."""
        question = as_text(context.render(self.question))
        context.journal.approval(context.path, question, context.render(self.details))
