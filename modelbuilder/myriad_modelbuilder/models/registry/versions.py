"""What the registry knows of one version of a model or a data set."""

from dataclasses import dataclass, field
from pathlib import Path

from myriad.registry import Task as Task


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """Read-only folders that transformers and peft load. `adapter` is LoRA on top of `base`."""

    base: Path
    adapter: Path | None = None


@dataclass(frozen=True, slots=True)
class Remote:
    """A model at an OpenAI-compatible provider."""

    base_url: str
    model: str
    api_key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class ResolvedModel:
    # Pinned, such as `support@3`.
    reference: str
    task: Task
    # The pinned version that holds the whole weights: this one, unless it is an adapter.
    base_reference: str
    parameters: int
    context_tokens: int | None
    # Exactly one of these.
    files: ModelFiles | None
    remote: Remote | None


@dataclass(frozen=True, slots=True)
class ResolvedDataset:
    """`path` is checked JSONL. Whatever the user's file was, each line is a `DataRow`.

    The last message is the assistant's. A prompt or a text has become a user's message, and a
    completion or a label the reply to it.
    """

    reference: str
    path: Path
    rows: int
    # The distinct labels, where the rows were text and label.
    labels: tuple[str, ...] = ()
    # Whether each row has a rejected reply too.
    has_pairs: bool = False
