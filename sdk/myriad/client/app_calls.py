"""The calls about apps and runs, for both clients."""

import secrets
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, to_jsonable_python

from myriad.apps import App, AppSource, Run, RunEvent, RunState
from myriad.client.rpc import Call, Methods, one
from myriad.errors import InvalidInput, MyriadError
from myriad.v1 import apps_pb2
from myriad.validation import NOT_PLAIN_DATA, Spec, validate

T = TypeVar("T", bound="StartOptions")

call = Methods(apps_pb2).call


def deploy(source: AppSource, tenant: str | None, validate_only: bool) -> Call[App]:
    return call("DeployApp", one(App), source=source, tenant=tenant, validate_only=validate_only)


class StartOptions(Spec):
    conversation: str | None = None
    tenant: str | None = None


class RunOptions(StartOptions):
    timeout_s: float | None = None


def split(
    inputs: Mapping[str, Any] | None, keywords: Mapping[str, Any], options: type[T]
) -> tuple[Mapping[str, Any], T]:
    """Keywords are all inputs or all options, so that no option can ever hide an app's input."""
    return (keywords, options()) if inputs is None else (inputs, validate(options, keywords))


def start(app: str, inputs: Mapping[str, Any], options: StartOptions) -> Call[Run]:
    try:
        data = to_jsonable_python(inputs)
    except PydanticSerializationError:
        raise InvalidInput(f"inputs: {NOT_PLAIN_DATA}.") from None
    given = {"conversation": options.conversation, "tenant": options.tenant}
    request_id = secrets.token_hex(16)
    return call("StartRun", one(Run), app=app, inputs=data, request_id=request_id, **given)


def watch(run_id: str, until_waiting: bool) -> Call[RunEvent]:
    return call("WatchRun", one(RunEvent), id=run_id, until_waiting=until_waiting)


def unless_failed(run: Run) -> Run:
    if run.state is RunState.FAILED:
        raise MyriadError(f"{run.id} failed. {run.reason}", "RUN_FAILED")
    return run
