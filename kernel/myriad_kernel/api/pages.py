"""Serving the files of a web page, which then can load and call nothing but this server."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from myriad.errors import NotFound

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# With trusted types and no policy to make them, no script can turn text into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def page_files(
    folder: Path, *, may_be_framed: bool = False
) -> Callable[[Request], Awaitable[Response]]:
    """Answers with the route's `{file}`, or else with index.html.

    Files are read once, so no request ever names a path on the disk.
    """
    paths = (path for path in folder.rglob("*") if path.suffix in _MEDIA_TYPES)
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    etags = {name: f'"{hashlib.sha256(data).hexdigest()[:16]}"' for name, data in files.items()}
    policy = _POLICY if may_be_framed else f"{_POLICY}; frame-ancestors 'none'"

    async def send(request: Request) -> Response:
        if (name := request.path_params.get("file", "index.html")) not in files:
            raise NotFound("The page has no such file.")
        headers = {
            "etag": etags[name],
            "cache-control": "no-cache",
            "content-security-policy": policy,
        }
        # A proxy that compresses a file puts `W/` before its tag.
        if etags[name] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(files[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    return send
