"""The Myriad SDK.

    client = myriad.Client()
    job = client.submit("job.yaml")
    print(client.wait(job.id).state)

Names are imported on first use, so that code which needs only a spec does not load gRPC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from myriad.errors import (
    Conflict,
    DeadlineExceeded,
    InvalidInput,
    MyriadError,
    NotFound,
    Overloaded,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
)
from myriad.reporting import report

if TYPE_CHECKING:
    from myriad.access import AuditEntry, Caller, Confirmation, NewToken, Secret, Token, TokenState
    from myriad.apps import (
        App,
        AppBlock,
        AppSource,
        AppVersion,
        Citation,
        Run,
        RunEvent,
        RunState,
        RunStep,
        Turn,
    )
    from myriad.client.clients import AsyncClient, Client
    from myriad.cluster import (
        Cluster,
        ClusterChange,
        Hold,
        Holding,
        NodeStatus,
        PoolStatus,
        RemovedTenant,
        TenantStatus,
        Usage,
    )
    from myriad.files.text import using_encoding
    from myriad.hardware import Finding, HardwareEvent, InjectedFault
    from myriad.knowledge import (
        Document,
        DocumentProblem,
        Indexed,
        KnowledgeBase,
        Passage,
        Passages,
    )
    from myriad.registry import (
        DatasetVersion,
        ModelVersion,
        RemoteModel,
        StoredFile,
        Transfer,
        TuningRecord,
    )
    from myriad.replies import (
        Embeddings,
        Endpoint,
        ExtraFields,
        ModelUsage,
        Piece,
        Reply,
        TokenLogprob,
        TokenUsage,
        ToolCall,
    )
    from myriad.resources import (
        Cause,
        Defragmentation,
        DeletedFiles,
        EventType,
        Explanation,
        Job,
        JobEvent,
        JobState,
        Move,
        Plan,
        PoolShare,
        PulledFiles,
        Refusal,
        Role,
        StagePlan,
        StepMetrics,
        TrayShare,
    )
    from myriad.routes import Route, RouteModelStatus
    from myriad.specs.any_job import JobSpec
    from myriad.specs.cluster import (
        ClusterSpec,
        FaultSpec,
        HoldSpec,
        PolicySpec,
        PoolSpec,
        TenantSpec,
    )
    from myriad.specs.jobs import (
        GangSpec,
        Layout,
        ModelSource,
        SimulatedFinetuneSpec,
        SimulatedServeSpec,
        Speculation,
        TrainSpec,
    )
    from myriad.specs.real_jobs import CommandSpec, FinetuneSpec, RealTrainSpec, ServeSpec
    from myriad.specs.routes import RouteModel, RouteSpec
    from myriad.specs.scaling import Autoscale, LatencyTarget

__all__ = [
    "App",
    "AppBlock",
    "AppSource",
    "AppVersion",
    "AsyncClient",
    "AuditEntry",
    "Autoscale",
    "Caller",
    "Cause",
    "Citation",
    "Client",
    "Cluster",
    "ClusterChange",
    "ClusterSpec",
    "CommandSpec",
    "Confirmation",
    "Conflict",
    "DatasetVersion",
    "DeadlineExceeded",
    "Defragmentation",
    "DeletedFiles",
    "Document",
    "DocumentProblem",
    "Embeddings",
    "Endpoint",
    "EventType",
    "Explanation",
    "ExtraFields",
    "FaultSpec",
    "Finding",
    "FinetuneSpec",
    "GangSpec",
    "HardwareEvent",
    "Hold",
    "HoldSpec",
    "Holding",
    "Indexed",
    "InjectedFault",
    "InvalidInput",
    "Job",
    "JobEvent",
    "JobSpec",
    "JobState",
    "KnowledgeBase",
    "LatencyTarget",
    "Layout",
    "ModelSource",
    "ModelUsage",
    "ModelVersion",
    "Move",
    "MyriadError",
    "NewToken",
    "NodeStatus",
    "NotFound",
    "Overloaded",
    "Passage",
    "Passages",
    "PermissionDenied",
    "Piece",
    "Plan",
    "PolicySpec",
    "PoolShare",
    "PoolSpec",
    "PoolStatus",
    "PulledFiles",
    "RealTrainSpec",
    "Refusal",
    "RemoteModel",
    "RemovedTenant",
    "Reply",
    "Role",
    "Route",
    "RouteModel",
    "RouteModelStatus",
    "RouteSpec",
    "Run",
    "RunEvent",
    "RunState",
    "RunStep",
    "Secret",
    "ServeSpec",
    "SimulatedFinetuneSpec",
    "SimulatedServeSpec",
    "Speculation",
    "StagePlan",
    "StepMetrics",
    "StoredFile",
    "TenantSpec",
    "TenantStatus",
    "Token",
    "TokenLogprob",
    "TokenState",
    "TokenUsage",
    "ToolCall",
    "TrainSpec",
    "Transfer",
    "TrayShare",
    "TuningRecord",
    "Turn",
    "Unauthenticated",
    "Unavailable",
    "Usage",
    "report",
    "using_encoding",
]

_LIGHTEST_FIRST = (
    "files.text",
    "specs.jobs",
    "specs.real_jobs",
    "specs.any_job",
    "specs.cluster",
    "resources",
    "cluster",
    "hardware",
    "registry",
    "replies",
    "access",
    "apps",
    "knowledge",
    "specs.routes",
    "routes",
    "client.clients",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _LIGHTEST_FIRST:
            if value := getattr(import_module(f"myriad.{module}"), name, None):
                return value
    raise AttributeError(f"module 'myriad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
