"""What the registry reports: versions of models and data sets. Their times are real."""

import re
from collections.abc import Callable
from typing import Literal

from myriad.resources import Resource

Task = Literal["chat", "embedding", "vision"]
DatasetForm = Literal["messages", "completion", "label", "preference"]

CHUNK_BYTES = 2 * 2**20
LARGEST_FILE_BYTES = 100 * 10**9
MOST_FILES = 1000
# The types of a GGUF file. All but the first three need llama.cpp on the server.
QUANTIZATIONS = (
    *("f32", "f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q5_k_s", "q5_0"),
    *("q4_k_m", "q4_k_s", "q4_0", "q3_k_l", "q3_k_m", "q3_k_s", "q2_k"),
)
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


class StoredFile(Resource):
    path: str
    digest: str
    size_bytes: int


class Version(Resource):
    # Pinned, such as `support@3`.
    reference: str
    tenant: str
    name: str
    version: int
    aliases: tuple[str, ...] = ()
    # Left out of lists.
    files: tuple[StoredFile, ...] = ()
    size_bytes: int
    # A token's name, or a job's id.
    created_by: str
    created_unix_s: float
    form: str


class TuningRecord(Resource):
    job_id: str
    # The versions that the job started from. They may since have been deleted.
    model: str
    dataset: str
    metrics: dict[str, float]


class MergeRecord(Resource):
    """The versions that were merged. They may since have been deleted."""

    adapter: str
    base: str


class RemoteModel(Resource):
    base_url: str
    model: str


class Evaluation(Resource):
    """Each `_low` and `_high` bound a 95% interval."""

    model: str
    # Such as `builtin` or `llamacpp q8_0`. None for a model that has no weights here.
    engine: str | None = None
    data: str
    metric: str
    judge: str | None = None
    rows: int
    max_tokens: int
    # For every metric but `loss`.
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    # In nats for each token of the expected replies.
    loss: float | None = None
    loss_low: float | None = None
    loss_high: float | None = None
    # Its figure less that of the first model in the same run. It is not stored.
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    too_long_rows: int = 0
    cut_short_rows: int = 0
    was_tuned_on_data: bool = False
    labelled_by: tuple[str, ...] = ()
    created_by: str
    created_unix_s: float

    @property
    def figure(self) -> str:
        return f"a loss of {self.loss:.3f}" if self.metric == "loss" else f"{self.accuracy:.1%}"

    @property
    def method(self) -> tuple[object, ...]:
        """A later evaluation with the same replaces this one."""
        return self.data, self.metric, self.judge, self.rows, self.max_tokens, self.engine


class EvaluationRun(Resource):
    id: str
    # What it is doing, and how far that has come.
    step: str
    rows_done: int
    rows: int
    is_done: bool
    evaluations: tuple[Evaluation, ...] = ()


class ModelVersion(Version):
    form: Literal["weights", "lora", "remote"]
    task: Task
    # In this version's own files.
    parameters: int = 0
    architecture: str | None = None
    context_tokens: int | None = None
    # The version whose weights lie under this adapter.
    base: str | None = None
    hub_id: str | None = None
    hub_commit: str | None = None
    tuning: TuningRecord | None = None
    remote: RemoteModel | None = None
    merged: MergeRecord | None = None
    # The latest, oldest first. Left out of lists.
    evaluations: tuple[Evaluation, ...] = ()


class DatasetVersion(Version):
    """`files` are the one that was uploaded, then its rows as chat messages."""

    form: DatasetForm
    rows: int
    labels: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    # The models that wrote its replies, if its rows are marked as model-labelled.
    labelled_by: tuple[str, ...] = ()


class Transfer(Resource):
    """How far one step has come. `name` is the model, data set or file that it is for.

    `total_bytes` is 0 for a step of unknown length.
    """

    action: Literal["downloading", "packing", "hashing", "uploading", "stopping", "deleting"]
    name: str
    done_bytes: int
    total_bytes: int


Progress = Callable[[Transfer], None]
