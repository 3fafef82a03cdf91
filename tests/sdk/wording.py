"""Tells a library's own wording in a message that is meant for users."""

import re

_RAW = re.compile(
    "|".join(
        (
            # pydantic
            r"Input should|Value error|Field required|validation error|after validation|pydantic",
            r"a valid \w+|unable to (parse|interpret)|or equal to|match pattern|an instance of",
            r"function-(after|before|wrap)|constrained-|\[key\]|tagged-union|Extra inputs",
            # protobuf
            r"bad argument type|has type \w+, but|cannot be interpreted|Value out of range",
            r"Failed to parse|Protocol message|has no field named|expected bytes|<class",
            # JSON, JSON Schema and YAML
            r"EOF while|expected (value|ident|`)|Expecting |key must be|trailing (comma|char)",
            r"JSON (serializable|compliant)|is not of type|is a required property|is not one of",
            r"could not find expected|did not find expected|found character|in this context",
            # Python
            r"object (has no|is not)|unhashable|codec can't|Exceeds the limit|invalid literal",
        )
    )
)


def assert_plain(message):
    assert not _RAW.search(str(message)), str(message)
