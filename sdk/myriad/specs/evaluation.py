"""What to evaluate, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from myriad.specs.chat import ModelName
from myriad.validation import AnyCase, Count, Name, Spec, field_error

MOST_ROWS = 10_000
Metric = Literal["exact", "contains", "number", "loss", "judge"]


class EvaluationSpec(Spec):
    tenant: Name | None = None
    models: Annotated[tuple[ModelName, ...], Field(min_length=1, max_length=16)]
    data: ModelName
    metric: Annotated[Metric, AnyCase] = "exact"
    judge: ModelName | None = None
    rows: Annotated[Count, Field(le=MOST_ROWS)] | None = None
    max_tokens: Count = 256
    # The name of a serving job, whose engine and resources the versions are to run with.
    like: ModelName | None = None
    engine: Annotated[Literal["builtin", "vllm", "llamacpp"], AnyCase] | None = None
    pool: Name | None = None
    chips: Count | None = None
    gpus: Annotated[float, Field(ge=0, le=64)] | None = None

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"metric": "judge"} | data if isinstance(data, dict) and "judge" in data else data

    @model_validator(mode="after")
    def _check_judge(self) -> Self:
        if self.metric == "judge" and not self.judge:
            raise field_error("judge", "missing. Name the model that grades the replies")
        if self.judge and self.metric != "judge":
            raise field_error("judge", f"the metric {self.metric} needs none. Leave one out")
        return self

    @model_validator(mode="after")
    def _check_engine(self) -> Self:
        if self.engine and self.like:
            raise field_error("engine", "`like` chooses it. Leave one out")
        if self.metric == "loss" and self.engine not in (None, "builtin"):
            raise field_error("engine", "only the builtin one gives a loss. Use another metric")
        return self
