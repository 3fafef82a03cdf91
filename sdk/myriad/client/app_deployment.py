"""Deploying an app, and first serving the models that it names by a hub id or a folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any

from myriad.apps import App, AppSource
from myriad.client.inference_calls import Inference
from myriad.client.model_launcher import ModelLauncher
from myriad.client.parts import Sender
from myriad.client.rpc import Methods, one
from myriad.errors import MyriadError, NotFound
from myriad.registry import Progress
from myriad.specs.apps import GivenApp, entry, lines_of, load_app, spec_file
from myriad.v1 import apps_pb2
from myriad.validation import field_name

_call = Methods(apps_pb2).call
# The server starts each tool's process, to ask what it offers.
_DEPLOY_S = 300.0


def deploy(
    sender: Sender,
    app: GivenApp,
    tenant: str | None,
    validate_only: bool,
    progress: Progress | None,
) -> App:
    def send(source: AppSource) -> App:
        fields = {"source": source, "tenant": tenant, "validate_only": validate_only}
        return sender.send(_call("DeployApp", one(App), **fields).within(_DEPLOY_S))

    source = load_app(app)
    path = spec_file(app) if isinstance(app, str | os.PathLike) else None
    with lines_of(path) if path else nullcontext():
        try:
            return send(source)
        except NotFound as error:
            # Models are checked last, so nothing is downloaded for an app that is wrong anyway.
            if error.reason != "MODEL_NOT_FOUND" or validate_only:
                raise
        folder = path.parent if path else Path()
        return send(_serve_models(source, folder, ModelLauncher(sender, tenant, progress)))


def with_served_models(client: Inference[Sender], source: AppSource, folder: Path) -> AppSource:
    """For an app that runs elsewhere, and uses this server's models."""
    return _serve_models(source, folder, ModelLauncher(client._transport, None, None))


def _serve_models(source: AppSource, folder: Path, launcher: ModelLauncher) -> AppSource:
    """Returns the app with the names under which its models answer."""
    spec = deepcopy(source.spec)
    names = {name: name for name in launcher.endpoints()}
    started = []
    for place, fields, key in _model_fields(spec):
        if (given := fields[key]) not in names and not given.startswith("app/"):
            is_here = "/" in given and os.path.isdir(folder / given)  # noqa: PTH112
            try:
                names[given] = launcher.start(
                    str((folder / given).absolute()) if is_here else given
                )
            except MyriadError as error:
                raise type(error)(f"{place}: {error}", error.reason) from None
            started.append(names[given])
        fields[key] = names.get(given, given)
    if isinstance(prices := entry(spec, "prices"), dict):
        for given in list(prices):
            prices[names.get(given, given)] = prices.pop(given)
    for name in started:
        launcher.wait(name)
    return source.model_copy(update={"spec": spec})


def _model_fields(holder: Any, place: str = "") -> Iterator[tuple[str, dict[str, Any], str]]:
    for group in ("agents", "blocks"):
        members = entry(holder, group)
        for name, fields in members.items() if isinstance(members, Mapping) else ():
            for key in fields if isinstance(fields, dict) else ():
                if field_name(key) == "model" and isinstance(fields[key], str):
                    yield f"{place}{group}.{name}.{key}", fields, key
            yield from _model_fields(fields, f"{place}{group}.{name}.")
