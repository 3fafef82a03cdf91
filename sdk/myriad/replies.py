"""What models answer, and what the gateway reports about them."""

from typing import Any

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

    @property
    def message(self) -> dict[str, Any]:
        """This reply, to append to a conversation."""
        calls = [call.model_dump(exclude={"index"}) for call in self.tool_calls]
        return {"role": "assistant", "content": self.text, "tool_calls": calls}


class Piece(str):
    """The next text of a streamed reply. The last piece has a `finish_reason`, and may be empty."""

    model: str
    version: str
    tool_calls: list[ToolCall]
    logprobs: list[TokenLogprob]
    finish_reason: str | None
    usage: TokenUsage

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


class ModelUsage(Resource):
    tenant: str
    model: str
    requests: int
    input_tokens: int
    output_tokens: int
