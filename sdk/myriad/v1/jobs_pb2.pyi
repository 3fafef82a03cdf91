import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from myriad.v1 import job_spec_pb2 as _job_spec_pb2
from myriad.v1 import plan_pb2 as _plan_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JobState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    JOB_STATE_UNSPECIFIED: _ClassVar[JobState]
    JOB_STATE_PENDING: _ClassVar[JobState]
    JOB_STATE_RUNNING: _ClassVar[JobState]
    JOB_STATE_RECOVERING: _ClassVar[JobState]
    JOB_STATE_SUCCEEDED: _ClassVar[JobState]
    JOB_STATE_FAILED: _ClassVar[JobState]
    JOB_STATE_CANCELLED: _ClassVar[JobState]
    JOB_STATE_REJECTED: _ClassVar[JobState]
JOB_STATE_UNSPECIFIED: JobState
JOB_STATE_PENDING: JobState
JOB_STATE_RUNNING: JobState
JOB_STATE_RECOVERING: JobState
JOB_STATE_SUCCEEDED: JobState
JOB_STATE_FAILED: JobState
JOB_STATE_CANCELLED: JobState
JOB_STATE_REJECTED: JobState

class SubmitJobRequest(_message.Message):
    __slots__ = ("spec", "request_id", "validate_only")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    spec: _job_spec_pb2.JobSpec
    request_id: str
    validate_only: bool
    def __init__(self, spec: _Optional[_Union[_job_spec_pb2.JobSpec, _Mapping]] = ..., request_id: _Optional[str] = ..., validate_only: _Optional[bool] = ...) -> None: ...

class Sweep(_message.Message):
    __slots__ = ("id", "jobs")
    ID_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    id: str
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    def __init__(self, id: _Optional[str] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ...) -> None: ...

class GetJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "state", "tenant", "ids", "with_archived", "user")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    WITH_ARCHIVED_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    state: JobState
    tenant: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    with_archived: bool
    user: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., state: _Optional[_Union[JobState, str]] = ..., tenant: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., with_archived: _Optional[bool] = ..., user: _Optional[str] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs", "next_page_token")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    next_page_token: str
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class UpdateJobRequest(_message.Message):
    __slots__ = ("id", "changes")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    id: str
    changes: JobChanges
    def __init__(self, id: _Optional[str] = ..., changes: _Optional[_Union[JobChanges, _Mapping]] = ...) -> None: ...

class JobChanges(_message.Message):
    __slots__ = ("priority", "preemptible", "time_limit", "pool", "chips", "max_chips", "segment", "replicas", "serves", "autoscale")
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIBLE_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    MAX_CHIPS_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    SERVES_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALE_FIELD_NUMBER: _ClassVar[int]
    priority: int
    preemptible: bool
    time_limit: _duration_pb2.Duration
    pool: str
    chips: int
    max_chips: int
    segment: int
    replicas: int
    serves: ServedModels
    autoscale: _job_spec_pb2.Autoscale
    def __init__(self, priority: _Optional[int] = ..., preemptible: _Optional[bool] = ..., time_limit: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., pool: _Optional[str] = ..., chips: _Optional[int] = ..., max_chips: _Optional[int] = ..., segment: _Optional[int] = ..., replicas: _Optional[int] = ..., serves: _Optional[_Union[ServedModels, _Mapping]] = ..., autoscale: _Optional[_Union[_job_spec_pb2.Autoscale, _Mapping]] = ...) -> None: ...

class ServedModels(_message.Message):
    __slots__ = ("model", "adapters")
    class AdaptersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ADAPTERS_FIELD_NUMBER: _ClassVar[int]
    model: str
    adapters: _containers.ScalarMap[str, str]
    def __init__(self, model: _Optional[str] = ..., adapters: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RequeueJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class RollBackJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ReadJobLogRequest(_message.Message):
    __slots__ = ("id", "offset", "follow")
    ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    id: str
    offset: int
    follow: bool
    def __init__(self, id: _Optional[str] = ..., offset: _Optional[int] = ..., follow: _Optional[bool] = ...) -> None: ...

class LogChunk(_message.Message):
    __slots__ = ("text", "end_offset")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    END_OFFSET_FIELD_NUMBER: _ClassVar[int]
    text: str
    end_offset: int
    def __init__(self, text: _Optional[str] = ..., end_offset: _Optional[int] = ...) -> None: ...

class ListJobMetricsRequest(_message.Message):
    __slots__ = ("id", "page_size", "page_token")
    ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    id: str
    page_size: int
    page_token: str
    def __init__(self, id: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListJobMetricsResponse(_message.Message):
    __slots__ = ("steps", "next_page_token")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[StepMetrics]
    next_page_token: str
    def __init__(self, steps: _Optional[_Iterable[_Union[StepMetrics, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class StepMetrics(_message.Message):
    __slots__ = ("step", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    STEP_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    step: int
    values: _containers.ScalarMap[str, float]
    def __init__(self, step: _Optional[int] = ..., values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class CancelJobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class CancelJobsRequest(_message.Message):
    __slots__ = ("ids", "state", "name", "all", "tenant", "everyone", "validate_only", "user")
    IDS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    EVERYONE_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    state: JobState
    name: str
    all: bool
    tenant: str
    everyone: bool
    validate_only: bool
    user: str
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., state: _Optional[_Union[JobState, str]] = ..., name: _Optional[str] = ..., all: _Optional[bool] = ..., tenant: _Optional[str] = ..., everyone: _Optional[bool] = ..., validate_only: _Optional[bool] = ..., user: _Optional[str] = ...) -> None: ...

class Cancellation(_message.Message):
    __slots__ = ("jobs", "dependents", "already_ended", "others_jobs", "applied")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    DEPENDENTS_FIELD_NUMBER: _ClassVar[int]
    ALREADY_ENDED_FIELD_NUMBER: _ClassVar[int]
    OTHERS_JOBS_FIELD_NUMBER: _ClassVar[int]
    APPLIED_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[JobSummary]
    dependents: _containers.RepeatedCompositeFieldContainer[JobSummary]
    already_ended: _containers.RepeatedCompositeFieldContainer[JobSummary]
    others_jobs: int
    applied: bool
    def __init__(self, jobs: _Optional[_Iterable[_Union[JobSummary, _Mapping]]] = ..., dependents: _Optional[_Iterable[_Union[JobSummary, _Mapping]]] = ..., already_ended: _Optional[_Iterable[_Union[JobSummary, _Mapping]]] = ..., others_jobs: _Optional[int] = ..., applied: _Optional[bool] = ...) -> None: ...

class JobSummary(_message.Message):
    __slots__ = ("id", "name", "tenant", "state")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    tenant: str
    state: JobState
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., tenant: _Optional[str] = ..., state: _Optional[_Union[JobState, str]] = ...) -> None: ...

class WatchJobRequest(_message.Message):
    __slots__ = ("id", "after_sequence")
    ID_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    id: str
    after_sequence: int
    def __init__(self, id: _Optional[str] = ..., after_sequence: _Optional[int] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "name", "kind", "tenant", "state", "reason", "refusal", "placement", "layout", "step_s", "plan", "runner_up", "progress", "submit_s", "start_s", "end_s", "attempts", "preemptions", "restarts", "submitted_by", "owner", "spec", "lost_s", "effective_time", "metrics", "output", "ready_replicas", "folder_bytes", "waited_s", "measured_step", "measured_step_s", "loss_curve", "step_curve_s", "slow_tray", "slow_reason", "submit_unix_s", "start_unix_s", "end_unix_s", "expected_end_unix_s", "budget_warning", "clock_speed", "sweep", "variables", "retried", "exit_status", "webhook_result", "batch_script", "chips", "sizing", "resizes", "split")
    class LostSEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class VariablesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    STEP_S_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    RUNNER_UP_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_S_FIELD_NUMBER: _ClassVar[int]
    START_S_FIELD_NUMBER: _ClassVar[int]
    END_S_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIONS_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_BY_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    LOST_S_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_TIME_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    READY_REPLICAS_FIELD_NUMBER: _ClassVar[int]
    FOLDER_BYTES_FIELD_NUMBER: _ClassVar[int]
    WAITED_S_FIELD_NUMBER: _ClassVar[int]
    MEASURED_STEP_FIELD_NUMBER: _ClassVar[int]
    MEASURED_STEP_S_FIELD_NUMBER: _ClassVar[int]
    LOSS_CURVE_FIELD_NUMBER: _ClassVar[int]
    STEP_CURVE_S_FIELD_NUMBER: _ClassVar[int]
    SLOW_TRAY_FIELD_NUMBER: _ClassVar[int]
    SLOW_REASON_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    START_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    END_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_END_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    BUDGET_WARNING_FIELD_NUMBER: _ClassVar[int]
    CLOCK_SPEED_FIELD_NUMBER: _ClassVar[int]
    SWEEP_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    RETRIED_FIELD_NUMBER: _ClassVar[int]
    EXIT_STATUS_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_RESULT_FIELD_NUMBER: _ClassVar[int]
    BATCH_SCRIPT_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    SIZING_FIELD_NUMBER: _ClassVar[int]
    RESIZES_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    kind: str
    tenant: str
    state: JobState
    reason: str
    refusal: Refusal
    placement: _containers.RepeatedCompositeFieldContainer[TrayShare]
    layout: _job_spec_pb2.Layout
    step_s: float
    plan: _plan_pb2.Plan
    runner_up: _plan_pb2.Plan
    progress: float
    submit_s: float
    start_s: float
    end_s: float
    attempts: int
    preemptions: int
    restarts: int
    submitted_by: str
    owner: str
    spec: _job_spec_pb2.JobSpec
    lost_s: _containers.ScalarMap[str, float]
    effective_time: float
    metrics: _containers.ScalarMap[str, float]
    output: str
    ready_replicas: int
    folder_bytes: int
    waited_s: float
    measured_step: int
    measured_step_s: float
    loss_curve: _containers.RepeatedScalarFieldContainer[float]
    step_curve_s: _containers.RepeatedScalarFieldContainer[float]
    slow_tray: str
    slow_reason: str
    submit_unix_s: float
    start_unix_s: float
    end_unix_s: float
    expected_end_unix_s: float
    budget_warning: str
    clock_speed: float
    sweep: str
    variables: _containers.ScalarMap[str, str]
    retried: int
    exit_status: int
    webhook_result: str
    batch_script: str
    chips: int
    sizing: Sizing
    resizes: int
    split: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., kind: _Optional[str] = ..., tenant: _Optional[str] = ..., state: _Optional[_Union[JobState, str]] = ..., reason: _Optional[str] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., placement: _Optional[_Iterable[_Union[TrayShare, _Mapping]]] = ..., layout: _Optional[_Union[_job_spec_pb2.Layout, _Mapping]] = ..., step_s: _Optional[float] = ..., plan: _Optional[_Union[_plan_pb2.Plan, _Mapping]] = ..., runner_up: _Optional[_Union[_plan_pb2.Plan, _Mapping]] = ..., progress: _Optional[float] = ..., submit_s: _Optional[float] = ..., start_s: _Optional[float] = ..., end_s: _Optional[float] = ..., attempts: _Optional[int] = ..., preemptions: _Optional[int] = ..., restarts: _Optional[int] = ..., submitted_by: _Optional[str] = ..., owner: _Optional[str] = ..., spec: _Optional[_Union[_job_spec_pb2.JobSpec, _Mapping]] = ..., lost_s: _Optional[_Mapping[str, float]] = ..., effective_time: _Optional[float] = ..., metrics: _Optional[_Mapping[str, float]] = ..., output: _Optional[str] = ..., ready_replicas: _Optional[int] = ..., folder_bytes: _Optional[int] = ..., waited_s: _Optional[float] = ..., measured_step: _Optional[int] = ..., measured_step_s: _Optional[float] = ..., loss_curve: _Optional[_Iterable[float]] = ..., step_curve_s: _Optional[_Iterable[float]] = ..., slow_tray: _Optional[str] = ..., slow_reason: _Optional[str] = ..., submit_unix_s: _Optional[float] = ..., start_unix_s: _Optional[float] = ..., end_unix_s: _Optional[float] = ..., expected_end_unix_s: _Optional[float] = ..., budget_warning: _Optional[str] = ..., clock_speed: _Optional[float] = ..., sweep: _Optional[str] = ..., variables: _Optional[_Mapping[str, str]] = ..., retried: _Optional[int] = ..., exit_status: _Optional[int] = ..., webhook_result: _Optional[str] = ..., batch_script: _Optional[str] = ..., chips: _Optional[int] = ..., sizing: _Optional[_Union[Sizing, _Mapping]] = ..., resizes: _Optional[int] = ..., split: _Optional[str] = ...) -> None: ...

class Sizing(_message.Message):
    __slots__ = ("summary", "choices", "deadline_s")
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_S_FIELD_NUMBER: _ClassVar[int]
    summary: str
    choices: _containers.RepeatedCompositeFieldContainer[SizeChoice]
    deadline_s: float
    def __init__(self, summary: _Optional[str] = ..., choices: _Optional[_Iterable[_Union[SizeChoice, _Mapping]]] = ..., deadline_s: _Optional[float] = ...) -> None: ...

class SizeChoice(_message.Message):
    __slots__ = ("pools", "chips", "step_s", "left_s", "meets_deadline", "verdict", "shares")
    class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VERDICT_UNSPECIFIED: _ClassVar[SizeChoice.Verdict]
        VERDICT_CHOSEN: _ClassVar[SizeChoice.Verdict]
        VERDICT_SLOWER: _ClassVar[SizeChoice.Verdict]
        VERDICT_CAPACITY: _ClassVar[SizeChoice.Verdict]
        VERDICT_LIMIT: _ClassVar[SizeChoice.Verdict]
        VERDICT_SHARED: _ClassVar[SizeChoice.Verdict]
        VERDICT_RESTART: _ClassVar[SizeChoice.Verdict]
        VERDICT_FIXED: _ClassVar[SizeChoice.Verdict]
    VERDICT_UNSPECIFIED: SizeChoice.Verdict
    VERDICT_CHOSEN: SizeChoice.Verdict
    VERDICT_SLOWER: SizeChoice.Verdict
    VERDICT_CAPACITY: SizeChoice.Verdict
    VERDICT_LIMIT: SizeChoice.Verdict
    VERDICT_SHARED: SizeChoice.Verdict
    VERDICT_RESTART: SizeChoice.Verdict
    VERDICT_FIXED: SizeChoice.Verdict
    POOLS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    STEP_S_FIELD_NUMBER: _ClassVar[int]
    LEFT_S_FIELD_NUMBER: _ClassVar[int]
    MEETS_DEADLINE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    pools: _containers.RepeatedScalarFieldContainer[str]
    chips: int
    step_s: float
    left_s: float
    meets_deadline: bool
    verdict: SizeChoice.Verdict
    shares: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, pools: _Optional[_Iterable[str]] = ..., chips: _Optional[int] = ..., step_s: _Optional[float] = ..., left_s: _Optional[float] = ..., meets_deadline: _Optional[bool] = ..., verdict: _Optional[_Union[SizeChoice.Verdict, str]] = ..., shares: _Optional[_Iterable[int]] = ...) -> None: ...

class TrayShare(_message.Message):
    __slots__ = ("tray", "domain", "cabinet", "chips", "gang", "slots")
    TRAY_FIELD_NUMBER: _ClassVar[int]
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    CABINET_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    GANG_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    tray: str
    domain: str
    cabinet: str
    chips: int
    gang: int
    slots: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, tray: _Optional[str] = ..., domain: _Optional[str] = ..., cabinet: _Optional[str] = ..., chips: _Optional[int] = ..., gang: _Optional[int] = ..., slots: _Optional[_Iterable[int]] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("cause", "message", "needed", "available", "suggestion")
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CAUSE_UNSPECIFIED: _ClassVar[Refusal.Cause]
        CAUSE_QUOTA: _ClassVar[Refusal.Cause]
        CAUSE_LIMIT: _ClassVar[Refusal.Cause]
        CAUSE_CAPACITY: _ClassVar[Refusal.Cause]
        CAUSE_TOPOLOGY: _ClassVar[Refusal.Cause]
        CAUSE_RESERVATION: _ClassVar[Refusal.Cause]
        CAUSE_MAINTENANCE: _ClassVar[Refusal.Cause]
        CAUSE_MEMORY: _ClassVar[Refusal.Cause]
        CAUSE_LAYOUT: _ClassVar[Refusal.Cause]
        CAUSE_SOFTWARE: _ClassVar[Refusal.Cause]
        CAUSE_POWER: _ClassVar[Refusal.Cause]
        CAUSE_HOST: _ClassVar[Refusal.Cause]
        CAUSE_FAULT: _ClassVar[Refusal.Cause]
        CAUSE_DEPENDENCY: _ClassVar[Refusal.Cause]
        CAUSE_QUEUE: _ClassVar[Refusal.Cause]
        CAUSE_BUDGET: _ClassVar[Refusal.Cause]
    CAUSE_UNSPECIFIED: Refusal.Cause
    CAUSE_QUOTA: Refusal.Cause
    CAUSE_LIMIT: Refusal.Cause
    CAUSE_CAPACITY: Refusal.Cause
    CAUSE_TOPOLOGY: Refusal.Cause
    CAUSE_RESERVATION: Refusal.Cause
    CAUSE_MAINTENANCE: Refusal.Cause
    CAUSE_MEMORY: Refusal.Cause
    CAUSE_LAYOUT: Refusal.Cause
    CAUSE_SOFTWARE: Refusal.Cause
    CAUSE_POWER: Refusal.Cause
    CAUSE_HOST: Refusal.Cause
    CAUSE_FAULT: Refusal.Cause
    CAUSE_DEPENDENCY: Refusal.Cause
    CAUSE_QUEUE: Refusal.Cause
    CAUSE_BUDGET: Refusal.Cause
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NEEDED_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    SUGGESTION_FIELD_NUMBER: _ClassVar[int]
    cause: Refusal.Cause
    message: str
    needed: int
    available: int
    suggestion: str
    def __init__(self, cause: _Optional[_Union[Refusal.Cause, str]] = ..., message: _Optional[str] = ..., needed: _Optional[int] = ..., available: _Optional[int] = ..., suggestion: _Optional[str] = ...) -> None: ...

class JobEvent(_message.Message):
    __slots__ = ("sequence", "job_id", "type", "state", "time_s", "progress", "message", "metrics", "unix_s")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[JobEvent.Type]
        TYPE_SUBMITTED: _ClassVar[JobEvent.Type]
        TYPE_UPDATED: _ClassVar[JobEvent.Type]
        TYPE_STARTED: _ClassVar[JobEvent.Type]
        TYPE_PROGRESS: _ClassVar[JobEvent.Type]
        TYPE_PREEMPTED: _ClassVar[JobEvent.Type]
        TYPE_INTERRUPTED: _ClassVar[JobEvent.Type]
        TYPE_ENDED: _ClassVar[JobEvent.Type]
        TYPE_RESUMED: _ClassVar[JobEvent.Type]
        TYPE_RESIZED: _ClassVar[JobEvent.Type]
        TYPE_RETRYING: _ClassVar[JobEvent.Type]
    TYPE_UNSPECIFIED: JobEvent.Type
    TYPE_SUBMITTED: JobEvent.Type
    TYPE_UPDATED: JobEvent.Type
    TYPE_STARTED: JobEvent.Type
    TYPE_PROGRESS: JobEvent.Type
    TYPE_PREEMPTED: JobEvent.Type
    TYPE_INTERRUPTED: JobEvent.Type
    TYPE_ENDED: JobEvent.Type
    TYPE_RESUMED: JobEvent.Type
    TYPE_RESIZED: JobEvent.Type
    TYPE_RETRYING: JobEvent.Type
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    UNIX_S_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    job_id: str
    type: JobEvent.Type
    state: JobState
    time_s: float
    progress: float
    message: str
    metrics: _containers.ScalarMap[str, float]
    unix_s: float
    def __init__(self, sequence: _Optional[int] = ..., job_id: _Optional[str] = ..., type: _Optional[_Union[JobEvent.Type, str]] = ..., state: _Optional[_Union[JobState, str]] = ..., time_s: _Optional[float] = ..., progress: _Optional[float] = ..., message: _Optional[str] = ..., metrics: _Optional[_Mapping[str, float]] = ..., unix_s: _Optional[float] = ...) -> None: ...
