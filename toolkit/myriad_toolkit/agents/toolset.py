"""An app's tools as a toolset of Pydantic AI. Each call and each approval is a stored step."""

import sys
from contextlib import suppress
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolsetTool,
)
from pydantic_core import SchemaValidator, core_schema

from myriad.apps import RunState
from myriad.errors import InvalidInput, MyriadError
from myriad_toolkit.agents.model import AgentRun
from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.values.json_schemas import without_own_checks
from myriad_toolkit.values.types import as_text, require_fit
from myriad_toolkit.workflows.journal import Suspended
from myriad_toolkit.workflows.spec import AgentSpec

# The rest is checked inside the step, so that a wrong call shows in the trace.
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


class Toolset(AbstractToolset[None]):
    def __init__(self, agent: AgentSpec, run: AgentRun) -> None:
        self._agent, self._context, self._calls = agent, run.context, run.calls
        self._tools = agent.chosen_from(run.context.app.tools)

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[None]) -> dict[str, ToolsetTool[None]]:
        return {
            name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=name,
                    description=tool.description,
                    parameters_json_schema=without_own_checks(tool.parameters),
                    sequential=tool.changes_things,
                ),
                max_retries=sys.maxsize,  # The budget ends the run.
                args_validator=_ANY_OBJECT,
            )
            for name, tool in self._tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[None], tool: ToolsetTool[None]
    ) -> str:
        if not ctx.tool_call_approved and _needs_approval(self._tools[name], tool_args):
            raise ApprovalRequired
        context, step = self._context, f"{self._calls.number(ctx.tool_call_id or '')}-{name}"
        # A failure is final too: the model has read it, and the tool may have had its effect.
        if (failure := self._failure_of(step)) is None:
            try:
                result = await context.step(step, "tool", lambda at: at.call_tool(name, tool_args))
                return self._shortened("Done." if result is None else as_text(result))
            except MyriadError:
                if (failure := self._failure_of(step)) is None:
                    raise
        raise ToolFailed(self._shortened(failure))

    def decisions(self, requests: DeferredToolRequests) -> DeferredToolResults:
        """People see all of a reply's calls at once. Raises `Suspended` until all are decided."""
        results = DeferredToolResults()
        for call in requests.approvals:
            step = f"{self._calls.number(call.tool_call_id)}-approval"
            details = {"tool": call.tool_name, "arguments": call.args_as_dict()}
            with suppress(Suspended):
                decision = self._context.approval(step, f"Call {call.tool_name}?", details)
                refusal = f"A person rejected this call, so it was not made. {decision.comment}"
                verdict = decision.approved or ToolDenied(refusal.strip())
                results.approvals[call.tool_call_id] = verdict
        if len(results.approvals) < len(requests.approvals):
            raise Suspended
        return results

    def _failure_of(self, step: str) -> str | None:
        stored = self._context.journal.steps.get(self._context.path_of(step))
        return stored.reason if stored and stored.state is RunState.FAILED else None

    def _shortened(self, text: str) -> str:
        most = self._agent.max_result_chars
        return f"{text[:most]}… ({len(text) - most:,} more characters)" if text[most:] else text


def _needs_approval(tool: Tool, arguments: dict[str, Any]) -> bool:
    """Nobody is asked about a call that will be refused anyway."""
    try:
        require_fit(arguments, tool.parameters, "arguments")
    except InvalidInput:
        return False
    return tool.changes_things
