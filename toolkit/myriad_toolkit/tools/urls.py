"""A tool's URL: where it may lead, and how arguments go into it."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from myriad.errors import InvalidInput, PermissionDenied

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
# Strict, so that no two parsers can disagree on the host.
_URL = re.compile(
    r"https?://([a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,45}\])(:\d{1,5})?([/?][^\s#\\]*)?",
    re.IGNORECASE | re.ASCII,
)


def check(url: str) -> None:
    if not _URL.fullmatch(url) or not url.isprintable():
        raise ValueError(
            "should be a URL such as https://host/path. Arguments and secrets may stand only "
            "after the host, and a password belongs in `headers`"
        )
    _destination(url)


def placeholders(url: str) -> list[str]:
    return _PLACEHOLDER.findall(url)


def host_of(url: str) -> str:
    """All that a message may show of a URL, whose path or query may hold a key."""
    return urlsplit(url).netloc.lower()


def require_allowed(url: str, patterns: Iterable[str]) -> None:
    """A pattern without a port allows every port."""
    host, port = _destination(url)
    for pattern in patterns:
        name = pattern.removesuffix(f":{port}")
        if host == name or (name.startswith("*.") and host.endswith(name[1:])):
            return
    raise PermissionDenied(
        f"Apps may not call {host_of(url)}. An admin can allow that with: "
        f"myriad cluster allow-host {host_of(url)}",
        "HOST_NOT_ALLOWED",
    )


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


def _destination(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    host = parts.hostname or ""
    usual = 443 if parts.scheme == "https" else 80
    return f"[{host}]" if ":" in host else host, usual if parts.port is None else parts.port
