"""A JSON Schema from outside, made safe to check values with and to give to an engine."""

from collections.abc import Mapping
from typing import Any

DEEPEST = 20
# Some engines and providers refuse a schema that has these, so only Myriad checks them.
_OWN_CHECKS = {"pattern": str, "uniqueItems": bool}


class Reference(dict[str, Any]):
    """Where a schema is written out no further, as one that contains itself must be somewhere.

    To engines and `mismatch` it is `{}`, which allows anything. The validator follows it.
    """

    def __init__(self, name: str, definitions: Mapping[str, Any]) -> None:
        self.definition, self._definitions = definitions[name], definitions

    def written_out(self) -> dict[str, Any]:
        return plain_schema({"allOf": [self.definition], "$defs": self._definitions}, deepest=0)


def plain_schema(schema: Mapping[str, Any], deepest: int = DEEPEST) -> dict[str, Any]:
    """With its references written out, so that checking a value never fetches.

    It leaves out what cannot be checked, which `unchecked.py` refuses.
    """
    definitions, budget = schema.get("$defs", {}), iter(range(2000))

    def plain(part: Any, depth: int) -> Any:
        if next(budget, None) is None or depth > 2 * DEEPEST:
            raise ValueError("the schema is too large, or nested too deeply")
        if isinstance(part, list):
            return [plain(each, depth + 1) for each in part]
        if not isinstance(part, Mapping):
            return part
        if isinstance(reference := part.get("$ref"), str):
            name = reference.removeprefix("#/$defs/")
            if not (isinstance(definitions, Mapping) and name in definitions):
                return {}
            if depth >= deepest:
                return Reference(name, definitions)
            return plain(definitions[name], depth + 4)
        return {
            key: fields(each, depth) if key == "properties" else plain(each, depth + 1)
            for key, each in part.items()
            if not key.startswith("$") and key not in (*_OWN_CHECKS, "patternProperties")
        } | {key: part[key] for key, kind in _OWN_CHECKS.items() if isinstance(part.get(key), kind)}

    def fields(properties: Any, depth: int) -> Any:
        if not isinstance(properties, Mapping):
            return properties
        return {name: plain(each, depth + 1) for name, each in properties.items()}

    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    result: dict[str, Any] = plain(schema, 0)
    try:
        # With no formats, or a pattern would have to be one of Python's.
        Draft202012Validator.check_schema(result, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message[:200]}") from None
    return result


def with_references(stored: dict[str, Any], afresh: dict[str, Any]) -> dict[str, Any]:
    """Storing turns each `Reference` into `{}`, so the schema is made afresh from its spec.

    Where an earlier release read that spec otherwise, its reading stays.
    """
    return afresh if afresh == stored else stored


def without_own_checks(schema: Any) -> Any:
    """As an engine or a provider is given it. A field that is named `pattern` stays."""
    if isinstance(schema, list):
        return [without_own_checks(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: each if key in ("const", "enum") else without_own_checks(each)
        for key, each in schema.items()
        if not isinstance(each, _OWN_CHECKS.get(key, ()))
    }
