"""Apps as MCP tools."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from myriad.apps import App, Run, RunState
from myriad.errors import MyriadError, suggest
from myriad_kernel.access import Caller
from myriad_toolkit.apps import cut_off_notice
from myriad_toolkit.apps.runs import NewRun, Runs
from myriad_toolkit.endpoints.conversation import new_run, require_answer, run_events, sources_of
from myriad_toolkit.values.types import ANY, BOOLEAN, INTEGER, STRING, list_of, object_of

_Context = ServerRequestContext[Any]

_CITATION = object_of(
    {"number": INTEGER, "source": STRING, "place": STRING, "text": STRING, "cited": BOOLEAN}
)
_RESULT = {"id": STRING, "output": ANY, "citations": list_of(_CITATION), "cut_off": STRING}


class McpExchange(Response):
    """One request, answered by a server of its own.

    So there are no sessions: each request passes the gate, and sees what is deployed just then.
    """

    def __init__(
        self, body: bytes, apps: Callable[[], Sequence[App]], runs: Runs, caller: Caller
    ) -> None:
        super().__init__()
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._apps, self._runs, self._caller = apps, runs, caller

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_again() -> Message:
            return self._unread.pop() if self._unread else await receive()

        server = Server("myriad", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        manager = StreamableHTTPSessionManager(server, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)

    async def _list_tools(self, context: _Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_tool, self._apps())))

    async def _call_tool(
        self, context: _Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        apps = {app.name: app for app in self._apps()}
        if (app := apps.get(call.name)) is None:
            unknown = f"Unknown tool {call.name[:63]!r}. {suggest(call.name, apps)}"
            raise MCPError(types.INVALID_PARAMS, unknown)
        try:
            run = await self._run(new_run(app, call.arguments), context)
            require_answer(run)
        except MyriadError as error:
            # As a result, so that the calling model reads it and can correct its arguments.
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(text=text) for text in _texts(run)],
            structured_content=run.model_dump(mode="json", include=set(_RESULT)),
        )

    async def _run(self, request: NewRun, context: _Context) -> Run:
        begun = 0
        async with aclosing(run_events(self._runs, self._caller, request)) as events:
            async for event in events:
                if event.step and event.step.state is RunState.RUNNING:
                    begun += 1
                    await context.session.report_progress(begun, message=event.step.path)
        assert event.run
        return event.run


def _texts(run: Run) -> Iterator[str]:
    yield run.text + sources_of(run) or run.reason
    if run.cut_off:
        yield cut_off_notice(run.cut_off)


def _tool(app: App) -> types.Tool:
    # A branch or a condition may skip the output.
    output = {"anyOf": [app.output, {"type": "null"}]}
    return types.Tool(
        name=app.name,
        description=app.description or None,
        input_schema=app.inputs,
        output_schema=object_of(_RESULT | {"output": output}),
    )
