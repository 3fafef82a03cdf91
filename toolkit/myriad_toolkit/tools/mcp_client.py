"""An MCP server's tools, through the official client.

This runs in a tool's process too. The client is slow to import, and reads messages of any size.
"""

import logging
import os
import resource
import shutil
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from myriad.errors import MyriadError, Unavailable
from myriad_toolkit.tools.protocol import ToolDescription, chosen, failed

_MOST_PAGES = 50
_MEMORY_FOR_REMOTE_BYTES = 2**29


class McpTools:
    def __init__(self, client: Client, only: Sequence[str]) -> None:
        self._client, self._only = client, only

    async def offers(self) -> list[ToolDescription]:
        tools, cursor = dict[str, types.Tool](), None
        try:
            for _ in range(_MOST_PAGES):
                page = await self._client.list_tools(cursor=cursor)
                tools |= {tool.name: tool for tool in page.tools}
                if not (cursor := page.next_cursor):
                    break
        except Exception as error:
            raise _translated(error) from None
        return [_description(tools[name]) for name in chosen(tools, self._only)]

    async def call(self, name: str, arguments: Mapping[str, Any], key: str) -> Any:
        meta: Any = {"myriad/idempotency_key": key}
        try:
            result = await self._client.call_tool(name, dict(arguments), meta=meta)
        except Exception as error:
            raise _translated(error) from None
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise failed(text or "The tool failed, and gave no reason.")
        data = result.structured_content
        if isinstance(data, dict) and list(data) == ["result"]:
            return data["result"]
        return text if data is None else data


@asynccontextmanager
async def connected(
    command: Sequence[str], headers: Mapping[str, str] | None, only: Sequence[str]
) -> AsyncIterator[McpTools]:
    """With `headers`, the command is a URL."""
    # It would log a line that it cannot parse, or a URL with its key.
    logging.disable(logging.CRITICAL)
    try:
        async with AsyncExitStack() as stack:
            server = _local(command) if headers is None else _remote(command[0], headers)
            client = Client(server, cache=None, validate_tool_results=False)
            yield McpTools(await stack.enter_async_context(client), only)
    except Exception as error:
        raise Unavailable(f"The MCP server does not answer: {_cause(error)}", "TOOL_DIED") from None


def _local(command: Sequence[str]) -> Any:
    program = sys.executable if command[0] in ("python", "python3") else command[0]
    if shutil.which(program) is None:
        raise FileNotFoundError(f"Cannot run {program}: it finds no such program")
    return StdioServerParameters(command=program, args=list(command[1:]), env=dict(os.environ))


def _remote(url: str, headers: Mapping[str, str]) -> Any:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_FOR_REMOTE_BYTES, _MEMORY_FOR_REMOTE_BYTES))
    http = httpx2.AsyncClient(
        headers=headers,
        verify=httpx2.create_ssl_context(),
        trust_env=False,
        max_redirects=0,
        timeout=None,
    )
    return streamable_http_client(url, http_client=http)


def _description(tool: types.Tool) -> ToolDescription:
    returns = tool.output_schema or {}
    # MCP allows only objects, so servers wrap any other result.
    if list(fields := returns.get("properties", ())) == ["result"]:
        returns = {"$defs": returns.get("$defs", {}), **fields["result"]}
    return ToolDescription(
        name=tool.name,
        description=tool.description or tool.title or "",
        parameters=tool.input_schema,
        returns=returns,
        changes_things=not (tool.annotations and tool.annotations.read_only_hint),
    )


def _text_of(part: Any) -> str:
    text = getattr(getattr(part, "resource", part), "text", None)
    return text if isinstance(text, str) else f"[{getattr(part, 'uri', part.type)}]"


def _translated(error: Exception) -> MyriadError:
    if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
        return failed(_cause(error))
    return Unavailable(f"The MCP server does not answer: {_cause(error)}", "TOOL_DIED")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        return "Its reply does not follow the protocol."
    return f"{(str(error) or type(error).__name__).rstrip('.')}."
