"""A JSON Schema's `pattern`, matched in time that grows only in step with the text.

Python's own regular expressions can take for ever, and the server's event loop waits for a check.
So these use Rust's, which pydantic has built in.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

MOST_PATTERNS = 32
_MOST_STATES = 2000
_REPEAT = re.compile(r"([)}*+?]?)\{\s*(?:\d*\s*,\s*)?(\d+)[\s,]*(?=\})")
# JSON Schema has no such flag, and its comments could hide a repeat.
_VERBOSE = re.compile(r"\(\?[\w-]*x")


@dataclass(frozen=True)
class Pattern:
    # At most, each character of a text is tried in this many states.
    states: int
    _validator: SchemaValidator

    def is_in(self, text: str) -> bool:
        # Half of a surrogate pair cannot be passed to Rust.
        return self._validator.isinstance_python(text.encode(errors="replace").decode())


@lru_cache(2 * MOST_PATTERNS)
def compiled(pattern: str) -> Pattern | None:
    """None if it is malformed or too large, looks ahead or behind, or refers back to a group."""
    if len(pattern) > _MOST_STATES or _VERBOSE.search(pattern):
        return None
    repeats = [(bool(closing), int(count)) for closing, count in _REPEAT.findall(pattern)]
    states = len(pattern) + sum(count for is_group, count in repeats if not is_group)
    states *= math.prod(max(count, 1) for is_group, count in repeats if is_group)
    if states > _MOST_STATES:
        return None
    try:
        return Pattern(states, SchemaValidator(core_schema.str_schema(pattern=pattern)))
    except (SchemaError, UnicodeError):
        return None
