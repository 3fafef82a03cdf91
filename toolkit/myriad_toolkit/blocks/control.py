"""Blocks that shape data and steer the run."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from myriad.validation import field_error
from myriad_toolkit.values.parsing import as_test
from myriad_toolkit.values.rendering import holds
from myriad_toolkit.values.types import (
    STRING,
    Schema,
    as_text,
    object_of,
)
from myriad_toolkit.workflows.block import BaseBlock, Condition
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.scope import BlockScope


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


class ApprovalBlock(BaseBlock):
    """Waits for a person. If they reject it, it counts as skipped."""

    question: str
    details: Any = None

    @model_validator(mode="after")
    def _refuse_limits(self) -> Self:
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
