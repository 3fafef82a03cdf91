"""What every block has, whether it is built in or a plug-in."""

import keyword
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from myriad.validation import AnyCase, Count, Duration, OneOrMore, Spec, Whole
from myriad_toolkit.values.types import Schema

# Of a conversation, a run is given this many turns at most.
MOST_TURNS = 50
_RESERVED = ("true", "false", "none", "loop", "self")


def check_identifier(name: str) -> str:
    if not re.fullmatch(r"[^\W\d]\w{0,62}", name):
        raise ValueError(f"templates could not name {name[:63]!r}. Use letters, digits and '_'")
    if keyword.iskeyword(name) or name.lower() in _RESERVED:
        raise ValueError(f"{name!r} is a word of the template language. Choose another name")
    return name


def _as_condition(given: Any) -> Any:
    return str(given).lower() if isinstance(given, bool) else given


Identifier = Annotated[str, AfterValidator(check_identifier)]
Condition = Annotated[str, BeforeValidator(_as_condition)]
TurnCount = Annotated[Whole, Field(le=MOST_TURNS)]
PassageCount = Annotated[Count, Field(le=50)]
Temperature = Annotated[float, Field(ge=0, le=2)]


class BaseBlock(Spec):
    """A step of a workflow. It waits for the blocks that its templates name.

    A built-in block is given a `BlockScope` and a `StepContext`, and a plug-in's block the
    narrower `Scope` and `Context`.
    """

    # Retries for when `retries` is not given. They cover only a model that is busy or away.
    _default_retries: ClassVar[int] = 0

    type: Annotated[str, AnyCase]
    """A built-in type, or a plug-in's."""
    when: Condition | None = None
    """A condition. If it is false, the block is skipped."""
    after: Annotated[tuple[Identifier, ...], OneOrMore] = ()
    """Blocks to wait for. If one is skipped, so is this."""
    retries: Annotated[Whole, Field(le=10)] | None = None
    """After any failure but bad input. By default, twice if a model is busy or away."""
    timeout: Duration = 600.0
    """For each attempt. Waiting for a person does not count."""

    def _templates(self) -> list[Any]:
        """The fields from which its result is made. Text with no braces is a template too."""
        return [value for name, value in self if name not in BaseBlock.model_fields]

    @abstractmethod
    def check(self, scope: Any) -> Schema:
        """The JSON Schema of its result."""

    @abstractmethod
    async def run(self, context: Any) -> Any:
        """The result, as JSON data."""


class Workflow(Spec):
    """An app or a map."""

    blocks: Mapping[str, BaseBlock]
    output: Any = None
    """A template. By default, the result of the last block that no other needs."""
