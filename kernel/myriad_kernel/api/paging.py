"""Page sizes and tokens. A token is a position, so pages stay right while items come and go."""

import base64
import zlib
from typing import Any

from myriad.errors import InvalidInput

_DEFAULT_PAGE_SIZE = 100
_LARGEST_PAGE_SIZE = 200


def requested(request: Any, *filters: object) -> tuple[int, int]:
    """The position and the size of the page that a request asks for."""
    return position(request.page_token, *filters), page_size(request.page_size)


def page_size(asked: int) -> int:
    if asked < 0:
        raise InvalidInput("page_size: cannot be negative.")
    return min(asked or _DEFAULT_PAGE_SIZE, _LARGEST_PAGE_SIZE)


def token_after(number: int, *filters: object) -> str:
    check = zlib.crc32(repr((number, filters)).encode())
    return base64.urlsafe_b64encode(f"{number}:{check}".encode()).decode()


def position(token: str, *filters: object) -> int:
    """The number after which the page starts."""
    try:
        number = int(base64.urlsafe_b64decode(token).partition(b":")[0][:18] or 0)
    except ValueError:
        number = 0
    if token and token != token_after(number, *filters):
        raise InvalidInput(
            "page_token: not one from a call with these filters. Start again without it.",
            "BAD_PAGE_TOKEN",
        )
    return number
