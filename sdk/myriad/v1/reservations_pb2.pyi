import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ReservationSpec(_message.Message):
    __slots__ = ("tenant", "pool", "chips", "starts_in", "duration", "at", "until", "note")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    STARTS_IN_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    pool: str
    chips: int
    starts_in: _duration_pb2.Duration
    duration: _duration_pb2.Duration
    at: float
    until: float
    note: str
    def __init__(self, tenant: _Optional[str] = ..., pool: _Optional[str] = ..., chips: _Optional[int] = ..., starts_in: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., at: _Optional[float] = ..., until: _Optional[float] = ..., note: _Optional[str] = ...) -> None: ...

class Reservation(_message.Message):
    __slots__ = ("id", "tenant", "pool", "chips", "is_active", "start_unix_s", "end_unix_s", "start_s", "end_s", "targets", "chips_leased", "chips_out_of_service", "running_jobs", "note")
    ID_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    CHIPS_FIELD_NUMBER: _ClassVar[int]
    IS_ACTIVE_FIELD_NUMBER: _ClassVar[int]
    START_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    END_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    START_S_FIELD_NUMBER: _ClassVar[int]
    END_S_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    CHIPS_LEASED_FIELD_NUMBER: _ClassVar[int]
    CHIPS_OUT_OF_SERVICE_FIELD_NUMBER: _ClassVar[int]
    RUNNING_JOBS_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    id: str
    tenant: str
    pool: str
    chips: int
    is_active: bool
    start_unix_s: float
    end_unix_s: float
    start_s: float
    end_s: float
    targets: _containers.RepeatedScalarFieldContainer[str]
    chips_leased: int
    chips_out_of_service: int
    running_jobs: _containers.RepeatedScalarFieldContainer[str]
    note: str
    def __init__(self, id: _Optional[str] = ..., tenant: _Optional[str] = ..., pool: _Optional[str] = ..., chips: _Optional[int] = ..., is_active: _Optional[bool] = ..., start_unix_s: _Optional[float] = ..., end_unix_s: _Optional[float] = ..., start_s: _Optional[float] = ..., end_s: _Optional[float] = ..., targets: _Optional[_Iterable[str]] = ..., chips_leased: _Optional[int] = ..., chips_out_of_service: _Optional[int] = ..., running_jobs: _Optional[_Iterable[str]] = ..., note: _Optional[str] = ...) -> None: ...

class CreateReservationRequest(_message.Message):
    __slots__ = ("spec",)
    SPEC_FIELD_NUMBER: _ClassVar[int]
    spec: ReservationSpec
    def __init__(self, spec: _Optional[_Union[ReservationSpec, _Mapping]] = ...) -> None: ...

class ListReservationsRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListReservationsResponse(_message.Message):
    __slots__ = ("reservations", "next_page_token")
    RESERVATIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    reservations: _containers.RepeatedCompositeFieldContainer[Reservation]
    next_page_token: str
    def __init__(self, reservations: _Optional[_Iterable[_Union[Reservation, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteReservationRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...
