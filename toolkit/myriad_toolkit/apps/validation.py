"""All that is checked before an app is deployed."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from myriad.apps import AppSource
from myriad.errors import InvalidInput, NotFound, suggest
from myriad.specs.apps import check_source
from myriad.validation import validate
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.extras import require_apps
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.toolbox import Toolbox
from myriad_toolkit.values.unchecked import refuse_unchecked_types
from myriad_toolkit.workflows.scope import CheckedApp, check_app

MODEL_PREFIX = "app/"


def check_offline(source: AppSource) -> CheckedApp:
    """The checks that need no server, and run none of the app's code."""
    check_source(source)
    spec = validate(AppSpec, source.spec)
    refuse_unchecked_types(spec)
    return check_app(spec, None if spec.tools else {})


async def validate_app(source: AppSource, rights: Rights, scratch: Path) -> CheckedApp:
    spec = (await asyncio.to_thread(check_offline, source)).spec
    if spec.agents:
        require_apps("An agent", "pydantic_ai")
    with TemporaryDirectory(dir=scratch) as folder:
        unpack(source.files, Path(folder))
        toolbox = Toolbox(spec.tools, Path(folder), rights)
        try:
            tools = {tool.name: tool for tool in await toolbox.discover()}
        finally:
            await toolbox.close()
    checked = await asyncio.to_thread(check_app, spec, tools)
    await _check_knowledge(checked, rights)
    await _check_models(checked, rights)  # Last, since a client may go on to serve them.
    return checked


def digest(source: AppSource) -> str:
    files = {path: hashlib.sha256(content).hexdigest() for path, content in source.files.items()}
    return hashlib.sha256(json.dumps([source.spec, sorted(files.items())]).encode()).hexdigest()


def refuse_recursion(
    name: str, models: Iterable[str], models_of: Callable[[str], Iterable[str]]
) -> None:
    """An app is a model too, so apps could otherwise call one another for ever."""
    pending, seen = list(models), set()
    while pending:
        if (model := pending.pop()) == MODEL_PREFIX + name:
            raise InvalidInput(f"{name} would call itself, as the model {model}.", "INVALID_SPEC")
        if model.startswith(MODEL_PREFIX) and model not in seen:
            seen.add(model)
            pending += models_of(model.removeprefix(MODEL_PREFIX))


async def _check_models(checked: CheckedApp, rights: Rights) -> None:
    tasks = {endpoint.name: endpoint.task for endpoint in await rights.client.endpoints()}
    for model, place in checked.models.items():
        if model not in tasks:
            hint = suggest(model, tasks) if tasks else "Start it with `myriad serve`."
            raise NotFound(f"{place}: nothing answers as {model!r}. {hint}", "MODEL_NOT_FOUND")
        if tasks[model] == "embedding":
            raise InvalidInput(f"{place}: {model} makes embeddings, not chat.", "WRONG_TASK")


async def _check_knowledge(checked: CheckedApp, rights: Rights) -> None:
    for base, place in checked.knowledge.items():
        try:
            await rights.client.knowledge.get(base)
        except NotFound as error:
            raise NotFound(f"{place}: {error}", error.reason) from None


def unpack(files: Mapping[str, bytes], folder: Path) -> None:
    """Write files that have passed `check_source`."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
