"""URLs that users give the server to call: their form, and whether the cluster allows them."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from myriad.errors import PermissionDenied

# Stands for the tenant's secret of that name.
SECRET_MENTION = re.compile(r"\$\{(\w{1,100})\}", re.ASCII)
# Strict, so that no two parsers can disagree on the host.
_URL = re.compile(
    r"https?://([a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,45}\])(:\d{1,5})?([/?][^\s#\\]*)?",
    re.IGNORECASE | re.ASCII,
)


def check_url(url: str, advice: str) -> None:
    if not _URL.fullmatch(url) or not url.isprintable():
        raise ValueError(f"should be a URL such as https://host/path. {advice}")
    _destination(url)


def host_of(url: str) -> str:
    """All that a message may show of a URL, whose path or query may hold a key."""
    return urlsplit(url).netloc.lower()


def require_allowed(url: str, patterns: Iterable[str], callers: str = "Apps") -> None:
    """A pattern without a port allows every port."""
    host, port = _destination(url)
    for pattern in patterns:
        name = pattern.removesuffix(f":{port}")
        if host == name or (name.startswith("*.") and host.endswith(name[1:])):
            return
    raise PermissionDenied(
        f"{callers} may not call {host_of(url)}. An admin can allow that with: "
        f"myriad cluster allow-host {host_of(url)}",
        "HOST_NOT_ALLOWED",
    )


def _destination(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    host = parts.hostname or ""
    usual = 443 if parts.scheme == "https" else 80
    return f"[{host}]" if ":" in host else host, usual if parts.port is None else parts.port
