from myriad.v1 import inference_pb2 as _inference_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RUN_STATE_UNSPECIFIED: _ClassVar[RunState]
    RUN_STATE_RUNNING: _ClassVar[RunState]
    RUN_STATE_WAITING: _ClassVar[RunState]
    RUN_STATE_SUCCEEDED: _ClassVar[RunState]
    RUN_STATE_FAILED: _ClassVar[RunState]
    RUN_STATE_REJECTED: _ClassVar[RunState]
    RUN_STATE_CANCELLED: _ClassVar[RunState]
    RUN_STATE_SKIPPED: _ClassVar[RunState]
RUN_STATE_UNSPECIFIED: RunState
RUN_STATE_RUNNING: RunState
RUN_STATE_WAITING: RunState
RUN_STATE_SUCCEEDED: RunState
RUN_STATE_FAILED: RunState
RUN_STATE_REJECTED: RunState
RUN_STATE_CANCELLED: RunState
RUN_STATE_SKIPPED: RunState

class AppSource(_message.Message):
    __slots__ = ("spec_json", "files")
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    SPEC_JSON_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    spec_json: str
    files: _containers.ScalarMap[str, bytes]
    def __init__(self, spec_json: _Optional[str] = ..., files: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class DeployAppRequest(_message.Message):
    __slots__ = ("source", "tenant", "validate_only")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    source: AppSource
    tenant: str
    validate_only: bool
    def __init__(self, source: _Optional[_Union[AppSource, _Mapping]] = ..., tenant: _Optional[str] = ..., validate_only: _Optional[bool] = ...) -> None: ...

class AppRequest(_message.Message):
    __slots__ = ("name", "tenant")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class GetAppRequest(_message.Message):
    __slots__ = ("name", "tenant", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    version: int
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class ListAppsRequest(_message.Message):
    __slots__ = ("tenant",)
    TENANT_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    def __init__(self, tenant: _Optional[str] = ...) -> None: ...

class ListAppsResponse(_message.Message):
    __slots__ = ("apps",)
    APPS_FIELD_NUMBER: _ClassVar[int]
    apps: _containers.RepeatedCompositeFieldContainer[App]
    def __init__(self, apps: _Optional[_Iterable[_Union[App, _Mapping]]] = ...) -> None: ...

class RollBackAppRequest(_message.Message):
    __slots__ = ("name", "tenant", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    version: int
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class App(_message.Message):
    __slots__ = ("name", "tenant", "version", "description", "url", "inputs_json", "output_json", "chat_input", "blocks", "versions", "tools", "user")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    INPUTS_JSON_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_JSON_FIELD_NUMBER: _ClassVar[int]
    CHAT_INPUT_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    version: int
    description: str
    url: str
    inputs_json: str
    output_json: str
    chat_input: str
    blocks: _containers.RepeatedCompositeFieldContainer[AppBlock]
    versions: _containers.RepeatedCompositeFieldContainer[AppVersion]
    tools: _containers.RepeatedCompositeFieldContainer[AppTool]
    user: str
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., version: _Optional[int] = ..., description: _Optional[str] = ..., url: _Optional[str] = ..., inputs_json: _Optional[str] = ..., output_json: _Optional[str] = ..., chat_input: _Optional[str] = ..., blocks: _Optional[_Iterable[_Union[AppBlock, _Mapping]]] = ..., versions: _Optional[_Iterable[_Union[AppVersion, _Mapping]]] = ..., tools: _Optional[_Iterable[_Union[AppTool, _Mapping]]] = ..., user: _Optional[str] = ...) -> None: ...

class AppTool(_message.Message):
    __slots__ = ("name", "source", "description", "changes_things")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    CHANGES_THINGS_FIELD_NUMBER: _ClassVar[int]
    name: str
    source: str
    description: str
    changes_things: bool
    def __init__(self, name: _Optional[str] = ..., source: _Optional[str] = ..., description: _Optional[str] = ..., changes_things: _Optional[bool] = ...) -> None: ...

class AppBlock(_message.Message):
    __slots__ = ("name", "type", "needs", "uses", "when")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    USES_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    needs: _containers.RepeatedScalarFieldContainer[str]
    uses: str
    when: str
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., needs: _Optional[_Iterable[str]] = ..., uses: _Optional[str] = ..., when: _Optional[str] = ...) -> None: ...

class AppVersion(_message.Message):
    __slots__ = ("version", "deployed_by", "deployed_unix_s", "live")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DEPLOYED_BY_FIELD_NUMBER: _ClassVar[int]
    DEPLOYED_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    version: int
    deployed_by: str
    deployed_unix_s: float
    live: bool
    def __init__(self, version: _Optional[int] = ..., deployed_by: _Optional[str] = ..., deployed_unix_s: _Optional[float] = ..., live: _Optional[bool] = ...) -> None: ...

class StartRunRequest(_message.Message):
    __slots__ = ("app", "tenant", "inputs_json", "conversation", "history", "request_id", "wait")
    APP_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_JSON_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    app: str
    tenant: str
    inputs_json: str
    conversation: str
    history: _containers.RepeatedCompositeFieldContainer[Turn]
    request_id: str
    wait: bool
    def __init__(self, app: _Optional[str] = ..., tenant: _Optional[str] = ..., inputs_json: _Optional[str] = ..., conversation: _Optional[str] = ..., history: _Optional[_Iterable[_Union[Turn, _Mapping]]] = ..., request_id: _Optional[str] = ..., wait: _Optional[bool] = ...) -> None: ...

class Turn(_message.Message):
    __slots__ = ("asked", "answered")
    ASKED_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    asked: str
    answered: str
    def __init__(self, asked: _Optional[str] = ..., answered: _Optional[str] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ListRunsRequest(_message.Message):
    __slots__ = ("app", "tenant", "state", "page_size", "page_token")
    APP_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    app: str
    tenant: str
    state: RunState
    page_size: int
    page_token: str
    def __init__(self, app: _Optional[str] = ..., tenant: _Optional[str] = ..., state: _Optional[_Union[RunState, str]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListRunsResponse(_message.Message):
    __slots__ = ("runs", "next_page_token")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[Run]
    next_page_token: str
    def __init__(self, runs: _Optional[_Iterable[_Union[Run, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class WatchRunRequest(_message.Message):
    __slots__ = ("id", "until_waiting")
    ID_FIELD_NUMBER: _ClassVar[int]
    UNTIL_WAITING_FIELD_NUMBER: _ClassVar[int]
    id: str
    until_waiting: bool
    def __init__(self, id: _Optional[str] = ..., until_waiting: _Optional[bool] = ...) -> None: ...

class DecideStepRequest(_message.Message):
    __slots__ = ("id", "step", "approve", "comment")
    ID_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    APPROVE_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    id: str
    step: str
    approve: bool
    comment: str
    def __init__(self, id: _Optional[str] = ..., step: _Optional[str] = ..., approve: _Optional[bool] = ..., comment: _Optional[str] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ("id", "app", "tenant", "version", "state", "reason", "inputs_json", "output_json", "text", "citations", "conversation", "started_by", "start_unix_s", "end_unix_s", "usage", "steps", "cut_off", "usage_estimated")
    ID_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    INPUTS_JSON_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_JSON_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CITATIONS_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    STARTED_BY_FIELD_NUMBER: _ClassVar[int]
    START_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    END_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    CUT_OFF_FIELD_NUMBER: _ClassVar[int]
    USAGE_ESTIMATED_FIELD_NUMBER: _ClassVar[int]
    id: str
    app: str
    tenant: str
    version: int
    state: RunState
    reason: str
    inputs_json: str
    output_json: str
    text: str
    citations: _containers.RepeatedCompositeFieldContainer[Citation]
    conversation: str
    started_by: str
    start_unix_s: float
    end_unix_s: float
    usage: _inference_pb2.TokenUsage
    steps: _containers.RepeatedCompositeFieldContainer[RunStep]
    cut_off: str
    usage_estimated: bool
    def __init__(self, id: _Optional[str] = ..., app: _Optional[str] = ..., tenant: _Optional[str] = ..., version: _Optional[int] = ..., state: _Optional[_Union[RunState, str]] = ..., reason: _Optional[str] = ..., inputs_json: _Optional[str] = ..., output_json: _Optional[str] = ..., text: _Optional[str] = ..., citations: _Optional[_Iterable[_Union[Citation, _Mapping]]] = ..., conversation: _Optional[str] = ..., started_by: _Optional[str] = ..., start_unix_s: _Optional[float] = ..., end_unix_s: _Optional[float] = ..., usage: _Optional[_Union[_inference_pb2.TokenUsage, _Mapping]] = ..., steps: _Optional[_Iterable[_Union[RunStep, _Mapping]]] = ..., cut_off: _Optional[str] = ..., usage_estimated: _Optional[bool] = ...) -> None: ...

class Citation(_message.Message):
    __slots__ = ("number", "source", "place", "text", "cited")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CITED_FIELD_NUMBER: _ClassVar[int]
    number: int
    source: str
    place: str
    text: str
    cited: bool
    def __init__(self, number: _Optional[int] = ..., source: _Optional[str] = ..., place: _Optional[str] = ..., text: _Optional[str] = ..., cited: _Optional[bool] = ...) -> None: ...

class RunStep(_message.Message):
    __slots__ = ("path", "type", "state", "reason", "input_json", "output_json", "attempts", "start_unix_s", "end_unix_s", "usage", "cut_off", "usage_estimated")
    PATH_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    INPUT_JSON_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_JSON_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    START_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    END_UNIX_S_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    CUT_OFF_FIELD_NUMBER: _ClassVar[int]
    USAGE_ESTIMATED_FIELD_NUMBER: _ClassVar[int]
    path: str
    type: str
    state: RunState
    reason: str
    input_json: str
    output_json: str
    attempts: int
    start_unix_s: float
    end_unix_s: float
    usage: _inference_pb2.TokenUsage
    cut_off: str
    usage_estimated: bool
    def __init__(self, path: _Optional[str] = ..., type: _Optional[str] = ..., state: _Optional[_Union[RunState, str]] = ..., reason: _Optional[str] = ..., input_json: _Optional[str] = ..., output_json: _Optional[str] = ..., attempts: _Optional[int] = ..., start_unix_s: _Optional[float] = ..., end_unix_s: _Optional[float] = ..., usage: _Optional[_Union[_inference_pb2.TokenUsage, _Mapping]] = ..., cut_off: _Optional[str] = ..., usage_estimated: _Optional[bool] = ...) -> None: ...

class RunEvent(_message.Message):
    __slots__ = ("text", "restart", "step", "run")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    text: str
    restart: bool
    step: RunStep
    run: Run
    def __init__(self, text: _Optional[str] = ..., restart: _Optional[bool] = ..., step: _Optional[_Union[RunStep, _Mapping]] = ..., run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...
