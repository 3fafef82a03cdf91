"""The chat page's files. They are the same for every name, so they tell nothing of any app."""

import hashlib
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from myriad.errors import NotFound
from myriad_kernel.api.http import OpenRoute

_FOLDER = Path(__file__).parent / "page"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# It names no `frame-ancestors`, so any site may embed the page.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def shell_routes() -> list[OpenRoute]:
    files = {p.name: p.read_bytes() for p in _FOLDER.iterdir() if p.suffix in _MEDIA_TYPES}
    etags = {name: f'"{hashlib.sha256(data).hexdigest()[:16]}"' for name, data in files.items()}

    async def send(request: Request) -> Response:
        if (name := request.path_params.get("file", "index.html")) not in files:
            raise NotFound("The chat page has no such file.")
        headers = {
            "etag": etags[name],
            "cache-control": "no-cache",
            "content-security-policy": _POLICY,
        }
        if request.headers.get("if-none-match") == etags[name]:
            return Response(status_code=304, headers=headers)
        return Response(files[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    # No tenant can be called `-`, and a proxy that passes on only /apps serves the whole page.
    return [OpenRoute("/apps/-/{file}", send), OpenRoute("/apps/{tenant}/{name}", send)]
