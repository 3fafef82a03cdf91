"""The calls about apps and runs, for both clients."""

import secrets
from collections.abc import Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from myriad.apps import App, AppSource, Run, RunEvent, RunState
from myriad.client.call import Call, Methods, one
from myriad.errors import InvalidInput, MyriadError
from myriad.v1 import apps_pb2

call = Methods(apps_pb2).call


def deploy(source: AppSource, tenant: str | None, validate_only: bool) -> Call[App]:
    return call("DeployApp", one(App), source=source, tenant=tenant, validate_only=validate_only)


def start(
    app: str, inputs: Mapping[str, Any], conversation: str | None, tenant: str | None
) -> Call[Run]:
    try:
        data = to_jsonable_python(inputs)
    except PydanticSerializationError as error:
        raise InvalidInput(f"inputs: should be JSON data. {error}") from None
    given = {"app": app, "inputs": data, "conversation": conversation, "tenant": tenant}
    return call("StartRun", one(Run), request_id=secrets.token_hex(16), **given)


def watch(run_id: str, until_waiting: bool) -> Call[RunEvent]:
    return call("WatchRun", one(RunEvent), id=run_id, until_waiting=until_waiting)


def unless_failed(run: Run) -> Run:
    if run.state is RunState.FAILED:
        raise MyriadError(f"{run.id} failed. {run.reason}", "RUN_FAILED")
    return run
