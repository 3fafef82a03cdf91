from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListJobFilesRequest(_message.Message):
    __slots__ = ("id", "path", "page_token")
    ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    id: str
    path: str
    page_token: str
    def __init__(self, id: _Optional[str] = ..., path: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListJobFilesResponse(_message.Message):
    __slots__ = ("job_id", "is_stopping", "top", "files", "next_page_token")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    IS_STOPPING_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    is_stopping: bool
    top: bytes
    files: _containers.RepeatedCompositeFieldContainer[JobFile]
    next_page_token: str
    def __init__(self, job_id: _Optional[str] = ..., is_stopping: _Optional[bool] = ..., top: _Optional[bytes] = ..., files: _Optional[_Iterable[_Union[JobFile, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class JobFile(_message.Message):
    __slots__ = ("path", "size_bytes", "modified_ns", "mode", "link")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_NS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    size_bytes: int
    modified_ns: int
    mode: int
    link: bytes
    def __init__(self, path: _Optional[bytes] = ..., size_bytes: _Optional[int] = ..., modified_ns: _Optional[int] = ..., mode: _Optional[int] = ..., link: _Optional[bytes] = ...) -> None: ...

class ReadJobFilesRequest(_message.Message):
    __slots__ = ("id", "paths", "offset")
    ID_FIELD_NUMBER: _ClassVar[int]
    PATHS_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    id: str
    paths: _containers.RepeatedScalarFieldContainer[bytes]
    offset: int
    def __init__(self, id: _Optional[str] = ..., paths: _Optional[_Iterable[bytes]] = ..., offset: _Optional[int] = ...) -> None: ...

class ReadJobFilesResponse(_message.Message):
    __slots__ = ("chunks",)
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    chunks: _containers.RepeatedCompositeFieldContainer[JobFileChunk]
    def __init__(self, chunks: _Optional[_Iterable[_Union[JobFileChunk, _Mapping]]] = ...) -> None: ...

class JobFileChunk(_message.Message):
    __slots__ = ("data", "size_bytes", "modified_ns", "is_gone")
    DATA_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MODIFIED_NS_FIELD_NUMBER: _ClassVar[int]
    IS_GONE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    size_bytes: int
    modified_ns: int
    is_gone: bool
    def __init__(self, data: _Optional[bytes] = ..., size_bytes: _Optional[int] = ..., modified_ns: _Optional[int] = ..., is_gone: _Optional[bool] = ...) -> None: ...

class DeleteJobFilesRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class DeletedJobFiles(_message.Message):
    __slots__ = ("job_id", "is_stopping", "freed_bytes")
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    IS_STOPPING_FIELD_NUMBER: _ClassVar[int]
    FREED_BYTES_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    is_stopping: bool
    freed_bytes: int
    def __init__(self, job_id: _Optional[str] = ..., is_stopping: _Optional[bool] = ..., freed_bytes: _Optional[int] = ...) -> None: ...
