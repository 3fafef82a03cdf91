from myriad.v1 import registry_pb2 as _registry_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StartEvaluationRequest(_message.Message):
    __slots__ = ("tenant", "models", "data", "metric", "judge", "rows", "max_tokens", "pool", "gpus", "chips", "engine", "like")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    JUDGE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    LIKE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    models: _containers.RepeatedScalarFieldContainer[str]
    data: str
    metric: str
    judge: str
    rows: int
    max_tokens: int
    pool: str
    gpus: float
    chips: int
    engine: str
    like: str
    def __init__(self, tenant: _Optional[str] = ..., models: _Optional[_Iterable[str]] = ..., data: _Optional[str] = ..., metric: _Optional[str] = ..., judge: _Optional[str] = ..., rows: _Optional[int] = ..., max_tokens: _Optional[int] = ..., pool: _Optional[str] = ..., gpus: _Optional[float] = ..., chips: _Optional[int] = ..., engine: _Optional[str] = ..., like: _Optional[str] = ...) -> None: ...

class EvaluationRunRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class EvaluationRun(_message.Message):
    __slots__ = ("id", "step", "rows_done", "rows", "is_done", "evaluations")
    ID_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    ROWS_DONE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    IS_DONE_FIELD_NUMBER: _ClassVar[int]
    EVALUATIONS_FIELD_NUMBER: _ClassVar[int]
    id: str
    step: str
    rows_done: int
    rows: int
    is_done: bool
    evaluations: _containers.RepeatedCompositeFieldContainer[_registry_pb2.Evaluation]
    def __init__(self, id: _Optional[str] = ..., step: _Optional[str] = ..., rows_done: _Optional[int] = ..., rows: _Optional[int] = ..., is_done: _Optional[bool] = ..., evaluations: _Optional[_Iterable[_Union[_registry_pb2.Evaluation, _Mapping]]] = ...) -> None: ...
