"""What is read from a provider, in the words of OpenAI's API."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Annotated, Any, ClassVar, TypeVar, cast, get_args

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json, to_json

from myriad.replies import ExtraFields, TokenLogprob, TokenUsage, ToolCall
from myriad_modelbuilder.models.serving.requests import NO_EXTRA_FIELDS, Delta, FinishReason


class _Read(BaseModel):
    """Providers write null where others leave a field out."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, extra="allow")
    # Fields that the gateway writes for itself.
    own: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"message": data} if cls is Error else data
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value is not None}
        return data

    @property
    def extra(self) -> dict[str, Any]:
        """The provider's own fields, with null for any number that JSON cannot hold."""
        extra = {k: v for k, v in (self.model_extra or {}).items() if k not in self.own}
        return from_json(to_json(extra, inf_nan_mode="null")) if extra else {}


class Error(_Read):
    message: str = Field("", validation_alias=AliasChoices("message", "msg", "error_msg", "detail"))
    code: str = ""
    param: str = ""

    @model_validator(mode="before")
    @classmethod
    def _in_words(cls, data: Any) -> Any:
        """Servers built on FastAPI list the problems, each with its field's path."""
        match data:
            case {"message": {"detail": list(problems)}} | {"detail": list(problems)}:
                return {"message": "; ".join(_problems(problems))}
        return data


def _problems(problems: list[Any]) -> Iterator[str]:
    for problem in problems:
        match problem:
            case {"loc": list(path), "msg": str(words)}:
                yield f"{'.'.join(map(str, path))}: {words}"


class _Usage(_Read):
    own = ("total_tokens",)

    prompt_tokens: Annotated[int, Field(ge=0, lt=2**31)] = 0
    completion_tokens: Annotated[int, Field(ge=0, lt=2**31)] = 0

    def tokens(self) -> TokenUsage:
        return TokenUsage(input_tokens=self.prompt_tokens, output_tokens=self.completion_tokens)


class ProviderReply(_Read):
    error: Error | None = None

    @property
    def is_empty(self) -> bool:
        """As an error is that stands at the top of the body."""
        return not self.model_fields_set & type(self).model_fields.keys()


R = TypeVar("R", bound=ProviderReply)


def error_in(body: bytes) -> Error | None:
    if body.startswith(b"["):  # Google lists its one error.
        body = body.strip()[1:-1]
    try:
        error = ProviderReply.model_validate_json(body).error or Error.model_validate_json(body)
    except ValidationError:
        return None
    return error if error.message else None


class _Function(_Read):
    name: str = ""
    arguments: str = ""


class _ToolCall(_Read):
    own = ("type",)

    index: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    id: str = ""
    function: _Function = Field(default_factory=_Function)

    def delta(self, index: int) -> ToolCall:
        inner = self.function.extra
        extra = self.extra | ({"function": inner} if inner else {})
        name, arguments = self.function.name, self.function.arguments
        return ToolCall(id=self.id, name=name, arguments=arguments, index=index, extra_fields=extra)


class _Message(_Read):
    own = ("role",)

    content: str = ""
    refusal: str = ""
    reasoning_content: str = ""
    tool_calls: list[_ToolCall] = []


class _Token(_Read):
    token: str
    logprob: float
    bytes: list[Annotated[int, Field(ge=0, le=255)]] | None = None
    top_logprobs: list["_Token"] = []

    def read(self) -> TokenLogprob:
        encoded = self.token.encode() if self.bytes is None else bytes(self.bytes)
        top = [token.read() for token in self.top_logprobs]
        return TokenLogprob(token=self.token, logprob=self.logprob, token_bytes=encoded, top=top)


class _Logprobs(_Read):
    content: list[_Token] = []

    @model_validator(mode="before")
    @classmethod
    def _from_columns(cls, data: Any) -> Any:
        """A raw prompt's come as lists side by side."""
        match data:
            case {"tokens": list(tokens), "token_logprobs": list(logprobs)}:
                tops = data.get("top_logprobs")
                rows = zip_longest(tokens, logprobs, tops if isinstance(tops, list) else ())
                return {"content": [_token_fields(*row) for row in rows]}
        return data


def _token_fields(token: Any, logprob: Any, top: Any = None) -> dict[str, Any]:
    others = [_token_fields(*pair) for pair in top.items()] if isinstance(top, dict) else []
    return {"token": token, "logprob": logprob, "top_logprobs": others}


class _Choice(_Read):
    own = ("index",)

    message: _Message | None = None
    delta: _Message = Field(default_factory=_Message)
    # What follows a raw prompt.
    text: str = ""
    logprobs: _Logprobs = Field(default_factory=_Logprobs)
    finish_reason: str = ""


class Completion(ProviderReply):
    """A whole completion, or one chunk of a stream."""

    own = ("id", "object", "created", "model", "system_fingerprint", "obfuscation")

    choices: list[_Choice] = []
    usage: _Usage | None = None


_PLAIN_CHUNK = frozenset({"choices", *Completion.own})
_PLAIN_CHOICE = frozenset({"delta", *_Choice.own})
_PLAIN_DELTA = frozenset({"content", *_Message.own})


class ReplyReader:
    """Turns the completions of one reply into deltas."""

    def __init__(self, estimates_usage: bool = False) -> None:
        """With `estimates_usage`, each chunk counts as a token until the true usage has come."""
        self._estimates_usage, self.chunks_shown = estimates_usage, 0
        # Usage follows the finish reason, and the last delta must hold both.
        self._finish_reason: FinishReason | None = None
        self._usage: TokenUsage | None = None
        # Fields that came with nothing to show wait for a delta that has something.
        self._unshown = NO_EXTRA_FIELDS
        self._call_ids: list[str] = []
        self._call_indexes: dict[int | None, int] = {}

    def plain_text(self, document: bytes) -> str | None:
        """Of a chunk that holds nothing else, as nearly all do. It is far quicker than `read`."""
        try:
            chunk = from_json(document)
            (choice,) = chunk["choices"]
            said = choice["delta"]
            for part, usual in (
                (chunk, _PLAIN_CHUNK),
                (choice, _PLAIN_CHOICE),
                (said, _PLAIN_DELTA),
            ):
                for name in part.keys() - usual:
                    if part[name] is not None:
                        return None
        except (ValueError, TypeError, LookupError, AttributeError):
            return None
        text = "" if said.get("content") is None else said["content"]
        return text if isinstance(text, str) and self._unshown is NO_EXTRA_FIELDS else None

    def read_texts(self, texts: Sequence[str]) -> Delta:
        self.chunks_shown += len(texts)
        return Delta("".join(texts), usage=self._usage_so_far())

    def read(self, completion: Completion) -> Delta:
        choice = completion.choices[0] if completion.choices else _Choice()
        said, reason = choice.message or choice.delta, choice.finish_reason
        calls = [c.delta(self._index(c, is_whole=said is choice.message)) for c in said.tool_calls]
        if (reason or choice.message) and reason not in get_args(FinishReason):
            reason = "tool_calls" if self._call_ids else "stop"
        self._finish_reason = self._finish_reason or cast(FinishReason, reason) or None
        self._usage = completion.usage.tokens() if completion.usage else self._usage
        extra = ExtraFields(
            message={name: value for name, value in said.extra.items() if value not in ("", [])},
            choice=choice.extra,
            usage=completion.usage.extra if completion.usage else {},
            body=completion.extra,
        )
        delta = Delta(
            text=said.content or said.refusal or choice.text,
            tool_calls=tuple(calls),
            logprobs=tuple(token.read() for token in choice.logprobs.content),
            reasoning_content=said.reasoning_content,
            extra_fields=ExtraFields.joined([self._unshown, extra]),
        )
        # The details of usage go out at the end, with the totals.
        kept = ExtraFields(usage=delta.extra_fields.usage)
        unshown = delta.extra_fields if delta.is_progress else kept
        self._unshown = NO_EXTRA_FIELDS if unshown == NO_EXTRA_FIELDS else unshown
        self.chunks_shown += not delta.is_progress
        return replace(delta, usage=self._usage_so_far())

    def end(self) -> Delta:
        """The last delta, which has no finish reason if the reply broke off."""
        return Delta(
            finish_reason=self._finish_reason,
            usage=self._usage_so_far(),
            extra_fields=self._unshown,
        )

    def _usage_so_far(self) -> TokenUsage | None:
        if self._usage is None and self._estimates_usage:
            return TokenUsage(output_tokens=self.chunks_shown)
        return self._usage

    def _index(self, call: _ToolCall, is_whole: bool) -> int:
        """Some providers give all calls one index or none, and tell them apart by their ids."""
        index = self._call_indexes.get(call.index)
        is_another = call.function.name and call.id and call.id not in self._call_ids
        if is_whole or index is None or is_another:
            index = self._call_indexes[call.index] = len(self._call_ids)
            self._call_ids.append(call.id)
        return index


class _Embedding(_Read):
    index: int = 0
    embedding: Annotated[list[float], Field(min_length=1)]


class EmbeddingList(ProviderReply):
    data: list[_Embedding] = []
    usage: _Usage = Field(default_factory=_Usage)
