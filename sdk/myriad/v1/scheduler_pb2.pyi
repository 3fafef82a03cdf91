from myriad.v1 import job_spec_pb2 as _job_spec_pb2
from myriad.v1 import jobs_pb2 as _jobs_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ExplainJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("job_id", "state", "summary", "refusal", "blocking_jobs", "jobs_ahead", "time_s", "estimated_start_s", "assumptions", "no_estimate_reason", "more_blocking_jobs", "other_tenants_jobs", "other_tenants_chips", "sent_back", "stop_by_s", "clock_speed", "sizing")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    BLOCKING_JOBS_FIELD_NUMBER: _ClassVar[int]
    JOBS_AHEAD_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_START_S_FIELD_NUMBER: _ClassVar[int]
    ASSUMPTIONS_FIELD_NUMBER: _ClassVar[int]
    NO_ESTIMATE_REASON_FIELD_NUMBER: _ClassVar[int]
    MORE_BLOCKING_JOBS_FIELD_NUMBER: _ClassVar[int]
    OTHER_TENANTS_JOBS_FIELD_NUMBER: _ClassVar[int]
    OTHER_TENANTS_CHIPS_FIELD_NUMBER: _ClassVar[int]
    SENT_BACK_FIELD_NUMBER: _ClassVar[int]
    STOP_BY_S_FIELD_NUMBER: _ClassVar[int]
    CLOCK_SPEED_FIELD_NUMBER: _ClassVar[int]
    SIZING_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    state: _jobs_pb2.JobState
    summary: str
    refusal: _jobs_pb2.Refusal
    blocking_jobs: _containers.RepeatedScalarFieldContainer[str]
    jobs_ahead: int
    time_s: float
    estimated_start_s: float
    assumptions: _containers.RepeatedScalarFieldContainer[str]
    no_estimate_reason: str
    more_blocking_jobs: int
    other_tenants_jobs: int
    other_tenants_chips: int
    sent_back: str
    stop_by_s: float
    clock_speed: float
    sizing: _jobs_pb2.Sizing
    def __init__(self, job_id: _Optional[str] = ..., state: _Optional[_Union[_jobs_pb2.JobState, str]] = ..., summary: _Optional[str] = ..., refusal: _Optional[_Union[_jobs_pb2.Refusal, _Mapping]] = ..., blocking_jobs: _Optional[_Iterable[str]] = ..., jobs_ahead: _Optional[int] = ..., time_s: _Optional[float] = ..., estimated_start_s: _Optional[float] = ..., assumptions: _Optional[_Iterable[str]] = ..., no_estimate_reason: _Optional[str] = ..., more_blocking_jobs: _Optional[int] = ..., other_tenants_jobs: _Optional[int] = ..., other_tenants_chips: _Optional[int] = ..., sent_back: _Optional[str] = ..., stop_by_s: _Optional[float] = ..., clock_speed: _Optional[float] = ..., sizing: _Optional[_Union[_jobs_pb2.Sizing, _Mapping]] = ...) -> None: ...

class DefragmentRequest(_message.Message):
    __slots__ = ("job_id", "validate_only")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    validate_only: bool
    def __init__(self, job_id: _Optional[str] = ..., validate_only: _Optional[bool] = ...) -> None: ...

class Defragmentation(_message.Message):
    __slots__ = ("job_id", "summary", "moves", "lost_chip_s", "applied")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    MOVES_FIELD_NUMBER: _ClassVar[int]
    LOST_CHIP_S_FIELD_NUMBER: _ClassVar[int]
    APPLIED_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    summary: str
    moves: _containers.RepeatedCompositeFieldContainer[Move]
    lost_chip_s: float
    applied: bool
    def __init__(self, job_id: _Optional[str] = ..., summary: _Optional[str] = ..., moves: _Optional[_Iterable[_Union[Move, _Mapping]]] = ..., lost_chip_s: _Optional[float] = ..., applied: _Optional[bool] = ...) -> None: ...

class Move(_message.Message):
    __slots__ = ("job_id", "chips", "from_trays", "to_trays", "lost_chip_s")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    FROM_TRAYS_FIELD_NUMBER: _ClassVar[int]
    TO_TRAYS_FIELD_NUMBER: _ClassVar[int]
    LOST_CHIP_S_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    chips: int
    from_trays: _containers.RepeatedScalarFieldContainer[str]
    to_trays: _containers.RepeatedScalarFieldContainer[str]
    lost_chip_s: float
    def __init__(self, job_id: _Optional[str] = ..., chips: _Optional[int] = ..., from_trays: _Optional[_Iterable[str]] = ..., to_trays: _Optional[_Iterable[str]] = ..., lost_chip_s: _Optional[float] = ...) -> None: ...

class GetObservationsRequest(_message.Message):
    __slots__ = ("tenant",)
    TENANT_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    def __init__(self, tenant: _Optional[str] = ...) -> None: ...

class Observations(_message.Message):
    __slots__ = ("corrections", "runs", "tuning_corrections")
    CORRECTIONS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    TUNING_CORRECTIONS_FIELD_NUMBER: _ClassVar[int]
    corrections: _containers.RepeatedCompositeFieldContainer[PoolCorrections]
    runs: _containers.RepeatedCompositeFieldContainer[ObservedRun]
    tuning_corrections: _containers.RepeatedCompositeFieldContainer[PoolCorrections]
    def __init__(self, corrections: _Optional[_Iterable[_Union[PoolCorrections, _Mapping]]] = ..., runs: _Optional[_Iterable[_Union[ObservedRun, _Mapping]]] = ..., tuning_corrections: _Optional[_Iterable[_Union[PoolCorrections, _Mapping]]] = ...) -> None: ...

class PoolCorrections(_message.Message):
    __slots__ = ("pool", "arithmetic", "overhead", "communication", "range_factor", "runs", "is_shared")
    POOL_FIELD_NUMBER: _ClassVar[int]
    ARITHMETIC_FIELD_NUMBER: _ClassVar[int]
    OVERHEAD_FIELD_NUMBER: _ClassVar[int]
    COMMUNICATION_FIELD_NUMBER: _ClassVar[int]
    RANGE_FACTOR_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    IS_SHARED_FIELD_NUMBER: _ClassVar[int]
    pool: str
    arithmetic: float
    overhead: float
    communication: float
    range_factor: float
    runs: int
    is_shared: bool
    def __init__(self, pool: _Optional[str] = ..., arithmetic: _Optional[float] = ..., overhead: _Optional[float] = ..., communication: _Optional[float] = ..., range_factor: _Optional[float] = ..., runs: _Optional[int] = ..., is_shared: _Optional[bool] = ...) -> None: ...

class ObservedRun(_message.Message):
    __slots__ = ("job_id", "pool", "model", "global_batch", "seq_len", "layout", "trays", "predicted_s", "measured_s", "kind")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_BATCH_FIELD_NUMBER: _ClassVar[int]
    SEQ_LEN_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    TRAYS_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_S_FIELD_NUMBER: _ClassVar[int]
    MEASURED_S_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    pool: str
    model: str
    global_batch: int
    seq_len: int
    layout: _job_spec_pb2.Layout
    trays: _containers.RepeatedScalarFieldContainer[str]
    predicted_s: float
    measured_s: float
    kind: str
    def __init__(self, job_id: _Optional[str] = ..., pool: _Optional[str] = ..., model: _Optional[str] = ..., global_batch: _Optional[int] = ..., seq_len: _Optional[int] = ..., layout: _Optional[_Union[_job_spec_pb2.Layout, _Mapping]] = ..., trays: _Optional[_Iterable[str]] = ..., predicted_s: _Optional[float] = ..., measured_s: _Optional[float] = ..., kind: _Optional[str] = ...) -> None: ...
