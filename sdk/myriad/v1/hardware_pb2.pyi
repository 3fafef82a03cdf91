import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class InspectHardwareRequest(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: str
    def __init__(self, target: _Optional[str] = ...) -> None: ...

class InspectHardwareResponse(_message.Message):
    __slots__ = ("report",)
    REPORT_FIELD_NUMBER: _ClassVar[int]
    report: _struct_pb2.Struct
    def __init__(self, report: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class ListHardwareEventsRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "target", "since_s")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    SINCE_S_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    target: str
    since_s: float
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., target: _Optional[str] = ..., since_s: _Optional[float] = ...) -> None: ...

class ListHardwareEventsResponse(_message.Message):
    __slots__ = ("events", "next_page_token")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[HardwareEvent]
    next_page_token: str
    def __init__(self, events: _Optional[_Iterable[_Union[HardwareEvent, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class HardwareEvent(_message.Message):
    __slots__ = ("sequence", "time_s", "origin", "severity", "message_id", "message", "action", "jobs", "unix_s")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_ID_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    UNIX_S_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    time_s: float
    origin: str
    severity: str
    message_id: str
    message: str
    action: str
    jobs: _containers.RepeatedScalarFieldContainer[str]
    unix_s: float
    def __init__(self, sequence: _Optional[int] = ..., time_s: _Optional[float] = ..., origin: _Optional[str] = ..., severity: _Optional[str] = ..., message_id: _Optional[str] = ..., message: _Optional[str] = ..., action: _Optional[str] = ..., jobs: _Optional[_Iterable[str]] = ..., unix_s: _Optional[float] = ...) -> None: ...

class DiagnoseRequest(_message.Message):
    __slots__ = ("subject",)
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    subject: str
    def __init__(self, subject: _Optional[str] = ...) -> None: ...

class DiagnoseResponse(_message.Message):
    __slots__ = ("findings",)
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    def __init__(self, findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("part", "cause", "evidence", "advice", "jobs", "cleared")
    PART_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    ADVICE_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    CLEARED_FIELD_NUMBER: _ClassVar[int]
    part: str
    cause: str
    evidence: _containers.RepeatedScalarFieldContainer[str]
    advice: str
    jobs: _containers.RepeatedScalarFieldContainer[str]
    cleared: bool
    def __init__(self, part: _Optional[str] = ..., cause: _Optional[str] = ..., evidence: _Optional[_Iterable[str]] = ..., advice: _Optional[str] = ..., jobs: _Optional[_Iterable[str]] = ..., cleared: _Optional[bool] = ...) -> None: ...

class InjectFaultRequest(_message.Message):
    __slots__ = ("spec",)
    SPEC_FIELD_NUMBER: _ClassVar[int]
    spec: FaultSpec
    def __init__(self, spec: _Optional[_Union[FaultSpec, _Mapping]] = ...) -> None: ...

class FaultSpec(_message.Message):
    __slots__ = ("target", "kind", "xid", "speed", "warning", "repair")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    XID_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    WARNING_FIELD_NUMBER: _ClassVar[int]
    REPAIR_FIELD_NUMBER: _ClassVar[int]
    target: str
    kind: str
    xid: int
    speed: float
    warning: _duration_pb2.Duration
    repair: _duration_pb2.Duration
    def __init__(self, target: _Optional[str] = ..., kind: _Optional[str] = ..., xid: _Optional[int] = ..., speed: _Optional[float] = ..., warning: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., repair: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class InjectedFault(_message.Message):
    __slots__ = ("pool", "kind", "part", "time_s", "repair_at_s")
    POOL_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    REPAIR_AT_S_FIELD_NUMBER: _ClassVar[int]
    pool: str
    kind: str
    part: str
    time_s: float
    repair_at_s: float
    def __init__(self, pool: _Optional[str] = ..., kind: _Optional[str] = ..., part: _Optional[str] = ..., time_s: _Optional[float] = ..., repair_at_s: _Optional[float] = ...) -> None: ...

class RepairRequest(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: str
    def __init__(self, target: _Optional[str] = ...) -> None: ...

class RepairResponse(_message.Message):
    __slots__ = ("repaired",)
    REPAIRED_FIELD_NUMBER: _ClassVar[int]
    repaired: _containers.RepeatedCompositeFieldContainer[InjectedFault]
    def __init__(self, repaired: _Optional[_Iterable[_Union[InjectedFault, _Mapping]]] = ...) -> None: ...
