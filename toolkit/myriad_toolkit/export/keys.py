"""Keeps keys out of an export. One that the spec spells out becomes `${NAME}`, a secret's name."""

import re
from copy import deepcopy
from pathlib import PurePosixPath
from typing import Any

from pydantic_core import to_json

from myriad.apps import AppSource
from myriad.errors import InvalidInput
from myriad.specs.apps import SPEC_FILE, entry
from myriad.validation import field_name

_MENTION = re.compile(r"\$\{(\w+)\}", re.ASCII)
_WORDS = "auth|authorization|cookie|credentials?|key|passw(or)?d|pwd|secret|sig|signature|token"
_PASSWORD_IN_URL = r"://[^/\s]*:[^/\s]+@"
# Of a header, a variable or a query's parameter.
_TELLING_NAME = re.compile(rf"({_WORDS})(?![a-z])", re.IGNORECASE)
_TELLING_COMMAND = re.compile(rf"-({_WORDS})[= ][^-]|{_PASSWORD_IN_URL}", re.IGNORECASE)
# Or a long run of letters and digits.
_TELLING_VALUE = re.compile(_PASSWORD_IN_URL + r"|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}")
_SCHEME = re.compile(r"(?i:bearer|basic|token) +")
_PATH_PART = re.compile(r"(?P<before>(?<![:/])/)(?P<value>[^/]+)")
_QUERY_PART = re.compile(r"(?P<before>[?&](?P<name>[^=&]*)=)(?P<value>[^&]+)")
_UNMISTAKABLE = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY-----"
    rb"|\b(?=[\w-]*[A-Z])(myriad_[\w-]{43}|link_[\w-]{32})(?![\w-])"
)
# A shorter one may be in a file by chance.
_SHORTEST_SOUGHT = 8


def without_keys(source: AppSource) -> tuple[AppSource, list[str]]:
    """Also says which secrets took the place of a key. A key that none can replace is refused."""
    spec, lifter = deepcopy(source.spec), _Lifter(set(secrets_of(source)))
    for name, tool in (entry(spec, "tools") or {}).items():
        lifter.lift(name, tool)
    keys = [key.encode() for key in lifter.keys.values() if len(key) >= _SHORTEST_SOUGHT]
    for name, content in {**source.files, SPEC_FILE: to_json(spec)}.items():
        is_env = PurePosixPath(name).name == ".env"
        if is_env or _UNMISTAKABLE.search(content) or any(key in content for key in keys):
            raise _holds_key(name)
    return source.model_copy(update={"spec": spec}), list(lifter.keys)


def secrets_of(source: AppSource) -> list[str]:
    return sorted(set(_MENTION.findall(to_json(entry(source.spec, "tools")).decode())))


def _holds_key(what: str) -> InvalidInput:
    return InvalidInput(
        f"{what} holds a key, and an export must hold none. Give the key to its tool as "
        "${NAME}, under `env` or `headers`.",
        "HOLDS_SECRET",
    )


class _Lifter:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        # By the names of the secrets that stand for them.
        self.keys: dict[str, str] = {}

    def lift(self, tool: str, fields: dict[str, Any]) -> None:
        for field, given in fields.items():
            match field_name(field), given:
                case "headers" | "env", dict():
                    fields[field] = {k: self._value(tool, k, str(v)) for k, v in given.items()}
                case "http" | "mcp", str(url) | [str(url)] if re.fullmatch(r"\w+://\S+", url):
                    fields[field] = self._url(tool, url)
                case "mcp", str() | list():
                    command = given if isinstance(given, str) else " ".join(map(str, given))
                    if _TELLING_COMMAND.search(command):
                        raise _holds_key(f"The command of tools.{tool}")

    def _url(self, tool: str, url: str) -> str:
        def lifted(part: re.Match[str]) -> str:
            if "{" in part["value"]:  # An argument.
                return part[0]
            name = part.groupdict().get("name", "url")
            return part["before"] + self._value(tool, name, part["value"])

        path, mark, query = url.partition("?")
        return _PATH_PART.sub(lifted, path) + _QUERY_PART.sub(lifted, mark + query)

    def _value(self, tool: str, name: str, value: str) -> str:
        is_telling = _TELLING_NAME.search(name) or _TELLING_VALUE.search(value)
        if not (value and is_telling) or _MENTION.search(value):
            return value
        scheme = found[0] if (found := _SCHEME.match(value)) else ""
        secret = re.sub(r"[^A-Z\d]+", "_", f"{tool}_{name}".upper())[:90]
        while secret in self._taken:
            secret += "_"
        self._taken.add(secret)
        self.keys[secret] = value.removeprefix(scheme)
        return f"{scheme}${{{secret}}}"
