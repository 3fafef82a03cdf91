"""The `--database` option, whose password no other process may learn."""

import ctypes
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sqlalchemy import URL

DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        help="PostgreSQL, as postgresql://USER@HOST/NAME. Or set MYRIAD_DATABASE.",
    ),
]
_PASSWORD = re.compile(
    rb"(?:postgres[\w+]*://[^:/\0]*:)([^\0]*)@|(?:\bPGPASSWORD|[?&](?:ssl)?password)=([^\0]*)"
)
# Where /proc/self/stat has the bounds of the arguments and the environment, after the name.
_ARGUMENTS_START, _ENVIRONMENT_END = 45, 48


def database_url(given: str | None) -> "URL | None":
    """Call it before any child starts: it takes the password out of all that they inherit."""
    inherited = os.environ.pop("MYRIAD_DATABASE", None)
    # An option that is given but empty, as after a failed command, must not mean SQLite.
    if (text := inherited or None if given is None else given) is None:
        return None
    from myriad_kernel.store.postgres import parse_url

    password = os.environ.pop("PGPASSWORD", None)
    sys.argv[:] = [os.fsdecode(_masked(os.fsencode(each))) for each in sys.argv]
    _mask_what_ps_shows()
    url = parse_url(text)
    for name, value in list(os.environb.items()):  # As after `--database "$DATABASE_URL"`.
        if os.fsencode(text.strip()) in value:
            os.environb[name] = _masked(value)
    return url.set(password=password) if password and not url.password else url


def _masked(text: bytes) -> bytes:
    result = bytearray(text)
    for found in _PASSWORD.finditer(text):
        start, end = found.span(found.lastindex or 0)
        result[start:end] = b"*" * (end - start)
    return bytes(result)


def _mask_what_ps_shows() -> None:
    """That is the memory that the process began with, of which each fork gets a copy."""
    with suppress(FileNotFoundError):
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        start, end = int(fields[_ARGUMENTS_START]), int(fields[_ENVIRONMENT_END])
        if start:
            ctypes.memmove(start, _masked(ctypes.string_at(start, end - start)), end - start)
