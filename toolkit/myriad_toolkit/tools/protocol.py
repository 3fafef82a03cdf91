"""What the server and a tool's process say to each other: one JSON document a line.

The server's first line is the process's settings. Each later one is a request with an `id`, to `do`
one of `call`, `list` and `nothing`. Replies come in any order, each with that `id` and a `result`,
or an `error` and its `reason`. One without an `id` is the process's last, and answers all requests.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypedDict

from myriad.errors import InvalidInput, MyriadError, suggest

# What a step of a run can store.
LARGEST_RESULT_BYTES = 2**20


class ToolDescription(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]
    returns: dict[str, Any]
    changes_things: bool


class ToolSource(Protocol):
    """What a tool's process serves."""

    async def offers(self) -> list[ToolDescription]: ...

    async def call(self, name: str, arguments: Mapping[str, Any], key: str) -> Any: ...


def chosen(names: Collection[str], only: Sequence[str]) -> list[str]:
    for name in only:
        if name not in names:
            raise InvalidInput(f"It has no tool {name[:63]!r}. {suggest(name, names)}")
    return [name for name in names if name in only or not only]


def failed(message: str) -> MyriadError:
    return MyriadError(message, "TOOL_FAILED")


def too_large() -> MyriadError:
    return failed("The result is larger than 1 MiB, which is the limit.")
