"""The process that serves one entry under `tools:`. See `protocol.py` for what it reads."""

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from myriad.errors import InvalidInput, MyriadError, Unavailable
from myriad_toolkit.tools import protocol
from myriad_toolkit.tools.app_folder import kept_unchanged
from myriad_toolkit.tools.protocol import ToolDescription, ToolSource

_LONGEST_REQUEST_BYTES = 2**25
_LONGEST_TEXT = 2000


class _Host:
    def __init__(self) -> None:
        """Takes the pipes for itself, so that what a tool prints or reads cannot disturb them."""
        self._requests: BinaryIO = os.fdopen(os.dup(0), "rb", buffering=0)
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._watched: Path | None = None

    def run(self) -> None:
        try:
            # Before the loop starts, since a user's file may run one of its own as it loads.
            settings = json.loads(self._requests.readline())
            if settings.get("watch_folder"):
                self._watched = Path.cwd()
            asyncio.run(self._serve(_source(settings)))
        except MyriadError as error:
            self._give_up(error)

    async def _serve(self, opening: AbstractAsyncContextManager[ToolSource]) -> None:
        lines = asyncio.StreamReader(_LONGEST_REQUEST_BYTES)
        listener = asyncio.StreamReaderProtocol(lines)
        await asyncio.get_running_loop().connect_read_pipe(lambda: listener, self._requests)
        async with opening as source, asyncio.TaskGroup() as answers:
            async for line in lines:
                answers.create_task(self._answer(source, json.loads(line)))

    async def _answer(self, source: ToolSource, request: dict[str, Any]) -> None:
        try:
            result = None
            if request["do"] == "call":
                call = request["name"], request["arguments"], request["key"]
                with kept_unchanged(self._watched) if self._watched else nullcontext():
                    result = await source.call(*call)
            elif request["do"] == "list":
                result = [_plain(offer) for offer in await source.offers()]
            self._send({"id": request["id"], "result": result})
        except Unavailable as error:
            self._give_up(error)  # The next process connects afresh.
        except MyriadError as error:
            self._send({"id": request["id"], **_told(error)})

    def _give_up(self, error: MyriadError) -> NoReturn:
        self._send(_told(error))
        os._exit(1)  # Without waiting for a tool's threads.

    def _send(self, reply: dict[str, Any]) -> None:
        line = json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        if len(line) > protocol.LARGEST_RESULT_BYTES:
            raise protocol.too_large()
        self._replies.write(line + b"\n")
        self._replies.flush()


def _source(settings: Mapping[str, Any]) -> AbstractAsyncContextManager[ToolSource]:
    if "mcp" in settings:
        from myriad_toolkit.tools.mcp_client import connected

        return connected(settings["mcp"], settings.get("headers"), settings["only"])
    from myriad_toolkit.tools import functions

    if "python" in settings:
        return nullcontext(functions.in_file(settings["python"], settings["only"]))
    return nullcontext(functions.in_plugin(settings["plugin"], settings["only"]))


def _plain(offer: ToolDescription) -> ToolDescription:
    from myriad_toolkit.values.json_schemas import plain_schema, without_own_checks

    try:
        parameters, returns = plain_schema(offer["parameters"]), plain_schema(offer["returns"])
    except ValueError as error:
        raise InvalidInput(f"{offer['name']}: {error}. Leave it out with `only`.") from None
    # The tool checks these itself, and its patterns may be in another language's dialect.
    parameters, returns = without_own_checks([parameters, returns])
    description = offer["description"][:_LONGEST_TEXT]
    return {**offer, "description": description, "parameters": parameters, "returns": returns}


def _told(error: MyriadError) -> dict[str, str]:
    return {"error": str(error)[:_LONGEST_TEXT], "reason": error.reason}


if __name__ == "__main__":
    _Host().run()
