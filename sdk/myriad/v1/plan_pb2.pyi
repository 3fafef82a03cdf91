from myriad.v1 import job_spec_pb2 as _job_spec_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Plan(_message.Message):
    __slots__ = ("pools", "shares", "layout", "step_s", "step_s_low", "step_s_high", "compute_s", "communication_s", "bubble_s", "tokens_per_s", "mfu", "memory_bytes", "memory_capacity_bytes", "domains", "pods", "basis", "chips", "days", "energy_kwh", "cost", "cost_per_million_tokens", "days_low", "days_high", "cost_low", "cost_high", "effective_time", "purchase_price", "efficiency", "ttft_ms", "tpot_ms", "concurrency", "stages", "kv_transfer_ms", "warnings")
    class Basis(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        BASIS_UNSPECIFIED: _ClassVar[Plan.Basis]
        BASIS_CALIBRATED: _ClassVar[Plan.Basis]
        BASIS_OBSERVED: _ClassVar[Plan.Basis]
        BASIS_DATASHEET: _ClassVar[Plan.Basis]
        BASIS_EXTRAPOLATED: _ClassVar[Plan.Basis]
    BASIS_UNSPECIFIED: Plan.Basis
    BASIS_CALIBRATED: Plan.Basis
    BASIS_OBSERVED: Plan.Basis
    BASIS_DATASHEET: Plan.Basis
    BASIS_EXTRAPOLATED: Plan.Basis
    POOLS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    STEP_S_FIELD_NUMBER: _ClassVar[int]
    STEP_S_LOW_FIELD_NUMBER: _ClassVar[int]
    STEP_S_HIGH_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_S_FIELD_NUMBER: _ClassVar[int]
    COMMUNICATION_S_FIELD_NUMBER: _ClassVar[int]
    BUBBLE_S_FIELD_NUMBER: _ClassVar[int]
    TOKENS_PER_S_FIELD_NUMBER: _ClassVar[int]
    MFU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_CAPACITY_BYTES_FIELD_NUMBER: _ClassVar[int]
    DOMAINS_FIELD_NUMBER: _ClassVar[int]
    PODS_FIELD_NUMBER: _ClassVar[int]
    BASIS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    DAYS_FIELD_NUMBER: _ClassVar[int]
    ENERGY_KWH_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    COST_PER_MILLION_TOKENS_FIELD_NUMBER: _ClassVar[int]
    DAYS_LOW_FIELD_NUMBER: _ClassVar[int]
    DAYS_HIGH_FIELD_NUMBER: _ClassVar[int]
    COST_LOW_FIELD_NUMBER: _ClassVar[int]
    COST_HIGH_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_TIME_FIELD_NUMBER: _ClassVar[int]
    PURCHASE_PRICE_FIELD_NUMBER: _ClassVar[int]
    EFFICIENCY_FIELD_NUMBER: _ClassVar[int]
    TTFT_MS_FIELD_NUMBER: _ClassVar[int]
    TPOT_MS_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    KV_TRANSFER_MS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    pools: _containers.RepeatedScalarFieldContainer[str]
    shares: _containers.RepeatedCompositeFieldContainer[PoolShare]
    layout: _job_spec_pb2.Layout
    step_s: float
    step_s_low: float
    step_s_high: float
    compute_s: float
    communication_s: float
    bubble_s: float
    tokens_per_s: float
    mfu: float
    memory_bytes: int
    memory_capacity_bytes: int
    domains: int
    pods: int
    basis: Plan.Basis
    chips: int
    days: float
    energy_kwh: float
    cost: float
    cost_per_million_tokens: float
    days_low: float
    days_high: float
    cost_low: float
    cost_high: float
    effective_time: float
    purchase_price: float
    efficiency: float
    ttft_ms: float
    tpot_ms: float
    concurrency: int
    stages: _containers.RepeatedCompositeFieldContainer[StagePlan]
    kv_transfer_ms: float
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, pools: _Optional[_Iterable[str]] = ..., shares: _Optional[_Iterable[_Union[PoolShare, _Mapping]]] = ..., layout: _Optional[_Union[_job_spec_pb2.Layout, _Mapping]] = ..., step_s: _Optional[float] = ..., step_s_low: _Optional[float] = ..., step_s_high: _Optional[float] = ..., compute_s: _Optional[float] = ..., communication_s: _Optional[float] = ..., bubble_s: _Optional[float] = ..., tokens_per_s: _Optional[float] = ..., mfu: _Optional[float] = ..., memory_bytes: _Optional[int] = ..., memory_capacity_bytes: _Optional[int] = ..., domains: _Optional[int] = ..., pods: _Optional[int] = ..., basis: _Optional[_Union[Plan.Basis, str]] = ..., chips: _Optional[int] = ..., days: _Optional[float] = ..., energy_kwh: _Optional[float] = ..., cost: _Optional[float] = ..., cost_per_million_tokens: _Optional[float] = ..., days_low: _Optional[float] = ..., days_high: _Optional[float] = ..., cost_low: _Optional[float] = ..., cost_high: _Optional[float] = ..., effective_time: _Optional[float] = ..., purchase_price: _Optional[float] = ..., efficiency: _Optional[float] = ..., ttft_ms: _Optional[float] = ..., tpot_ms: _Optional[float] = ..., concurrency: _Optional[int] = ..., stages: _Optional[_Iterable[_Union[StagePlan, _Mapping]]] = ..., kv_transfer_ms: _Optional[float] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class StagePlan(_message.Message):
    __slots__ = ("role", "pool", "system", "replicas", "chips", "layout", "attention_dp", "concurrency", "precision", "kv_precision")
    class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ROLE_UNSPECIFIED: _ClassVar[StagePlan.Role]
        ROLE_BOTH: _ClassVar[StagePlan.Role]
        ROLE_PREFILL: _ClassVar[StagePlan.Role]
        ROLE_DECODE: _ClassVar[StagePlan.Role]
    ROLE_UNSPECIFIED: StagePlan.Role
    ROLE_BOTH: StagePlan.Role
    ROLE_PREFILL: StagePlan.Role
    ROLE_DECODE: StagePlan.Role
    ROLE_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_DP_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    KV_PRECISION_FIELD_NUMBER: _ClassVar[int]
    role: StagePlan.Role
    pool: str
    system: str
    replicas: int
    chips: int
    layout: _job_spec_pb2.Layout
    attention_dp: int
    concurrency: int
    precision: str
    kv_precision: str
    def __init__(self, role: _Optional[_Union[StagePlan.Role, str]] = ..., pool: _Optional[str] = ..., system: _Optional[str] = ..., replicas: _Optional[int] = ..., chips: _Optional[int] = ..., layout: _Optional[_Union[_job_spec_pb2.Layout, _Mapping]] = ..., attention_dp: _Optional[int] = ..., concurrency: _Optional[int] = ..., precision: _Optional[str] = ..., kv_precision: _Optional[str] = ...) -> None: ...

class PoolShare(_message.Message):
    __slots__ = ("pool", "system", "chips", "layout", "layers", "batch", "stage_layers", "alone_batch", "alone_tokens_per_s", "price_per_chip_hour", "price_source")
    POOL_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    STAGE_LAYERS_FIELD_NUMBER: _ClassVar[int]
    ALONE_BATCH_FIELD_NUMBER: _ClassVar[int]
    ALONE_TOKENS_PER_S_FIELD_NUMBER: _ClassVar[int]
    PRICE_PER_CHIP_HOUR_FIELD_NUMBER: _ClassVar[int]
    PRICE_SOURCE_FIELD_NUMBER: _ClassVar[int]
    pool: str
    system: str
    chips: int
    layout: _job_spec_pb2.Layout
    layers: int
    batch: int
    stage_layers: _containers.RepeatedScalarFieldContainer[int]
    alone_batch: int
    alone_tokens_per_s: float
    price_per_chip_hour: float
    price_source: str
    def __init__(self, pool: _Optional[str] = ..., system: _Optional[str] = ..., chips: _Optional[int] = ..., layout: _Optional[_Union[_job_spec_pb2.Layout, _Mapping]] = ..., layers: _Optional[int] = ..., batch: _Optional[int] = ..., stage_layers: _Optional[_Iterable[int]] = ..., alone_batch: _Optional[int] = ..., alone_tokens_per_s: _Optional[float] = ..., price_per_chip_hour: _Optional[float] = ..., price_source: _Optional[str] = ...) -> None: ...
