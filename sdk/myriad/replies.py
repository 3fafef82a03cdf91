"""What models answer, and what the gateway reports about them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from pydantic import Field

from myriad.resources import Resource


class TokenUsage(Resource):
    input_tokens: int = 0
    output_tokens: int = 0
    # The request's share of its replica's processor time, measured. Zero for a remote model.
    cpu_s: float = 0.0
    # Where the model has a price.
    cost: float | None = None


class ToolCall(Resource):
    """In a stream, a call's first piece has its id and name, and later ones continue it."""

    id: str
    name: str
    # JSON text.
    arguments: str
    index: int
    # The provider's own, such as a signature that it needs back with the call.
    extra_fields: dict[str, Any] = Field(default_factory=dict)


def joined_calls(stream: Iterable[ToolCall]) -> list[ToolCall]:
    """The whole calls that the parts in a stream add up to."""
    by_index: dict[int, list[ToolCall]] = {}
    for part in stream:
        by_index.setdefault(part.index, []).append(part)
    return [
        ToolCall(
            id=parts[0].id,
            name=parts[0].name,
            arguments="".join(part.arguments for part in parts),
            index=index,
            extra_fields=latest(part.extra_fields for part in parts),
        )
        for index, parts in by_index.items()
    ]


class ExtraFields(Resource):
    """A provider's own fields, by where they stood in its reply."""

    message: dict[str, Any] = Field(default_factory=dict)
    choice: dict[str, Any] = Field(default_factory=dict)
    usage: dict[str, Any] = Field(default_factory=dict)
    body: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["ExtraFields"]) -> Self:
        """In a stream a message's texts and lists are continued, and other values replaced."""
        return cls(
            message=_continued(part.message for part in parts),
            choice=latest(part.choice for part in parts),
            usage=latest(part.usage for part in parts),
            body=latest(part.body for part in parts),
        )


def latest(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for part in parts for name, value in part.items()}


def _continued(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    by_name: dict[str, list[Any]] = {}
    for part in parts:
        for name, value in part.items():
            by_name.setdefault(name, []).append(value)
    return {name: _joined_value(values) for name, values in by_name.items()}


def _joined_value(values: list[Any]) -> Any:
    kinds = set(map(type, values))
    if kinds == {str}:
        return "".join(values)
    if kinds == {list}:
        return [item for value in values for item in value]
    return latest(values) if kinds == {dict} else values[-1]


class TokenLogprob(Resource):
    token: str
    logprob: float
    token_bytes: bytes
    top: list["TokenLogprob"]

    model_config = Resource.model_config | {"ser_json_bytes": "base64"}


class Reply(Resource):
    """`model` is the name that answered, and `version` the registered version behind it."""

    model: str
    version: str
    text: str
    tool_calls: list[ToolCall]
    logprobs: list[TokenLogprob]
    # `stop`, `length`, `tool_calls` or `content_filter`.
    finish_reason: str | None = None
    usage: TokenUsage = TokenUsage()
    # With a schema: the JSON as plain data, or as an instance of the pydantic class.
    parsed: Any = None
    # What the model thought before it answered, where its provider shows that.
    reasoning_content: str = ""
    extra_fields: ExtraFields = ExtraFields()

    @classmethod
    def from_pieces(cls, pieces: Sequence["Piece"]) -> Self:
        """The reply that a whole stream adds up to."""
        return cls(
            model=pieces[-1].model,
            version=pieces[-1].version,
            text="".join(pieces),
            tool_calls=joined_calls(call for piece in pieces for call in piece.tool_calls),
            logprobs=[token for piece in pieces for token in piece.logprobs],
            finish_reason=pieces[-1].finish_reason,
            usage=pieces[-1].usage,
            reasoning_content="".join(piece.reasoning_content for piece in pieces),
            extra_fields=ExtraFields.joined([piece.extra_fields for piece in pieces]),
        )

    @property
    def message(self) -> dict[str, Any]:
        """This reply, to append to a conversation."""
        calls = [
            call.extra_fields | {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in self.tool_calls
        ]
        message = {"role": "assistant", "content": self.text, "tool_calls": calls}
        thought = {"reasoning_content": self.reasoning_content} if self.reasoning_content else {}
        return self.extra_fields.message | message | thought

    @property
    def ran_out_thinking(self) -> bool:
        """Whether it was cut off at its limit, having spent tokens that are not in the answer."""
        if self.finish_reason != "length":
            return False
        details = self.extra_fields.usage.get("completion_tokens_details")
        is_counted = isinstance(details, dict) and details.get("reasoning_tokens")
        if is_counted or self.reasoning_content or self.extra_fields.message.get("reasoning"):
            return True
        if self.usage.cpu_s:  # The built-in engine withholds only a call that is not whole.
            return False
        # Some providers neither show thinking nor count it apart. A token is at least one byte.
        said = self.text + "".join(call.name + call.arguments for call in self.tool_calls)
        return len(said.encode()) < max(self.usage.output_tokens, 1)


class Piece(str):
    """The next text of a streamed reply. The last piece has a `finish_reason`, and may be empty."""

    model: str
    version: str
    tool_calls: list[ToolCall]
    logprobs: list[TokenLogprob]
    finish_reason: str | None
    usage: TokenUsage
    reasoning_content: str
    extra_fields: ExtraFields

    @property
    def text(self) -> str:
        return str(self)


class Embeddings(Resource):
    """One vector for each text, in order."""

    model: str
    version: str
    vectors: list[list[float]]
    usage: TokenUsage


class Endpoint(Resource):
    """A name at the gateway. `source` is `job`, `remote`, `route`, `app` or `plugin`."""

    name: str
    tenant: str
    source: str
    task: str
    version: str = ""
    context_tokens: int | None = None
    # The serving job, all of whose names share its replicas and its queue.
    job_id: str = ""
    replicas: int = 0
    ready_replicas: int = 0
    running_requests: int = 0
    waiting_requests: int = 0
    # For a provider's model or a route: why its latest calls failed, until one succeeds.
    failure: str = ""
    # Whether one has succeeded since the server started.
    has_answered: bool = False

    @property
    def state(self) -> str:
        """`served`, `failing`, `starting`, `no replicas`, or for a provider `not called yet`."""
        if self.failure:
            return "failing"
        if self.job_id and not self.ready_replicas:
            return "starting" if self.replicas else "no replicas"
        is_untried = self.source in ("remote", "plugin") and not self.has_answered
        return "not called yet" if is_untried else "served"


class ModelUsage(Resource):
    tenant: str
    model: str
    requests: int
    input_tokens: int
    output_tokens: int
    # Of the requests that had a price, each at the price of its time.
    cost: float | None = None
    # Each is empty unless the rows are split by it.
    month: str = ""
    user: str = ""
