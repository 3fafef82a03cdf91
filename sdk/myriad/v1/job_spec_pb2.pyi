import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TuningObjective(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TUNING_OBJECTIVE_UNSPECIFIED: _ClassVar[TuningObjective]
    TUNING_OBJECTIVE_SFT: _ClassVar[TuningObjective]
    TUNING_OBJECTIVE_DPO: _ClassVar[TuningObjective]

class TuningMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TUNING_METHOD_UNSPECIFIED: _ClassVar[TuningMethod]
    TUNING_METHOD_LORA: _ClassVar[TuningMethod]
    TUNING_METHOD_FULL: _ClassVar[TuningMethod]

class Precision(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PRECISION_UNSPECIFIED: _ClassVar[Precision]
    PRECISION_BF16: _ClassVar[Precision]
    PRECISION_FP16: _ClassVar[Precision]
    PRECISION_FP8: _ClassVar[Precision]
    PRECISION_FP4: _ClassVar[Precision]
TUNING_OBJECTIVE_UNSPECIFIED: TuningObjective
TUNING_OBJECTIVE_SFT: TuningObjective
TUNING_OBJECTIVE_DPO: TuningObjective
TUNING_METHOD_UNSPECIFIED: TuningMethod
TUNING_METHOD_LORA: TuningMethod
TUNING_METHOD_FULL: TuningMethod
PRECISION_UNSPECIFIED: Precision
PRECISION_BF16: Precision
PRECISION_FP16: Precision
PRECISION_FP8: Precision
PRECISION_FP4: Precision

class JobSpec(_message.Message):
    __slots__ = ("name", "tenant", "chips", "max_chips", "deadline", "deadline_unix_s", "pool", "pools", "segment", "priority", "preemptible", "time_limit", "requires", "cpus", "memory", "gpus", "after", "webhook", "train", "gang", "simulated_finetune", "simulated_serve", "finetune", "serve", "command")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    MAX_CHIPS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIBLE_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    REQUIRES_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    WEBHOOK_FIELD_NUMBER: _ClassVar[int]
    TRAIN_FIELD_NUMBER: _ClassVar[int]
    GANG_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_FINETUNE_FIELD_NUMBER: _ClassVar[int]
    SIMULATED_SERVE_FIELD_NUMBER: _ClassVar[int]
    FINETUNE_FIELD_NUMBER: _ClassVar[int]
    SERVE_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    chips: int
    max_chips: int
    deadline: _duration_pb2.Duration
    deadline_unix_s: float
    pool: str
    pools: _containers.RepeatedScalarFieldContainer[str]
    segment: int
    priority: int
    preemptible: bool
    time_limit: _duration_pb2.Duration
    requires: str
    cpus: float
    memory: int
    gpus: float
    after: _containers.RepeatedScalarFieldContainer[str]
    webhook: str
    train: Train
    gang: Gang
    simulated_finetune: SimulatedFinetune
    simulated_serve: SimulatedServe
    finetune: Finetune
    serve: Serve
    command: Command
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., chips: _Optional[int] = ..., max_chips: _Optional[int] = ..., deadline: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., deadline_unix_s: _Optional[float] = ..., pool: _Optional[str] = ..., pools: _Optional[_Iterable[str]] = ..., segment: _Optional[int] = ..., priority: _Optional[int] = ..., preemptible: _Optional[bool] = ..., time_limit: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., requires: _Optional[str] = ..., cpus: _Optional[float] = ..., memory: _Optional[int] = ..., gpus: _Optional[float] = ..., after: _Optional[_Iterable[str]] = ..., webhook: _Optional[str] = ..., train: _Optional[_Union[Train, _Mapping]] = ..., gang: _Optional[_Union[Gang, _Mapping]] = ..., simulated_finetune: _Optional[_Union[SimulatedFinetune, _Mapping]] = ..., simulated_serve: _Optional[_Union[SimulatedServe, _Mapping]] = ..., finetune: _Optional[_Union[Finetune, _Mapping]] = ..., serve: _Optional[_Union[Serve, _Mapping]] = ..., command: _Optional[_Union[Command, _Mapping]] = ...) -> None: ...

class Train(_message.Message):
    __slots__ = ("model", "precision", "layout", "framework", "global_batch", "seq_len", "steps", "tokens", "checkpoint_interval", "elastic", "program")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_BATCH_FIELD_NUMBER: _ClassVar[int]
    SEQ_LEN_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    ELASTIC_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    model: ModelSource
    precision: Precision
    layout: Layout
    framework: str
    global_batch: int
    seq_len: int
    steps: int
    tokens: int
    checkpoint_interval: _duration_pb2.Duration
    elastic: bool
    program: Command
    def __init__(self, model: _Optional[_Union[ModelSource, _Mapping]] = ..., precision: _Optional[_Union[Precision, str]] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., framework: _Optional[str] = ..., global_batch: _Optional[int] = ..., seq_len: _Optional[int] = ..., steps: _Optional[int] = ..., tokens: _Optional[int] = ..., checkpoint_interval: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., elastic: _Optional[bool] = ..., program: _Optional[_Union[Command, _Mapping]] = ...) -> None: ...

class Gang(_message.Message):
    __slots__ = ("duration", "checkpoint_interval")
    DURATION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    duration: _duration_pb2.Duration
    checkpoint_interval: _duration_pb2.Duration
    def __init__(self, duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., checkpoint_interval: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class SimulatedFinetune(_message.Message):
    __slots__ = ("model", "precision", "layout", "framework", "global_batch", "seq_len", "steps", "tokens", "checkpoint_interval", "elastic", "method", "lora_rank")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_BATCH_FIELD_NUMBER: _ClassVar[int]
    SEQ_LEN_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    ELASTIC_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    LORA_RANK_FIELD_NUMBER: _ClassVar[int]
    model: ModelSource
    precision: Precision
    layout: Layout
    framework: str
    global_batch: int
    seq_len: int
    steps: int
    tokens: int
    checkpoint_interval: _duration_pb2.Duration
    elastic: bool
    method: TuningMethod
    lora_rank: int
    def __init__(self, model: _Optional[_Union[ModelSource, _Mapping]] = ..., precision: _Optional[_Union[Precision, str]] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., framework: _Optional[str] = ..., global_batch: _Optional[int] = ..., seq_len: _Optional[int] = ..., steps: _Optional[int] = ..., tokens: _Optional[int] = ..., checkpoint_interval: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., elastic: _Optional[bool] = ..., method: _Optional[_Union[TuningMethod, str]] = ..., lora_rank: _Optional[int] = ...) -> None: ...

class SimulatedServe(_message.Message):
    __slots__ = ("model", "precision", "layout", "framework", "replicas", "input_tokens", "output_tokens", "concurrency", "duration", "request_rate", "autoscale", "target", "kv_precision", "attention_dp", "speculative", "prefix_reuse", "disaggregated", "prefill")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_RATE_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    KV_PRECISION_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_DP_FIELD_NUMBER: _ClassVar[int]
    SPECULATIVE_FIELD_NUMBER: _ClassVar[int]
    PREFIX_REUSE_FIELD_NUMBER: _ClassVar[int]
    DISAGGREGATED_FIELD_NUMBER: _ClassVar[int]
    PREFILL_FIELD_NUMBER: _ClassVar[int]
    model: ModelSource
    precision: Precision
    layout: Layout
    framework: str
    replicas: int
    input_tokens: int
    output_tokens: int
    concurrency: int
    duration: _duration_pb2.Duration
    request_rate: float
    autoscale: Autoscale
    target: LatencyTarget
    kv_precision: Precision
    attention_dp: int
    speculative: Speculation
    prefix_reuse: float
    disaggregated: bool
    prefill: Prefill
    def __init__(self, model: _Optional[_Union[ModelSource, _Mapping]] = ..., precision: _Optional[_Union[Precision, str]] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., framework: _Optional[str] = ..., replicas: _Optional[int] = ..., input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., concurrency: _Optional[int] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., request_rate: _Optional[float] = ..., autoscale: _Optional[_Union[Autoscale, _Mapping]] = ..., target: _Optional[_Union[LatencyTarget, _Mapping]] = ..., kv_precision: _Optional[_Union[Precision, str]] = ..., attention_dp: _Optional[int] = ..., speculative: _Optional[_Union[Speculation, _Mapping]] = ..., prefix_reuse: _Optional[float] = ..., disaggregated: _Optional[bool] = ..., prefill: _Optional[_Union[Prefill, _Mapping]] = ...) -> None: ...

class Prefill(_message.Message):
    __slots__ = ("pool", "workers", "chips", "layout", "attention_dp")
    POOL_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_DP_FIELD_NUMBER: _ClassVar[int]
    pool: str
    workers: int
    chips: int
    layout: Layout
    attention_dp: int
    def __init__(self, pool: _Optional[str] = ..., workers: _Optional[int] = ..., chips: _Optional[int] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., attention_dp: _Optional[int] = ...) -> None: ...

class Speculation(_message.Message):
    __slots__ = ("tokens", "acceptance")
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    ACCEPTANCE_FIELD_NUMBER: _ClassVar[int]
    tokens: int
    acceptance: float
    def __init__(self, tokens: _Optional[int] = ..., acceptance: _Optional[float] = ...) -> None: ...

class Finetune(_message.Message):
    __slots__ = ("model", "data", "eval_data", "output", "method", "lora_rank", "epochs", "steps", "global_batch", "seq_len", "learning_rate", "checkpoint_steps", "seed", "resume_from", "objective", "dpo_beta", "layout", "workload")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    EVAL_DATA_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    LORA_RANK_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_BATCH_FIELD_NUMBER: _ClassVar[int]
    SEQ_LEN_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_STEPS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    RESUME_FROM_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVE_FIELD_NUMBER: _ClassVar[int]
    DPO_BETA_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    model: str
    data: str
    eval_data: str
    output: str
    method: TuningMethod
    lora_rank: int
    epochs: float
    steps: int
    global_batch: int
    seq_len: int
    learning_rate: float
    checkpoint_steps: int
    seed: int
    resume_from: str
    objective: TuningObjective
    dpo_beta: float
    layout: Layout
    workload: TuningWorkload
    def __init__(self, model: _Optional[str] = ..., data: _Optional[str] = ..., eval_data: _Optional[str] = ..., output: _Optional[str] = ..., method: _Optional[_Union[TuningMethod, str]] = ..., lora_rank: _Optional[int] = ..., epochs: _Optional[float] = ..., steps: _Optional[int] = ..., global_batch: _Optional[int] = ..., seq_len: _Optional[int] = ..., learning_rate: _Optional[float] = ..., checkpoint_steps: _Optional[int] = ..., seed: _Optional[int] = ..., resume_from: _Optional[str] = ..., objective: _Optional[_Union[TuningObjective, str]] = ..., dpo_beta: _Optional[float] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., workload: _Optional[_Union[TuningWorkload, _Mapping]] = ...) -> None: ...

class TuningWorkload(_message.Message):
    __slots__ = ("model", "row_tokens", "batch_rows", "steps", "on_cpu", "on_gpu", "answer_share")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ROW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    BATCH_ROWS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    ON_CPU_FIELD_NUMBER: _ClassVar[int]
    ON_GPU_FIELD_NUMBER: _ClassVar[int]
    ANSWER_SHARE_FIELD_NUMBER: _ClassVar[int]
    model: ModelSource
    row_tokens: int
    batch_rows: int
    steps: int
    on_cpu: TuningNeeds
    on_gpu: TuningNeeds
    answer_share: float
    def __init__(self, model: _Optional[_Union[ModelSource, _Mapping]] = ..., row_tokens: _Optional[int] = ..., batch_rows: _Optional[int] = ..., steps: _Optional[int] = ..., on_cpu: _Optional[_Union[TuningNeeds, _Mapping]] = ..., on_gpu: _Optional[_Union[TuningNeeds, _Mapping]] = ..., answer_share: _Optional[float] = ...) -> None: ...

class TuningNeeds(_message.Message):
    __slots__ = ("alone_bytes", "ddp_bytes", "fsdp_bytes", "sharded_bytes", "pass_tokens")
    ALONE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DDP_BYTES_FIELD_NUMBER: _ClassVar[int]
    FSDP_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHARDED_BYTES_FIELD_NUMBER: _ClassVar[int]
    PASS_TOKENS_FIELD_NUMBER: _ClassVar[int]
    alone_bytes: int
    ddp_bytes: int
    fsdp_bytes: int
    sharded_bytes: int
    pass_tokens: int
    def __init__(self, alone_bytes: _Optional[int] = ..., ddp_bytes: _Optional[int] = ..., fsdp_bytes: _Optional[int] = ..., sharded_bytes: _Optional[int] = ..., pass_tokens: _Optional[int] = ...) -> None: ...

class Serve(_message.Message):
    __slots__ = ("model", "adapters", "replicas", "concurrency", "max_queue", "autoscale", "target", "engine")
    class AdaptersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ADAPTERS_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    MAX_QUEUE_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    model: str
    adapters: _containers.ScalarMap[str, str]
    replicas: int
    concurrency: int
    max_queue: int
    autoscale: Autoscale
    target: LatencyTarget
    engine: Engine
    def __init__(self, model: _Optional[str] = ..., adapters: _Optional[_Mapping[str, str]] = ..., replicas: _Optional[int] = ..., concurrency: _Optional[int] = ..., max_queue: _Optional[int] = ..., autoscale: _Optional[_Union[Autoscale, _Mapping]] = ..., target: _Optional[_Union[LatencyTarget, _Mapping]] = ..., engine: _Optional[_Union[Engine, _Mapping]] = ...) -> None: ...

class Engine(_message.Message):
    __slots__ = ("name", "command", "env", "secrets", "files", "mounts", "requirements", "setup", "args", "context_tokens", "health", "start_timeout", "quantize", "tool_parser")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    SECRETS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    MOUNTS_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    SETUP_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    START_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    TOOL_PARSER_FIELD_NUMBER: _ClassVar[int]
    name: str
    command: _containers.RepeatedScalarFieldContainer[str]
    env: _containers.ScalarMap[str, str]
    secrets: _containers.RepeatedScalarFieldContainer[str]
    files: _containers.ScalarMap[str, str]
    mounts: _containers.RepeatedCompositeFieldContainer[Mount]
    requirements: _containers.RepeatedScalarFieldContainer[str]
    setup: str
    args: _containers.RepeatedScalarFieldContainer[str]
    context_tokens: int
    health: str
    start_timeout: _duration_pb2.Duration
    quantize: str
    tool_parser: str
    def __init__(self, name: _Optional[str] = ..., command: _Optional[_Iterable[str]] = ..., env: _Optional[_Mapping[str, str]] = ..., secrets: _Optional[_Iterable[str]] = ..., files: _Optional[_Mapping[str, str]] = ..., mounts: _Optional[_Iterable[_Union[Mount, _Mapping]]] = ..., requirements: _Optional[_Iterable[str]] = ..., setup: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., context_tokens: _Optional[int] = ..., health: _Optional[str] = ..., start_timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., quantize: _Optional[str] = ..., tool_parser: _Optional[str] = ...) -> None: ...

class Autoscale(_message.Message):
    __slots__ = ("min_replicas", "max_replicas", "idle")
    MIN_REPLICAS_FIELD_NUMBER: _ClassVar[int]
    MAX_REPLICAS_FIELD_NUMBER: _ClassVar[int]
    IDLE_FIELD_NUMBER: _ClassVar[int]
    min_replicas: int
    max_replicas: int
    idle: _duration_pb2.Duration
    def __init__(self, min_replicas: _Optional[int] = ..., max_replicas: _Optional[int] = ..., idle: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class LatencyTarget(_message.Message):
    __slots__ = ("ttft", "tpot", "share")
    TTFT_FIELD_NUMBER: _ClassVar[int]
    TPOT_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    ttft: _duration_pb2.Duration
    tpot: _duration_pb2.Duration
    share: float
    def __init__(self, ttft: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., tpot: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., share: _Optional[float] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("command", "env", "files", "grace", "requeue", "step_timeout", "secrets", "sweep", "max_parallel", "retries", "resume_from", "gpu_memory", "mounts", "requirements", "setup", "image")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    GRACE_FIELD_NUMBER: _ClassVar[int]
    REQUEUE_FIELD_NUMBER: _ClassVar[int]
    STEP_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    SECRETS_FIELD_NUMBER: _ClassVar[int]
    SWEEP_FIELD_NUMBER: _ClassVar[int]
    MAX_PARALLEL_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    RESUME_FROM_FIELD_NUMBER: _ClassVar[int]
    GPU_MEMORY_FIELD_NUMBER: _ClassVar[int]
    MOUNTS_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    SETUP_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    command: _containers.RepeatedScalarFieldContainer[str]
    env: _containers.ScalarMap[str, str]
    files: _containers.ScalarMap[str, str]
    grace: _duration_pb2.Duration
    requeue: bool
    step_timeout: _duration_pb2.Duration
    secrets: _containers.RepeatedScalarFieldContainer[str]
    sweep: _containers.RepeatedCompositeFieldContainer[SweepVariable]
    max_parallel: int
    retries: int
    resume_from: str
    gpu_memory: int
    mounts: _containers.RepeatedCompositeFieldContainer[Mount]
    requirements: _containers.RepeatedScalarFieldContainer[str]
    setup: str
    image: str
    def __init__(self, command: _Optional[_Iterable[str]] = ..., env: _Optional[_Mapping[str, str]] = ..., files: _Optional[_Mapping[str, str]] = ..., grace: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., requeue: _Optional[bool] = ..., step_timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., secrets: _Optional[_Iterable[str]] = ..., sweep: _Optional[_Iterable[_Union[SweepVariable, _Mapping]]] = ..., max_parallel: _Optional[int] = ..., retries: _Optional[int] = ..., resume_from: _Optional[str] = ..., gpu_memory: _Optional[int] = ..., mounts: _Optional[_Iterable[_Union[Mount, _Mapping]]] = ..., requirements: _Optional[_Iterable[str]] = ..., setup: _Optional[str] = ..., image: _Optional[str] = ...) -> None: ...

class Mount(_message.Message):
    __slots__ = ("path", "dataset", "model", "at", "writable")
    PATH_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    WRITABLE_FIELD_NUMBER: _ClassVar[int]
    path: str
    dataset: str
    model: str
    at: str
    writable: bool
    def __init__(self, path: _Optional[str] = ..., dataset: _Optional[str] = ..., model: _Optional[str] = ..., at: _Optional[str] = ..., writable: _Optional[bool] = ...) -> None: ...

class SweepVariable(_message.Message):
    __slots__ = ("name", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ...) -> None: ...

class ModelSource(_message.Message):
    __slots__ = ("name", "config")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    name: str
    config: _struct_pb2.Struct
    def __init__(self, name: _Optional[str] = ..., config: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class Layout(_message.Message):
    __slots__ = ("tp", "pp", "dp", "cp", "ep", "vp", "micro_batch", "sharding", "recompute")
    class Sharding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SHARDING_UNSPECIFIED: _ClassVar[Layout.Sharding]
        SHARDING_NONE: _ClassVar[Layout.Sharding]
        SHARDING_ZERO1: _ClassVar[Layout.Sharding]
        SHARDING_ZERO2: _ClassVar[Layout.Sharding]
        SHARDING_FSDP: _ClassVar[Layout.Sharding]
    SHARDING_UNSPECIFIED: Layout.Sharding
    SHARDING_NONE: Layout.Sharding
    SHARDING_ZERO1: Layout.Sharding
    SHARDING_ZERO2: Layout.Sharding
    SHARDING_FSDP: Layout.Sharding
    class Recompute(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RECOMPUTE_UNSPECIFIED: _ClassVar[Layout.Recompute]
        RECOMPUTE_NONE: _ClassVar[Layout.Recompute]
        RECOMPUTE_SELECTIVE: _ClassVar[Layout.Recompute]
        RECOMPUTE_FULL: _ClassVar[Layout.Recompute]
    RECOMPUTE_UNSPECIFIED: Layout.Recompute
    RECOMPUTE_NONE: Layout.Recompute
    RECOMPUTE_SELECTIVE: Layout.Recompute
    RECOMPUTE_FULL: Layout.Recompute
    TP_FIELD_NUMBER: _ClassVar[int]
    PP_FIELD_NUMBER: _ClassVar[int]
    DP_FIELD_NUMBER: _ClassVar[int]
    CP_FIELD_NUMBER: _ClassVar[int]
    EP_FIELD_NUMBER: _ClassVar[int]
    VP_FIELD_NUMBER: _ClassVar[int]
    MICRO_BATCH_FIELD_NUMBER: _ClassVar[int]
    SHARDING_FIELD_NUMBER: _ClassVar[int]
    RECOMPUTE_FIELD_NUMBER: _ClassVar[int]
    tp: int
    pp: int
    dp: int
    cp: int
    ep: int
    vp: int
    micro_batch: int
    sharding: Layout.Sharding
    recompute: Layout.Recompute
    def __init__(self, tp: _Optional[int] = ..., pp: _Optional[int] = ..., dp: _Optional[int] = ..., cp: _Optional[int] = ..., ep: _Optional[int] = ..., vp: _Optional[int] = ..., micro_batch: _Optional[int] = ..., sharding: _Optional[_Union[Layout.Sharding, str]] = ..., recompute: _Optional[_Union[Layout.Recompute, str]] = ...) -> None: ...
