"""What a caller sends to start a run."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticSerializationError, to_json

from myriad.apps import Turn
from myriad.errors import InvalidInput, suggest
from myriad.specs.apps import DEEPEST_DATA, is_within
from myriad.validation import Label, Spec, field_error
from myriad_toolkit.values.types import Schema, fields_of, require_fit
from myriad_toolkit.workflows.journal import LARGEST_VALUE_BYTES

_OPTIONS = ("conversation", "tenant", "timeout_s")
_OPTION_HINT = 'An option goes beside the inputs, as in run(APP, {"text": …}, conversation=…).'


class NewRun(Spec):
    app: str
    tenant: str | None = None
    inputs: dict[str, Any] = Field(default_factory=dict)
    conversation: Label = ""
    history: tuple[Turn, ...] = ()
    request_id: Label = ""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        for name in ("inputs", "history"):
            try:
                size = len(to_json(getattr(self, name)))
            except PydanticSerializationError:
                raise field_error(name, "should be JSON data") from None
            if size > LARGEST_VALUE_BYTES or not is_within(getattr(self, name), DEEPEST_DATA):
                raise field_error(name, f"may take at most 1 MiB, and nest {DEEPEST_DATA} deep")
        return self


def fitted(inputs: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """The inputs, once they are known to be the app's. One that is null counts as not given."""
    given = {name: value for name, value in inputs.items() if value is not None}
    known = fields_of(schema) or {}
    for name in given.keys() - known.keys():
        mend = _OPTION_HINT if name in _OPTIONS else suggest(name, known)
        raise InvalidInput(f"The app has no input {name[:63]!r}. {mend}")
    if missing := [name for name in schema.get("required", ()) if name not in given]:
        raise InvalidInput(f"The app needs the input {missing[0]!r}.")
    require_fit(given, schema, "inputs")
    return given
