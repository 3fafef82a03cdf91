"""What a caller sends to start a run."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticSerializationError, to_json

from myriad.apps import Turn
from myriad.errors import InvalidInput, suggest
from myriad.validation import Label, Spec, field_error
from myriad_toolkit.apps.journal import LARGEST_VALUE_BYTES
from myriad_toolkit.values.types import Schema, fields_of, require_fit


class RunRequest(Spec):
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
            if size > LARGEST_VALUE_BYTES:
                raise field_error(name, "may take at most 1 MiB")
        return self


def fitted(inputs: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """The inputs, once they are known to be the app's. One that is null counts as not given."""
    given = {name: value for name, value in inputs.items() if value is not None}
    known = fields_of(schema) or {}
    for name in given.keys() - known.keys():
        raise InvalidInput(f"The app has no input {name[:63]!r}. {suggest(name, known)}")
    if missing := [name for name in schema.get("required", ()) if name not in given]:
        raise InvalidInput(f"The app needs the input {missing[0]!r}.")
    require_fit(given, schema, "inputs")
    return given
