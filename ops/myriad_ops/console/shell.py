"""The console's files. They hold nothing of any tenant, so they need no token."""

import hashlib
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from myriad.errors import NotFound
from myriad_kernel.api.http import OpenRoute

_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# With trusted types and no policy to make them, no script can turn text into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def shell_routes() -> list[OpenRoute]:
    """Files are read once, so no request ever names a path on the disk."""
    files = {
        path.relative_to(_FOLDER).as_posix(): path.read_bytes()
        for path in _FOLDER.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }

    async def send(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in files:
            raise NotFound("The console has no such file.")
        headers = {
            "etag": f'"{hashlib.sha256(files[name]).hexdigest()[:16]}"',
            "cache-control": "no-cache",
            "content-security-policy": _POLICY,
            "referrer-policy": "no-referrer",
            "x-content-type-options": "nosniff",
        }
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(status_code=304, headers=headers)
        return Response(files[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    return [OpenRoute("/", send), OpenRoute("/console/static/{name:path}", send)]
