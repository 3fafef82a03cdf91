"""A tool's URL: its form, and how arguments go into it."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from myriad.errors import InvalidInput
from myriad.urls import check_url

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


def check(url: str) -> None:
    check_url(
        url,
        "Arguments and secrets may stand only after the host, and a password belongs in `headers`",
    )


def placeholders(url: str) -> list[str]:
    return _PLACEHOLDER.findall(url)


def filled(url: str, arguments: Mapping[str, Any]) -> str:
    """Each argument stays within its own segment of the path, or its own value of the query."""
    query_start = f"{url}?".index("?")

    def fill(placeholder: re.Match[str]) -> str:
        text = as_word(arguments[placeholder[1]])
        # Slashes are escaped, but some servers unescape them before they resolve dots.
        leaves = not text or any(part in (".", "..") for part in re.split(r"[/\\;]", text))
        if leaves and placeholder.start() < query_start:
            raise InvalidInput(f"{placeholder[1]}: {text[:60]!r} cannot be part of a path.")
        return quote(text, safe="", errors="replace")

    return _PLACEHOLDER.sub(fill, url)


def as_word(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
