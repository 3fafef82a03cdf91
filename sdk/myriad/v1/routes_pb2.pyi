import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ApplyRouteRequest(_message.Message):
    __slots__ = ("spec", "validate_only")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    spec: RouteSpec
    validate_only: bool
    def __init__(self, spec: _Optional[_Union[RouteSpec, _Mapping]] = ..., validate_only: _Optional[bool] = ...) -> None: ...

class GetRouteRequest(_message.Message):
    __slots__ = ("name", "tenant")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class ListRoutesRequest(_message.Message):
    __slots__ = ("tenant",)
    TENANT_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    def __init__(self, tenant: _Optional[str] = ...) -> None: ...

class ListRoutesResponse(_message.Message):
    __slots__ = ("routes",)
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    routes: _containers.RepeatedCompositeFieldContainer[Route]
    def __init__(self, routes: _Optional[_Iterable[_Union[Route, _Mapping]]] = ...) -> None: ...

class DeleteRouteRequest(_message.Message):
    __slots__ = ("name", "tenant")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class RouteSpec(_message.Message):
    __slots__ = ("name", "tenant", "models", "trained", "escalate_below", "cache")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    TRAINED_FIELD_NUMBER: _ClassVar[int]
    ESCALATE_BELOW_FIELD_NUMBER: _ClassVar[int]
    CACHE_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    models: _containers.RepeatedCompositeFieldContainer[RouteModel]
    trained: TrainedRoute
    escalate_below: float
    cache: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., models: _Optional[_Iterable[_Union[RouteModel, _Mapping]]] = ..., trained: _Optional[_Union[TrainedRoute, _Mapping]] = ..., escalate_below: _Optional[float] = ..., cache: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class RouteModel(_message.Message):
    __slots__ = ("name", "trained_as", "input_price", "output_price", "call_price", "tools", "images", "context_tokens", "timeout")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TRAINED_AS_FIELD_NUMBER: _ClassVar[int]
    INPUT_PRICE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_PRICE_FIELD_NUMBER: _ClassVar[int]
    CALL_PRICE_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    trained_as: str
    input_price: float
    output_price: float
    call_price: float
    tools: bool
    images: bool
    context_tokens: int
    timeout: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., trained_as: _Optional[str] = ..., input_price: _Optional[float] = ..., output_price: _Optional[float] = ..., call_price: _Optional[float] = ..., tools: _Optional[bool] = ..., images: _Optional[bool] = ..., context_tokens: _Optional[int] = ..., timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class TrainedRoute(_message.Message):
    __slots__ = ("format", "version", "strategy", "quality", "models", "threshold", "predictor")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PREDICTOR_FIELD_NUMBER: _ClassVar[int]
    format: str
    version: int
    strategy: str
    quality: float
    models: _containers.RepeatedCompositeFieldContainer[TrainedModel]
    threshold: float
    predictor: PredictorArrays
    def __init__(self, format: _Optional[str] = ..., version: _Optional[int] = ..., strategy: _Optional[str] = ..., quality: _Optional[float] = ..., models: _Optional[_Iterable[_Union[TrainedModel, _Mapping]]] = ..., threshold: _Optional[float] = ..., predictor: _Optional[_Union[PredictorArrays, _Mapping]] = ...) -> None: ...

class TrainedModel(_message.Message):
    __slots__ = ("name", "cost", "score")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    name: str
    cost: float
    score: float
    def __init__(self, name: _Optional[str] = ..., cost: _Optional[float] = ..., score: _Optional[float] = ...) -> None: ...

class PredictorArrays(_message.Message):
    __slots__ = ("keys", "rarity", "weights", "biases", "least_familiar")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    RARITY_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    BIASES_FIELD_NUMBER: _ClassVar[int]
    LEAST_FAMILIAR_FIELD_NUMBER: _ClassVar[int]
    keys: str
    rarity: str
    weights: _containers.RepeatedScalarFieldContainer[str]
    biases: _containers.RepeatedScalarFieldContainer[float]
    least_familiar: float
    def __init__(self, keys: _Optional[str] = ..., rarity: _Optional[str] = ..., weights: _Optional[_Iterable[str]] = ..., biases: _Optional[_Iterable[float]] = ..., least_familiar: _Optional[float] = ...) -> None: ...

class Route(_message.Message):
    __slots__ = ("name", "tenant", "strategy", "models", "threshold", "quality", "cache_s", "cache_hits")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    CACHE_S_FIELD_NUMBER: _ClassVar[int]
    CACHE_HITS_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    strategy: str
    models: _containers.RepeatedCompositeFieldContainer[RouteModelStatus]
    threshold: float
    quality: float
    cache_s: float
    cache_hits: int
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., strategy: _Optional[str] = ..., models: _Optional[_Iterable[_Union[RouteModelStatus, _Mapping]]] = ..., threshold: _Optional[float] = ..., quality: _Optional[float] = ..., cache_s: _Optional[float] = ..., cache_hits: _Optional[int] = ...) -> None: ...

class RouteModelStatus(_message.Message):
    __slots__ = ("name", "served", "spare", "answered", "escalated", "failed", "cost", "failure")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SERVED_FIELD_NUMBER: _ClassVar[int]
    SPARE_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    ESCALATED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    name: str
    served: bool
    spare: bool
    answered: int
    escalated: int
    failed: int
    cost: float
    failure: str
    def __init__(self, name: _Optional[str] = ..., served: _Optional[bool] = ..., spare: _Optional[bool] = ..., answered: _Optional[int] = ..., escalated: _Optional[int] = ..., failed: _Optional[int] = ..., cost: _Optional[float] = ..., failure: _Optional[str] = ...) -> None: ...
