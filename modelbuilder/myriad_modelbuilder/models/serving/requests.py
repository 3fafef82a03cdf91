"""What the gateway asks of a model, once the specs have checked it, and what it gets back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from myriad.replies import ExtraFields, TokenLogprob, TokenUsage, ToolCall
from myriad.specs.chat import SamplingExtras, ToolSpec
from myriad.validation import validate

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]
# Fields of `extra_body` that change nothing a reply must hold, so a model may pass them over.
HINTS = frozenset(
    {
        "prediction",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "reasoning_effort",
        "service_tier",
        "verbosity",
    }
)
NO_EXTRA_FIELDS = ExtraFields()


@dataclass(frozen=True, slots=True)
class Image:
    """An encoded picture, such as a PNG or a JPEG."""

    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    parts: tuple[str | Image, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    reasoning_content: str | None = None
    # A provider's own fields, of the message and of its parts by their index.
    extra_fields: Mapping[str, Any] = field(default_factory=dict)
    part_fields: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ChatRequest:
    messages: tuple[Message, ...]
    # To force one tool, offer it alone and require a call.
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    parallel_tool_calls: bool = True
    json_schema: Mapping[str, Any] | None = None
    strict: bool | None = None
    # Without it, until the model stops or its context is full.
    max_tokens: int | None = None
    # Zero is greedy, and None leaves it to the model.
    temperature: float | None = None
    top_p: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None
    stop: tuple[str, ...] = ()
    # None for no log-probabilities, and 0 for those of the chosen tokens alone.
    top_logprobs: int | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    # Which of a request's `n` replies this is, so that a cache keeps them apart.
    choice: int = 0
    # The name of the token, for a backend that records who asked.
    caller: str = ""
    # Whether the model continues the one message's text as it stands, with no chat template.
    is_raw: bool = False
    # Whether to write nothing, and give the log-probabilities of the last message instead.
    scores_reply: bool = False

    @property
    def raw_prompt(self) -> str:
        return "".join(map(str, self.messages[0].parts))

    @property
    def sampling_extras(self) -> SamplingExtras:
        given = SamplingExtras.model_fields.keys() & self.extra_body.keys()
        return validate(SamplingExtras, {name: self.extra_body[name] for name in given})

    @property
    def provider_fields(self) -> list[str]:
        """The fields that it would be wrong to ignore, and that only a provider can follow."""
        known = HINTS.union(SamplingExtras.model_fields)
        return [name for name in self.extra_body if name not in known]


@dataclass(frozen=True)
class Delta:
    """A chunk of a reply. `usage` is the total so far, and the last has a `finish_reason`."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    logprobs: tuple[TokenLogprob, ...] = ()
    finish_reason: FinishReason | None = None
    usage: TokenUsage | None = None
    reasoning_content: str = ""
    extra_fields: ExtraFields = field(default_factory=lambda: NO_EXTRA_FIELDS)

    @property
    def is_progress(self) -> bool:
        """Whether it only reports usage, and so shows a client nothing."""
        said = self.text or self.reasoning_content or self.tool_calls or self.extra_fields.message
        return not (said or self.logprobs or self.finish_reason)


@dataclass(frozen=True, slots=True)
class Embeddings:
    vectors: list[list[float]]
    usage: TokenUsage


def total_usage(usages: Collection[TokenUsage]) -> TokenUsage:
    """Its cost is that of those which have one."""
    costs = [usage.cost for usage in usages if usage.cost is not None]
    return TokenUsage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cpu_s=sum(usage.cpu_s for usage in usages),
        cost=sum(costs) if costs else None,
    )
