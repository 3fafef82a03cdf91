"""Deployed apps, and their runs. Times here are real."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from myriad.replies import TokenUsage
from myriad.resources import Resource


class AppSource(Resource):
    """The fields of an app.yaml, and the files that it names, by relative path."""

    spec: dict[str, Any]
    files: dict[str, bytes] = Field(default_factory=dict)


class AppBlock(Resource):
    """A node of the workflow's graph. Inside a map, names are `MAP/NAME`."""

    name: str
    type: str
    needs: list[str]
    # The model, knowledge base, tool or agent that it calls.
    uses: str = ""
    when: str = ""


class AppTool(Resource):
    name: str
    # The entry under `tools:` that offers it.
    source: str
    description: str
    # An agent asks a person before it calls such a tool.
    changes_things: bool


class AppVersion(Resource):
    version: int
    deployed_by: str
    deployed_unix_s: float
    live: bool


class App(Resource):
    name: str
    tenant: str
    version: int
    description: str
    # The chat page. For all but viewers it ends in a key, which lets its holder run this app.
    url: str
    # JSON Schemas.
    inputs: dict[str, Any]
    output: dict[str, Any]
    # The input that a chat message fills. Empty if the app needs more than one text.
    chat_input: str
    blocks: list[AppBlock]
    versions: list[AppVersion] = Field(default_factory=list)
    tools: list[AppTool] = Field(default_factory=list)
    # Who deployed this version, and for whom it acts.
    user: str = ""


class RunState(StrEnum):
    """Of a run or a step. It is a person that one is `waiting` for, or was `rejected` by."""

    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"

    @property
    def ended(self) -> bool:
        return self not in (RunState.RUNNING, RunState.WAITING)


class Turn(Resource):
    asked: str
    answered: str


class Citation(Resource):
    """A passage behind the output. If it is `cited`, the output holds its `[number]`."""

    number: int
    source: str
    place: str
    text: str
    cited: bool


class RunStep(Resource):
    """Steps inside another, as in a map or an agent, have the path `OUTER/INNER`."""

    path: str
    type: str
    state: RunState
    # What an approval asks, or why the step did not succeed.
    reason: str = ""
    input: Any = None
    output: Any = None
    attempts: int = 0
    start_unix_s: float
    end_unix_s: float | None = None
    # Its own, without that of the steps inside it.
    usage: TokenUsage = TokenUsage()
    # `length` or `content_filter`, if that ended its model's reply before it was complete.
    cut_off: str = ""
    # Its model had not reported its usage when the step stopped, or has yet to.
    usage_estimated: bool = False

    @property
    def awaits_decision(self) -> bool:
        return self.type == "approval" and self.state is RunState.WAITING


class Run(Resource):
    id: str
    app: str
    tenant: str
    version: int
    state: RunState
    # Why it waits or did not succeed.
    reason: str = ""
    inputs: dict[str, Any]
    output: Any = None
    # The output if that is text, and otherwise its JSON.
    text: str = ""
    citations: list[Citation] = Field(default_factory=list)
    conversation: str = ""
    started_by: str
    start_unix_s: float
    end_unix_s: float | None = None
    usage: TokenUsage = TokenUsage()
    steps: list[RunStep] = Field(default_factory=list)
    # Set if the output rests on a reply that was cut off, as in `RunStep`.
    cut_off: str = ""
    # Whether the usage of any of its steps is estimated.
    usage_estimated: bool = False


class RunEvent(Resource):
    """Has one of: the next `text` of the output, a `step` that has changed, or the whole `run`.

    Or it has `restart`, which means that the text so far was not the output after all.
    """

    text: str = ""
    restart: bool = False
    step: RunStep | None = None
    run: Run | None = None
