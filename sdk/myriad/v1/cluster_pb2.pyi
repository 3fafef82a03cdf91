import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetClusterRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Cluster(_message.Message):
    __slots__ = ("address", "http_url", "chips", "chips_free", "jobs_running", "jobs_waiting", "time_s", "speed", "pools", "tenants", "spec", "etag", "nodes")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    HTTP_URL_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FREE_FIELD_NUMBER: _ClassVar[int]
    JOBS_RUNNING_FIELD_NUMBER: _ClassVar[int]
    JOBS_WAITING_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    ETAG_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    address: str
    http_url: str
    chips: int
    chips_free: int
    jobs_running: int
    jobs_waiting: int
    time_s: float
    speed: float
    pools: _containers.RepeatedCompositeFieldContainer[PoolStatus]
    tenants: _containers.RepeatedCompositeFieldContainer[TenantStatus]
    spec: ClusterSpec
    etag: str
    nodes: _containers.RepeatedCompositeFieldContainer[NodeStatus]
    def __init__(self, address: _Optional[str] = ..., http_url: _Optional[str] = ..., chips: _Optional[int] = ..., chips_free: _Optional[int] = ..., jobs_running: _Optional[int] = ..., jobs_waiting: _Optional[int] = ..., time_s: _Optional[float] = ..., speed: _Optional[float] = ..., pools: _Optional[_Iterable[_Union[PoolStatus, _Mapping]]] = ..., tenants: _Optional[_Iterable[_Union[TenantStatus, _Mapping]]] = ..., spec: _Optional[_Union[ClusterSpec, _Mapping]] = ..., etag: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[NodeStatus, _Mapping]]] = ...) -> None: ...

class PoolStatus(_message.Message):
    __slots__ = ("name", "system", "chips", "chips_free", "chips_leased", "chips_out_of_service", "chips_reserved", "domains", "domains_free", "price_per_chip_hour", "driver", "chips_occupied")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FREE_FIELD_NUMBER: _ClassVar[int]
    CHIPS_LEASED_FIELD_NUMBER: _ClassVar[int]
    CHIPS_OUT_OF_SERVICE_FIELD_NUMBER: _ClassVar[int]
    CHIPS_RESERVED_FIELD_NUMBER: _ClassVar[int]
    DOMAINS_FIELD_NUMBER: _ClassVar[int]
    DOMAINS_FREE_FIELD_NUMBER: _ClassVar[int]
    PRICE_PER_CHIP_HOUR_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    CHIPS_OCCUPIED_FIELD_NUMBER: _ClassVar[int]
    name: str
    system: str
    chips: int
    chips_free: int
    chips_leased: int
    chips_out_of_service: int
    chips_reserved: int
    domains: int
    domains_free: int
    price_per_chip_hour: float
    driver: str
    chips_occupied: int
    def __init__(self, name: _Optional[str] = ..., system: _Optional[str] = ..., chips: _Optional[int] = ..., chips_free: _Optional[int] = ..., chips_leased: _Optional[int] = ..., chips_out_of_service: _Optional[int] = ..., chips_reserved: _Optional[int] = ..., domains: _Optional[int] = ..., domains_free: _Optional[int] = ..., price_per_chip_hour: _Optional[float] = ..., driver: _Optional[str] = ..., chips_occupied: _Optional[int] = ...) -> None: ...

class TenantStatus(_message.Message):
    __slots__ = ("name", "quota", "limit", "chips_leased", "chips_borrowed", "jobs_waiting", "budget", "parent")
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    CHIPS_LEASED_FIELD_NUMBER: _ClassVar[int]
    CHIPS_BORROWED_FIELD_NUMBER: _ClassVar[int]
    JOBS_WAITING_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    quota: int
    limit: int
    chips_leased: int
    chips_borrowed: int
    jobs_waiting: int
    budget: BudgetStatus
    parent: str
    def __init__(self, name: _Optional[str] = ..., quota: _Optional[int] = ..., limit: _Optional[int] = ..., chips_leased: _Optional[int] = ..., chips_borrowed: _Optional[int] = ..., jobs_waiting: _Optional[int] = ..., budget: _Optional[_Union[BudgetStatus, _Mapping]] = ..., parent: _Optional[str] = ...) -> None: ...

class BudgetStatus(_message.Message):
    __slots__ = ("spec", "month", "renews_unix_s", "chip_hours", "cost", "unpriced_chip_hours", "used", "state")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    MONTH_FIELD_NUMBER: _ClassVar[int]
    RENEWS_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    CHIP_HOURS_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    UNPRICED_CHIP_HOURS_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    spec: BudgetSpec
    month: str
    renews_unix_s: float
    chip_hours: float
    cost: float
    unpriced_chip_hours: float
    used: float
    state: str
    def __init__(self, spec: _Optional[_Union[BudgetSpec, _Mapping]] = ..., month: _Optional[str] = ..., renews_unix_s: _Optional[float] = ..., chip_hours: _Optional[float] = ..., cost: _Optional[float] = ..., unpriced_chip_hours: _Optional[float] = ..., used: _Optional[float] = ..., state: _Optional[str] = ...) -> None: ...

class RemoveNodeRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class NodeStatus(_message.Message):
    __slots__ = ("name", "address", "cpus", "cpus_free", "memory_bytes", "memory_free_bytes", "gpus", "gpus_free", "pool", "state", "chips", "chips_free")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FREE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FREE_BYTES_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FREE_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FREE_FIELD_NUMBER: _ClassVar[int]
    name: str
    address: str
    cpus: float
    cpus_free: float
    memory_bytes: int
    memory_free_bytes: int
    gpus: float
    gpus_free: float
    pool: str
    state: str
    chips: int
    chips_free: int
    def __init__(self, name: _Optional[str] = ..., address: _Optional[str] = ..., cpus: _Optional[float] = ..., cpus_free: _Optional[float] = ..., memory_bytes: _Optional[int] = ..., memory_free_bytes: _Optional[int] = ..., gpus: _Optional[float] = ..., gpus_free: _Optional[float] = ..., pool: _Optional[str] = ..., state: _Optional[str] = ..., chips: _Optional[int] = ..., chips_free: _Optional[int] = ...) -> None: ...

class ClusterSpec(_message.Message):
    __slots__ = ("pools", "tenants", "policy", "systems", "between_pools_gbytes_per_s_per_chip", "allow_commands", "allow_hosts", "keep_history", "allow_unsandboxed", "allow_mounts", "time_zone")
    POOLS_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SYSTEMS_FIELD_NUMBER: _ClassVar[int]
    BETWEEN_POOLS_GBYTES_PER_S_PER_CHIP_FIELD_NUMBER: _ClassVar[int]
    ALLOW_COMMANDS_FIELD_NUMBER: _ClassVar[int]
    ALLOW_HOSTS_FIELD_NUMBER: _ClassVar[int]
    KEEP_HISTORY_FIELD_NUMBER: _ClassVar[int]
    ALLOW_UNSANDBOXED_FIELD_NUMBER: _ClassVar[int]
    ALLOW_MOUNTS_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    pools: _containers.RepeatedCompositeFieldContainer[PoolSpec]
    tenants: _containers.RepeatedCompositeFieldContainer[TenantSpec]
    policy: PolicySpec
    systems: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    between_pools_gbytes_per_s_per_chip: float
    allow_commands: _containers.RepeatedScalarFieldContainer[str]
    allow_hosts: _containers.RepeatedScalarFieldContainer[str]
    keep_history: _duration_pb2.Duration
    allow_unsandboxed: _containers.RepeatedScalarFieldContainer[str]
    allow_mounts: _containers.RepeatedCompositeFieldContainer[AllowedMount]
    time_zone: str
    def __init__(self, pools: _Optional[_Iterable[_Union[PoolSpec, _Mapping]]] = ..., tenants: _Optional[_Iterable[_Union[TenantSpec, _Mapping]]] = ..., policy: _Optional[_Union[PolicySpec, _Mapping]] = ..., systems: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., between_pools_gbytes_per_s_per_chip: _Optional[float] = ..., allow_commands: _Optional[_Iterable[str]] = ..., allow_hosts: _Optional[_Iterable[str]] = ..., keep_history: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., allow_unsandboxed: _Optional[_Iterable[str]] = ..., allow_mounts: _Optional[_Iterable[_Union[AllowedMount, _Mapping]]] = ..., time_zone: _Optional[str] = ...) -> None: ...

class AllowedMount(_message.Message):
    __slots__ = ("path", "writable", "tenants")
    PATH_FIELD_NUMBER: _ClassVar[int]
    WRITABLE_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    path: str
    writable: bool
    tenants: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, path: _Optional[str] = ..., writable: _Optional[bool] = ..., tenants: _Optional[_Iterable[str]] = ...) -> None: ...

class PoolSpec(_message.Message):
    __slots__ = ("name", "system", "chips", "chips_per_pod", "oversubscription", "nic_gbps_per_chip", "price_per_chip_hour", "purchase_price_per_chip", "life_years", "price_per_kwh", "pue", "spares", "pod_sizes", "driver", "nodes", "partition", "gres", "work_dir", "containers")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_PER_POD_FIELD_NUMBER: _ClassVar[int]
    OVERSUBSCRIPTION_FIELD_NUMBER: _ClassVar[int]
    NIC_GBPS_PER_CHIP_FIELD_NUMBER: _ClassVar[int]
    PRICE_PER_CHIP_HOUR_FIELD_NUMBER: _ClassVar[int]
    PURCHASE_PRICE_PER_CHIP_FIELD_NUMBER: _ClassVar[int]
    LIFE_YEARS_FIELD_NUMBER: _ClassVar[int]
    PRICE_PER_KWH_FIELD_NUMBER: _ClassVar[int]
    PUE_FIELD_NUMBER: _ClassVar[int]
    SPARES_FIELD_NUMBER: _ClassVar[int]
    POD_SIZES_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    GRES_FIELD_NUMBER: _ClassVar[int]
    WORK_DIR_FIELD_NUMBER: _ClassVar[int]
    CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    system: str
    chips: int
    chips_per_pod: int
    oversubscription: float
    nic_gbps_per_chip: float
    price_per_chip_hour: float
    purchase_price_per_chip: float
    life_years: float
    price_per_kwh: float
    pue: float
    spares: int
    pod_sizes: _containers.RepeatedScalarFieldContainer[int]
    driver: str
    nodes: _containers.RepeatedCompositeFieldContainer[NodeSpec]
    partition: str
    gres: str
    work_dir: str
    containers: str
    def __init__(self, name: _Optional[str] = ..., system: _Optional[str] = ..., chips: _Optional[int] = ..., chips_per_pod: _Optional[int] = ..., oversubscription: _Optional[float] = ..., nic_gbps_per_chip: _Optional[float] = ..., price_per_chip_hour: _Optional[float] = ..., purchase_price_per_chip: _Optional[float] = ..., life_years: _Optional[float] = ..., price_per_kwh: _Optional[float] = ..., pue: _Optional[float] = ..., spares: _Optional[int] = ..., pod_sizes: _Optional[_Iterable[int]] = ..., driver: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[NodeSpec, _Mapping]]] = ..., partition: _Optional[str] = ..., gres: _Optional[str] = ..., work_dir: _Optional[str] = ..., containers: _Optional[str] = ...) -> None: ...

class NodeSpec(_message.Message):
    __slots__ = ("name", "chips", "cpus", "memory", "switch", "devices")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    SWITCH_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    name: str
    chips: int
    cpus: int
    memory: int
    switch: str
    devices: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., chips: _Optional[int] = ..., cpus: _Optional[int] = ..., memory: _Optional[int] = ..., switch: _Optional[str] = ..., devices: _Optional[_Iterable[str]] = ...) -> None: ...

class TenantSpec(_message.Message):
    __slots__ = ("name", "quota", "pool_quota", "limit", "pool_limit", "max_priority", "weight", "storage", "account", "qos", "monthly_budget", "parent", "limit_per_user", "max_time_limit")
    class PoolQuotaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class PoolLimitEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    POOL_QUOTA_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    POOL_LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    STORAGE_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    QOS_FIELD_NUMBER: _ClassVar[int]
    MONTHLY_BUDGET_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_PER_USER_FIELD_NUMBER: _ClassVar[int]
    MAX_TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    name: str
    quota: int
    pool_quota: _containers.ScalarMap[str, int]
    limit: int
    pool_limit: _containers.ScalarMap[str, int]
    max_priority: int
    weight: float
    storage: int
    account: str
    qos: str
    monthly_budget: BudgetSpec
    parent: str
    limit_per_user: int
    max_time_limit: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., quota: _Optional[int] = ..., pool_quota: _Optional[_Mapping[str, int]] = ..., limit: _Optional[int] = ..., pool_limit: _Optional[_Mapping[str, int]] = ..., max_priority: _Optional[int] = ..., weight: _Optional[float] = ..., storage: _Optional[int] = ..., account: _Optional[str] = ..., qos: _Optional[str] = ..., monthly_budget: _Optional[_Union[BudgetSpec, _Mapping]] = ..., parent: _Optional[str] = ..., limit_per_user: _Optional[int] = ..., max_time_limit: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class BudgetSpec(_message.Message):
    __slots__ = ("chip_hours", "cost", "warn_at")
    CHIP_HOURS_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    WARN_AT_FIELD_NUMBER: _ClassVar[int]
    chip_hours: float
    cost: float
    warn_at: float
    def __init__(self, chip_hours: _Optional[float] = ..., cost: _Optional[float] = ..., warn_at: _Optional[float] = ...) -> None: ...

class PolicySpec(_message.Message):
    __slots__ = ("placement", "backfill", "ageing", "fair_share_half_life", "patience", "recovery_deadline", "expected_failure_rate", "warm_spares", "tiered_checkpoints", "step_watchdog", "early_drain", "max_grace", "rebalance_after", "sizing")
    class Placement(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PLACEMENT_UNSPECIFIED: _ClassVar[PolicySpec.Placement]
        PLACEMENT_PREDICTED: _ClassVar[PolicySpec.Placement]
        PLACEMENT_BEST_FIT: _ClassVar[PolicySpec.Placement]
        PLACEMENT_FIRST_FIT: _ClassVar[PolicySpec.Placement]
    PLACEMENT_UNSPECIFIED: PolicySpec.Placement
    PLACEMENT_PREDICTED: PolicySpec.Placement
    PLACEMENT_BEST_FIT: PolicySpec.Placement
    PLACEMENT_FIRST_FIT: PolicySpec.Placement
    class Sizing(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SIZING_UNSPECIFIED: _ClassVar[PolicySpec.Sizing]
        SIZING_JOINT: _ClassVar[PolicySpec.Sizing]
        SIZING_GREEDY: _ClassVar[PolicySpec.Sizing]
    SIZING_UNSPECIFIED: PolicySpec.Sizing
    SIZING_JOINT: PolicySpec.Sizing
    SIZING_GREEDY: PolicySpec.Sizing
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    BACKFILL_FIELD_NUMBER: _ClassVar[int]
    AGEING_FIELD_NUMBER: _ClassVar[int]
    FAIR_SHARE_HALF_LIFE_FIELD_NUMBER: _ClassVar[int]
    PATIENCE_FIELD_NUMBER: _ClassVar[int]
    RECOVERY_DEADLINE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FAILURE_RATE_FIELD_NUMBER: _ClassVar[int]
    WARM_SPARES_FIELD_NUMBER: _ClassVar[int]
    TIERED_CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    STEP_WATCHDOG_FIELD_NUMBER: _ClassVar[int]
    EARLY_DRAIN_FIELD_NUMBER: _ClassVar[int]
    MAX_GRACE_FIELD_NUMBER: _ClassVar[int]
    REBALANCE_AFTER_FIELD_NUMBER: _ClassVar[int]
    SIZING_FIELD_NUMBER: _ClassVar[int]
    placement: PolicySpec.Placement
    backfill: bool
    ageing: _duration_pb2.Duration
    fair_share_half_life: _duration_pb2.Duration
    patience: float
    recovery_deadline: _duration_pb2.Duration
    expected_failure_rate: float
    warm_spares: bool
    tiered_checkpoints: bool
    step_watchdog: bool
    early_drain: bool
    max_grace: _duration_pb2.Duration
    rebalance_after: _duration_pb2.Duration
    sizing: PolicySpec.Sizing
    def __init__(self, placement: _Optional[_Union[PolicySpec.Placement, str]] = ..., backfill: _Optional[bool] = ..., ageing: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., fair_share_half_life: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., patience: _Optional[float] = ..., recovery_deadline: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., expected_failure_rate: _Optional[float] = ..., warm_spares: _Optional[bool] = ..., tiered_checkpoints: _Optional[bool] = ..., step_watchdog: _Optional[bool] = ..., early_drain: _Optional[bool] = ..., max_grace: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., rebalance_after: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., sizing: _Optional[_Union[PolicySpec.Sizing, str]] = ...) -> None: ...

class ApplyClusterRequest(_message.Message):
    __slots__ = ("spec", "validate_only", "etag", "confirm")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    ETAG_FIELD_NUMBER: _ClassVar[int]
    CONFIRM_FIELD_NUMBER: _ClassVar[int]
    spec: ClusterSpec
    validate_only: bool
    etag: str
    confirm: bool
    def __init__(self, spec: _Optional[_Union[ClusterSpec, _Mapping]] = ..., validate_only: _Optional[bool] = ..., etag: _Optional[str] = ..., confirm: _Optional[bool] = ...) -> None: ...

class ClusterChange(_message.Message):
    __slots__ = ("changes", "applied", "warnings")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    APPLIED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedScalarFieldContainer[str]
    applied: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, changes: _Optional[_Iterable[str]] = ..., applied: _Optional[bool] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class HoldSpec(_message.Message):
    __slots__ = ("targets", "mode", "starts_in", "duration", "note", "at", "until")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[HoldSpec.Mode]
        MODE_CORDON: _ClassVar[HoldSpec.Mode]
        MODE_DRAIN: _ClassVar[HoldSpec.Mode]
        MODE_MAINTENANCE: _ClassVar[HoldSpec.Mode]
    MODE_UNSPECIFIED: HoldSpec.Mode
    MODE_CORDON: HoldSpec.Mode
    MODE_DRAIN: HoldSpec.Mode
    MODE_MAINTENANCE: HoldSpec.Mode
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    STARTS_IN_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    targets: _containers.RepeatedScalarFieldContainer[str]
    mode: HoldSpec.Mode
    starts_in: _duration_pb2.Duration
    duration: _duration_pb2.Duration
    note: str
    at: float
    until: float
    def __init__(self, targets: _Optional[_Iterable[str]] = ..., mode: _Optional[_Union[HoldSpec.Mode, str]] = ..., starts_in: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., note: _Optional[str] = ..., at: _Optional[float] = ..., until: _Optional[float] = ...) -> None: ...

class Hold(_message.Message):
    __slots__ = ("id", "spec", "chips", "start_s", "end_s", "running_jobs", "start_unix_s", "end_unix_s")
    ID_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    START_S_FIELD_NUMBER: _ClassVar[int]
    END_S_FIELD_NUMBER: _ClassVar[int]
    RUNNING_JOBS_FIELD_NUMBER: _ClassVar[int]
    START_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    END_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    id: str
    spec: HoldSpec
    chips: int
    start_s: float
    end_s: float
    running_jobs: _containers.RepeatedScalarFieldContainer[str]
    start_unix_s: float
    end_unix_s: float
    def __init__(self, id: _Optional[str] = ..., spec: _Optional[_Union[HoldSpec, _Mapping]] = ..., chips: _Optional[int] = ..., start_s: _Optional[float] = ..., end_s: _Optional[float] = ..., running_jobs: _Optional[_Iterable[str]] = ..., start_unix_s: _Optional[float] = ..., end_unix_s: _Optional[float] = ...) -> None: ...

class CreateHoldRequest(_message.Message):
    __slots__ = ("spec",)
    SPEC_FIELD_NUMBER: _ClassVar[int]
    spec: HoldSpec
    def __init__(self, spec: _Optional[_Union[HoldSpec, _Mapping]] = ...) -> None: ...

class ListHoldsRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListHoldsResponse(_message.Message):
    __slots__ = ("holds", "next_page_token")
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    holds: _containers.RepeatedCompositeFieldContainer[Hold]
    next_page_token: str
    def __init__(self, holds: _Optional[_Iterable[_Union[Hold, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteHoldRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class GetUsageRequest(_message.Message):
    __slots__ = ("since_s", "until_s", "from_unix_s", "to_unix_s", "month", "by", "monthly", "tenant", "page_size", "page_token")
    class By(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        BY_UNSPECIFIED: _ClassVar[GetUsageRequest.By]
        BY_TENANT: _ClassVar[GetUsageRequest.By]
        BY_USER: _ClassVar[GetUsageRequest.By]
        BY_JOB: _ClassVar[GetUsageRequest.By]
    BY_UNSPECIFIED: GetUsageRequest.By
    BY_TENANT: GetUsageRequest.By
    BY_USER: GetUsageRequest.By
    BY_JOB: GetUsageRequest.By
    SINCE_S_FIELD_NUMBER: _ClassVar[int]
    UNTIL_S_FIELD_NUMBER: _ClassVar[int]
    FROM_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    TO_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    MONTH_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    MONTHLY_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    since_s: float
    until_s: float
    from_unix_s: float
    to_unix_s: float
    month: str
    by: GetUsageRequest.By
    monthly: bool
    tenant: str
    page_size: int
    page_token: str
    def __init__(self, since_s: _Optional[float] = ..., until_s: _Optional[float] = ..., from_unix_s: _Optional[float] = ..., to_unix_s: _Optional[float] = ..., month: _Optional[str] = ..., by: _Optional[_Union[GetUsageRequest.By, str]] = ..., monthly: _Optional[bool] = ..., tenant: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class GetUsageResponse(_message.Message):
    __slots__ = ("usage", "next_page_token")
    USAGE_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    usage: _containers.RepeatedCompositeFieldContainer[Usage]
    next_page_token: str
    def __init__(self, usage: _Optional[_Iterable[_Union[Usage, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("tenant", "pool", "jobs", "chip_hours", "cost", "unpriced_chip_hours", "month", "user", "job", "job_name")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    CHIP_HOURS_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    UNPRICED_CHIP_HOURS_FIELD_NUMBER: _ClassVar[int]
    MONTH_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    JOB_NAME_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    pool: str
    jobs: int
    chip_hours: float
    cost: float
    unpriced_chip_hours: float
    month: str
    user: str
    job: str
    job_name: str
    def __init__(self, tenant: _Optional[str] = ..., pool: _Optional[str] = ..., jobs: _Optional[int] = ..., chip_hours: _Optional[float] = ..., cost: _Optional[float] = ..., unpriced_chip_hours: _Optional[float] = ..., month: _Optional[str] = ..., user: _Optional[str] = ..., job: _Optional[str] = ..., job_name: _Optional[str] = ...) -> None: ...

class RemovedTenant(_message.Message):
    __slots__ = ("id", "name", "removed_unix_s", "holdings")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REMOVED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    HOLDINGS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    removed_unix_s: float
    holdings: _containers.RepeatedCompositeFieldContainer[Holding]
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., removed_unix_s: _Optional[float] = ..., holdings: _Optional[_Iterable[_Union[Holding, _Mapping]]] = ...) -> None: ...

class Holding(_message.Message):
    __slots__ = ("kind", "count", "names")
    KIND_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    kind: str
    count: int
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, kind: _Optional[str] = ..., count: _Optional[int] = ..., names: _Optional[_Iterable[str]] = ...) -> None: ...

class ListRemovedTenantsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListRemovedTenantsResponse(_message.Message):
    __slots__ = ("tenants",)
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    tenants: _containers.RepeatedCompositeFieldContainer[RemovedTenant]
    def __init__(self, tenants: _Optional[_Iterable[_Union[RemovedTenant, _Mapping]]] = ...) -> None: ...

class RecoverTenantRequest(_message.Message):
    __slots__ = ("id", "into")
    ID_FIELD_NUMBER: _ClassVar[int]
    INTO_FIELD_NUMBER: _ClassVar[int]
    id: str
    into: str
    def __init__(self, id: _Optional[str] = ..., into: _Optional[str] = ...) -> None: ...

class DeleteRemovedTenantRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...
