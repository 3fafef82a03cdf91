from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class JoinNodeRequest(_message.Message):
    __slots__ = ("pool", "name", "versions", "identity", "network_id")
    POOL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    NETWORK_ID_FIELD_NUMBER: _ClassVar[int]
    pool: str
    name: str
    versions: str
    identity: str
    network_id: str
    def __init__(self, pool: _Optional[str] = ..., name: _Optional[str] = ..., versions: _Optional[str] = ..., identity: _Optional[str] = ..., network_id: _Optional[str] = ...) -> None: ...

class JoinTicket(_message.Message):
    __slots__ = ("ray_address", "ray_token", "ray_authority", "namespace", "system", "stack", "device_variable", "device_names")
    RAY_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    RAY_TOKEN_FIELD_NUMBER: _ClassVar[int]
    RAY_AUTHORITY_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    STACK_FIELD_NUMBER: _ClassVar[int]
    DEVICE_VARIABLE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_NAMES_FIELD_NUMBER: _ClassVar[int]
    ray_address: str
    ray_token: str
    ray_authority: str
    namespace: str
    system: str
    stack: str
    device_variable: str
    device_names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ray_address: _Optional[str] = ..., ray_token: _Optional[str] = ..., ray_authority: _Optional[str] = ..., namespace: _Optional[str] = ..., system: _Optional[str] = ..., stack: _Optional[str] = ..., device_variable: _Optional[str] = ..., device_names: _Optional[_Iterable[str]] = ...) -> None: ...

class ConfirmNodeRequest(_message.Message):
    __slots__ = ("ray_id",)
    RAY_ID_FIELD_NUMBER: _ClassVar[int]
    ray_id: str
    def __init__(self, ray_id: _Optional[str] = ...) -> None: ...

class JoinedNode(_message.Message):
    __slots__ = ("name", "address")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    name: str
    address: str
    def __init__(self, name: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...

class LeaveNodeRequest(_message.Message):
    __slots__ = ("ray_id",)
    RAY_ID_FIELD_NUMBER: _ClassVar[int]
    ray_id: str
    def __init__(self, ray_id: _Optional[str] = ...) -> None: ...

class LeaveNodeResponse(_message.Message):
    __slots__ = ("job_ids",)
    JOB_IDS_FIELD_NUMBER: _ClassVar[int]
    job_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job_ids: _Optional[_Iterable[str]] = ...) -> None: ...
