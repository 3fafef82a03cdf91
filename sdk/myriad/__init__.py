"""The Myriad SDK.

    client = myriad.Client()
    job = client.submit("job.yaml")
    print(client.wait(job.id).state)

Names are imported on first use, so that code which needs only a spec does not load gRPC.
"""

# ruff: noqa: F403, F405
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

if TYPE_CHECKING:  # `__all__` says which of their names are public.
    from myriad.access import *
    from myriad.apps import *
    from myriad.client.clients import *
    from myriad.cluster import *
    from myriad.files.text import using_encoding
    from myriad.hardware import *
    from myriad.knowledge import *
    from myriad.registry import *
    from myriad.replies import *
    from myriad.resources import *
    from myriad.routes import *
    from myriad.specs.any_job import *
    from myriad.specs.cluster import *
    from myriad.specs.jobs import *
    from myriad.specs.programs import EngineSpec
    from myriad.specs.real_jobs import *
    from myriad.specs.routes import *
    from myriad.specs.scaling import *

__all__ = [
    "App",
    "AppBlock",
    "AppSource",
    "AppTool",
    "AppVersion",
    "AsyncClient",
    "AuditEntry",
    "Autoscale",
    "BudgetStatus",
    "Caller",
    "Cancellation",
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
    "EngineSpec",
    "EventType",
    "ExecResult",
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
    "JobSummary",
    "KnowledgeBase",
    "LatencyTarget",
    "Layout",
    "MergeRecord",
    "ModelSource",
    "ModelUsage",
    "ModelVersion",
    "Move",
    "MyriadError",
    "NewToken",
    "NodeStatus",
    "NotFound",
    "Observations",
    "ObservedRun",
    "Overloaded",
    "Passage",
    "Passages",
    "PermissionDenied",
    "Piece",
    "Plan",
    "PolicySpec",
    "PoolCorrections",
    "PoolShare",
    "PoolSpec",
    "PoolStatus",
    "PulledFiles",
    "RealTrainSpec",
    "Refusal",
    "RemoteModel",
    "RemovedTenant",
    "Reply",
    "Reservation",
    "ReservationSpec",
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
    "SizeChoice",
    "Sizing",
    "Speculation",
    "StagePlan",
    "StepMetrics",
    "StoredFile",
    "TenantSpec",
    "TenantStatus",
    "Terminal",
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
