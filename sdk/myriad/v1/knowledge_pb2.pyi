from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class KnowledgeBase(_message.Message):
    __slots__ = ("name", "tenant", "documents", "passages", "embedded_passages", "embedder", "embedder_version", "size_bytes", "updated_unix_s", "problem", "apps")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    PASSAGES_FIELD_NUMBER: _ClassVar[int]
    EMBEDDED_PASSAGES_FIELD_NUMBER: _ClassVar[int]
    EMBEDDER_FIELD_NUMBER: _ClassVar[int]
    EMBEDDER_VERSION_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    UPDATED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    APPS_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    documents: int
    passages: int
    embedded_passages: int
    embedder: str
    embedder_version: str
    size_bytes: int
    updated_unix_s: float
    problem: str
    apps: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., documents: _Optional[int] = ..., passages: _Optional[int] = ..., embedded_passages: _Optional[int] = ..., embedder: _Optional[str] = ..., embedder_version: _Optional[str] = ..., size_bytes: _Optional[int] = ..., updated_unix_s: _Optional[float] = ..., problem: _Optional[str] = ..., apps: _Optional[_Iterable[str]] = ...) -> None: ...

class Document(_message.Message):
    __slots__ = ("source", "origin", "digest", "size_bytes", "passages", "problem", "updated_unix_s", "notice", "encoding", "outdated")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    PASSAGES_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    UPDATED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    OUTDATED_FIELD_NUMBER: _ClassVar[int]
    source: str
    origin: str
    digest: str
    size_bytes: int
    passages: int
    problem: str
    updated_unix_s: float
    notice: str
    encoding: str
    outdated: bool
    def __init__(self, source: _Optional[str] = ..., origin: _Optional[str] = ..., digest: _Optional[str] = ..., size_bytes: _Optional[int] = ..., passages: _Optional[int] = ..., problem: _Optional[str] = ..., updated_unix_s: _Optional[float] = ..., notice: _Optional[str] = ..., encoding: _Optional[str] = ..., outdated: _Optional[bool] = ...) -> None: ...

class Passage(_message.Message):
    __slots__ = ("source", "place", "text", "score")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    source: str
    place: str
    text: str
    score: float
    def __init__(self, source: _Optional[str] = ..., place: _Optional[str] = ..., text: _Optional[str] = ..., score: _Optional[float] = ...) -> None: ...

class ListKnowledgeBasesRequest(_message.Message):
    __slots__ = ("tenant",)
    TENANT_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    def __init__(self, tenant: _Optional[str] = ...) -> None: ...

class ListKnowledgeBasesResponse(_message.Message):
    __slots__ = ("bases",)
    BASES_FIELD_NUMBER: _ClassVar[int]
    bases: _containers.RepeatedCompositeFieldContainer[KnowledgeBase]
    def __init__(self, bases: _Optional[_Iterable[_Union[KnowledgeBase, _Mapping]]] = ...) -> None: ...

class GetKnowledgeBaseRequest(_message.Message):
    __slots__ = ("base", "tenant")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class DeleteKnowledgeBaseRequest(_message.Message):
    __slots__ = ("base", "tenant")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class ListDocumentsRequest(_message.Message):
    __slots__ = ("base", "tenant", "page_size", "page_token")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    page_size: int
    page_token: str
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListDocumentsResponse(_message.Message):
    __slots__ = ("documents", "next_page_token")
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    documents: _containers.RepeatedCompositeFieldContainer[Document]
    next_page_token: str
    def __init__(self, documents: _Optional[_Iterable[_Union[Document, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class AddDocumentsRequest(_message.Message):
    __slots__ = ("base", "tenant", "documents")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    documents: _containers.RepeatedCompositeFieldContainer[NewDocument]
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ..., documents: _Optional[_Iterable[_Union[NewDocument, _Mapping]]] = ...) -> None: ...

class NewDocument(_message.Message):
    __slots__ = ("source", "origin", "content", "digest", "encoding")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    source: str
    origin: str
    content: bytes
    digest: str
    encoding: str
    def __init__(self, source: _Optional[str] = ..., origin: _Optional[str] = ..., content: _Optional[bytes] = ..., digest: _Optional[str] = ..., encoding: _Optional[str] = ...) -> None: ...

class AddDocumentsResponse(_message.Message):
    __slots__ = ("documents",)
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    documents: _containers.RepeatedCompositeFieldContainer[Document]
    def __init__(self, documents: _Optional[_Iterable[_Union[Document, _Mapping]]] = ...) -> None: ...

class UploadDocumentPartRequest(_message.Message):
    __slots__ = ("tenant", "digest", "offset", "data")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    digest: str
    offset: int
    data: bytes
    def __init__(self, tenant: _Optional[str] = ..., digest: _Optional[str] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class UploadDocumentPartResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteDocumentsRequest(_message.Message):
    __slots__ = ("base", "tenant", "sources")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    sources: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ..., sources: _Optional[_Iterable[str]] = ...) -> None: ...

class DeleteDocumentsResponse(_message.Message):
    __slots__ = ("sources",)
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, sources: _Optional[_Iterable[str]] = ...) -> None: ...

class EmbedPassagesRequest(_message.Message):
    __slots__ = ("base", "tenant", "embedder")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    EMBEDDER_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    embedder: str
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ..., embedder: _Optional[str] = ...) -> None: ...

class EmbedPassagesResponse(_message.Message):
    __slots__ = ("knowledge_base", "embedded")
    KNOWLEDGE_BASE_FIELD_NUMBER: _ClassVar[int]
    EMBEDDED_FIELD_NUMBER: _ClassVar[int]
    knowledge_base: KnowledgeBase
    embedded: int
    def __init__(self, knowledge_base: _Optional[_Union[KnowledgeBase, _Mapping]] = ..., embedded: _Optional[int] = ...) -> None: ...

class SearchPassagesRequest(_message.Message):
    __slots__ = ("base", "tenant", "query", "limit")
    BASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    base: str
    tenant: str
    query: str
    limit: int
    def __init__(self, base: _Optional[str] = ..., tenant: _Optional[str] = ..., query: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class SearchPassagesResponse(_message.Message):
    __slots__ = ("passages", "notice")
    PASSAGES_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    passages: _containers.RepeatedCompositeFieldContainer[Passage]
    notice: str
    def __init__(self, passages: _Optional[_Iterable[_Union[Passage, _Mapping]]] = ..., notice: _Optional[str] = ...) -> None: ...
