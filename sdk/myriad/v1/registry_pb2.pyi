from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StoredFile(_message.Message):
    __slots__ = ("path", "digest", "size_bytes")
    PATH_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    path: str
    digest: str
    size_bytes: int
    def __init__(self, path: _Optional[str] = ..., digest: _Optional[str] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class CheckUploadsRequest(_message.Message):
    __slots__ = ("tenant", "digests")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    digests: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, tenant: _Optional[str] = ..., digests: _Optional[_Iterable[str]] = ...) -> None: ...

class CheckUploadsResponse(_message.Message):
    __slots__ = ("uploads",)
    UPLOADS_FIELD_NUMBER: _ClassVar[int]
    uploads: _containers.RepeatedCompositeFieldContainer[Upload]
    def __init__(self, uploads: _Optional[_Iterable[_Union[Upload, _Mapping]]] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("received_bytes", "complete")
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    received_bytes: int
    complete: bool
    def __init__(self, received_bytes: _Optional[int] = ..., complete: _Optional[bool] = ...) -> None: ...

class UploadChunkRequest(_message.Message):
    __slots__ = ("tenant", "digest", "size_bytes", "offset", "data")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    digest: str
    size_bytes: int
    offset: int
    data: bytes
    def __init__(self, tenant: _Optional[str] = ..., digest: _Optional[str] = ..., size_bytes: _Optional[int] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class DownloadChunkRequest(_message.Message):
    __slots__ = ("tenant", "digest", "offset")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    digest: str
    offset: int
    def __init__(self, tenant: _Optional[str] = ..., digest: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class DownloadChunkResponse(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class CreateModelRequest(_message.Message):
    __slots__ = ("tenant", "name", "files", "reuse_earlier", "validate_only", "task", "base", "hub_id", "hub_commit")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    REUSE_EARLIER_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    HUB_ID_FIELD_NUMBER: _ClassVar[int]
    HUB_COMMIT_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    name: str
    files: _containers.RepeatedCompositeFieldContainer[StoredFile]
    reuse_earlier: bool
    validate_only: bool
    task: str
    base: str
    hub_id: str
    hub_commit: str
    def __init__(self, tenant: _Optional[str] = ..., name: _Optional[str] = ..., files: _Optional[_Iterable[_Union[StoredFile, _Mapping]]] = ..., reuse_earlier: _Optional[bool] = ..., validate_only: _Optional[bool] = ..., task: _Optional[str] = ..., base: _Optional[str] = ..., hub_id: _Optional[str] = ..., hub_commit: _Optional[str] = ...) -> None: ...

class CreateRemoteModelRequest(_message.Message):
    __slots__ = ("tenant", "name", "base_url", "model", "api_key", "task")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    BASE_URL_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    API_KEY_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    name: str
    base_url: str
    model: str
    api_key: str
    task: str
    def __init__(self, tenant: _Optional[str] = ..., name: _Optional[str] = ..., base_url: _Optional[str] = ..., model: _Optional[str] = ..., api_key: _Optional[str] = ..., task: _Optional[str] = ...) -> None: ...

class MergeModelRequest(_message.Message):
    __slots__ = ("tenant", "reference", "name")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    reference: str
    name: str
    def __init__(self, tenant: _Optional[str] = ..., reference: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class ExportGgufRequest(_message.Message):
    __slots__ = ("tenant", "reference", "quantize")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    reference: str
    quantize: str
    def __init__(self, tenant: _Optional[str] = ..., reference: _Optional[str] = ..., quantize: _Optional[str] = ...) -> None: ...

class CreateDatasetRequest(_message.Message):
    __slots__ = ("tenant", "name", "files", "reuse_earlier", "validate_only")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    REUSE_EARLIER_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    name: str
    files: _containers.RepeatedCompositeFieldContainer[StoredFile]
    reuse_earlier: bool
    validate_only: bool
    def __init__(self, tenant: _Optional[str] = ..., name: _Optional[str] = ..., files: _Optional[_Iterable[_Union[StoredFile, _Mapping]]] = ..., reuse_earlier: _Optional[bool] = ..., validate_only: _Optional[bool] = ...) -> None: ...

class VersionRequest(_message.Message):
    __slots__ = ("tenant", "reference")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    reference: str
    def __init__(self, tenant: _Optional[str] = ..., reference: _Optional[str] = ...) -> None: ...

class ListVersionsRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "tenant", "name")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    tenant: str
    name: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., tenant: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("versions", "next_page_token")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedCompositeFieldContainer[ModelVersion]
    next_page_token: str
    def __init__(self, versions: _Optional[_Iterable[_Union[ModelVersion, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListDatasetsResponse(_message.Message):
    __slots__ = ("versions", "next_page_token")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedCompositeFieldContainer[DatasetVersion]
    next_page_token: str
    def __init__(self, versions: _Optional[_Iterable[_Union[DatasetVersion, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class SetAliasRequest(_message.Message):
    __slots__ = ("tenant", "reference", "alias", "remove")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    reference: str
    alias: str
    remove: bool
    def __init__(self, tenant: _Optional[str] = ..., reference: _Optional[str] = ..., alias: _Optional[str] = ..., remove: _Optional[bool] = ...) -> None: ...

class DeleteVersionsRequest(_message.Message):
    __slots__ = ("tenant", "reference", "all_versions")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    ALL_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    reference: str
    all_versions: bool
    def __init__(self, tenant: _Optional[str] = ..., reference: _Optional[str] = ..., all_versions: _Optional[bool] = ...) -> None: ...

class DeleteVersionsResponse(_message.Message):
    __slots__ = ("references",)
    REFERENCES_FIELD_NUMBER: _ClassVar[int]
    references: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, references: _Optional[_Iterable[str]] = ...) -> None: ...

class ModelVersion(_message.Message):
    __slots__ = ("reference", "tenant", "name", "version", "aliases", "files", "size_bytes", "created_by", "created_unix_s", "form", "task", "parameters", "architecture", "context_tokens", "base", "hub_id", "hub_commit", "tuning", "remote", "merged", "evaluations")
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CREATED_BY_FIELD_NUMBER: _ClassVar[int]
    CREATED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    FORM_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    HUB_ID_FIELD_NUMBER: _ClassVar[int]
    HUB_COMMIT_FIELD_NUMBER: _ClassVar[int]
    TUNING_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    MERGED_FIELD_NUMBER: _ClassVar[int]
    EVALUATIONS_FIELD_NUMBER: _ClassVar[int]
    reference: str
    tenant: str
    name: str
    version: int
    aliases: _containers.RepeatedScalarFieldContainer[str]
    files: _containers.RepeatedCompositeFieldContainer[StoredFile]
    size_bytes: int
    created_by: str
    created_unix_s: float
    form: str
    task: str
    parameters: int
    architecture: str
    context_tokens: int
    base: str
    hub_id: str
    hub_commit: str
    tuning: TuningRecord
    remote: RemoteModel
    merged: MergeRecord
    evaluations: _containers.RepeatedCompositeFieldContainer[Evaluation]
    def __init__(self, reference: _Optional[str] = ..., tenant: _Optional[str] = ..., name: _Optional[str] = ..., version: _Optional[int] = ..., aliases: _Optional[_Iterable[str]] = ..., files: _Optional[_Iterable[_Union[StoredFile, _Mapping]]] = ..., size_bytes: _Optional[int] = ..., created_by: _Optional[str] = ..., created_unix_s: _Optional[float] = ..., form: _Optional[str] = ..., task: _Optional[str] = ..., parameters: _Optional[int] = ..., architecture: _Optional[str] = ..., context_tokens: _Optional[int] = ..., base: _Optional[str] = ..., hub_id: _Optional[str] = ..., hub_commit: _Optional[str] = ..., tuning: _Optional[_Union[TuningRecord, _Mapping]] = ..., remote: _Optional[_Union[RemoteModel, _Mapping]] = ..., merged: _Optional[_Union[MergeRecord, _Mapping]] = ..., evaluations: _Optional[_Iterable[_Union[Evaluation, _Mapping]]] = ...) -> None: ...

class Evaluation(_message.Message):
    __slots__ = ("model", "data", "metric", "judge", "rows", "max_tokens", "accuracy", "accuracy_low", "accuracy_high", "loss", "loss_low", "loss_high", "difference", "difference_low", "difference_high", "too_long_rows", "cut_short_rows", "was_tuned_on_data", "labelled_by", "created_by", "created_unix_s", "engine")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    JUDGE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_LOW_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_HIGH_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    LOSS_LOW_FIELD_NUMBER: _ClassVar[int]
    LOSS_HIGH_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_LOW_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_HIGH_FIELD_NUMBER: _ClassVar[int]
    TOO_LONG_ROWS_FIELD_NUMBER: _ClassVar[int]
    CUT_SHORT_ROWS_FIELD_NUMBER: _ClassVar[int]
    WAS_TUNED_ON_DATA_FIELD_NUMBER: _ClassVar[int]
    LABELLED_BY_FIELD_NUMBER: _ClassVar[int]
    CREATED_BY_FIELD_NUMBER: _ClassVar[int]
    CREATED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    model: str
    data: str
    metric: str
    judge: str
    rows: int
    max_tokens: int
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    loss: float
    loss_low: float
    loss_high: float
    difference: float
    difference_low: float
    difference_high: float
    too_long_rows: int
    cut_short_rows: int
    was_tuned_on_data: bool
    labelled_by: _containers.RepeatedScalarFieldContainer[str]
    created_by: str
    created_unix_s: float
    engine: str
    def __init__(self, model: _Optional[str] = ..., data: _Optional[str] = ..., metric: _Optional[str] = ..., judge: _Optional[str] = ..., rows: _Optional[int] = ..., max_tokens: _Optional[int] = ..., accuracy: _Optional[float] = ..., accuracy_low: _Optional[float] = ..., accuracy_high: _Optional[float] = ..., loss: _Optional[float] = ..., loss_low: _Optional[float] = ..., loss_high: _Optional[float] = ..., difference: _Optional[float] = ..., difference_low: _Optional[float] = ..., difference_high: _Optional[float] = ..., too_long_rows: _Optional[int] = ..., cut_short_rows: _Optional[int] = ..., was_tuned_on_data: _Optional[bool] = ..., labelled_by: _Optional[_Iterable[str]] = ..., created_by: _Optional[str] = ..., created_unix_s: _Optional[float] = ..., engine: _Optional[str] = ...) -> None: ...

class MergeRecord(_message.Message):
    __slots__ = ("adapter", "base")
    ADAPTER_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    adapter: str
    base: str
    def __init__(self, adapter: _Optional[str] = ..., base: _Optional[str] = ...) -> None: ...

class TuningRecord(_message.Message):
    __slots__ = ("job_id", "model", "dataset", "metrics")
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    model: str
    dataset: str
    metrics: _containers.ScalarMap[str, float]
    def __init__(self, job_id: _Optional[str] = ..., model: _Optional[str] = ..., dataset: _Optional[str] = ..., metrics: _Optional[_Mapping[str, float]] = ...) -> None: ...

class RemoteModel(_message.Message):
    __slots__ = ("base_url", "model")
    BASE_URL_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    base_url: str
    model: str
    def __init__(self, base_url: _Optional[str] = ..., model: _Optional[str] = ...) -> None: ...

class DatasetVersion(_message.Message):
    __slots__ = ("reference", "tenant", "name", "version", "aliases", "files", "size_bytes", "created_by", "created_unix_s", "form", "rows", "labels", "unused_columns", "labelled_by")
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CREATED_BY_FIELD_NUMBER: _ClassVar[int]
    CREATED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    FORM_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    UNUSED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    LABELLED_BY_FIELD_NUMBER: _ClassVar[int]
    reference: str
    tenant: str
    name: str
    version: int
    aliases: _containers.RepeatedScalarFieldContainer[str]
    files: _containers.RepeatedCompositeFieldContainer[StoredFile]
    size_bytes: int
    created_by: str
    created_unix_s: float
    form: str
    rows: int
    labels: _containers.RepeatedScalarFieldContainer[str]
    unused_columns: _containers.RepeatedScalarFieldContainer[str]
    labelled_by: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, reference: _Optional[str] = ..., tenant: _Optional[str] = ..., name: _Optional[str] = ..., version: _Optional[int] = ..., aliases: _Optional[_Iterable[str]] = ..., files: _Optional[_Iterable[_Union[StoredFile, _Mapping]]] = ..., size_bytes: _Optional[int] = ..., created_by: _Optional[str] = ..., created_unix_s: _Optional[float] = ..., form: _Optional[str] = ..., rows: _Optional[int] = ..., labels: _Optional[_Iterable[str]] = ..., unused_columns: _Optional[_Iterable[str]] = ..., labelled_by: _Optional[_Iterable[str]] = ...) -> None: ...
