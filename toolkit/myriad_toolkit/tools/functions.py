"""Typed Python functions as tools. This runs in a tool's process, never in the server's."""

import asyncio
import errno
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_type_hints

from pydantic import (
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json

from myriad.errors import InvalidInput
from myriad_toolkit.tools.app_folder import WHERE_TO_WRITE
from myriad_toolkit.tools.decorator import mark_of
from myriad_toolkit.tools.protocol import ToolDescription, chosen, failed

PLUGIN_GROUP = "myriad.tools"
# A parameter of this name is filled by Myriad, and the model never sees it.
_KEY = "idempotency_key"
_AT_ONCE = 16
# While it is set the SDK deploys nothing, or a script that deploys itself would never end.
_LOADING = "MYRIAD_LOADING_TOOLS"
# Before a tool can change it.
_APP_FOLDER = Path.cwd()

Function = Callable[..., Any]


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and a model would read them at every step."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Functions:
    def __init__(self, functions: Mapping[str, Function], only: Sequence[str]) -> None:
        self._functions = {name: functions[name] for name in chosen(functions, only)}
        self._threads = ThreadPoolExecutor(_AT_ONCE)

    async def offers(self) -> list[ToolDescription]:
        return [_description(name, function) for name, function in self._functions.items()]

    async def call(self, name: str, arguments: Mapping[str, Any], key: str) -> Any:
        if (function := self._functions.get(name)) is None:
            raise failed(f"There is no function {name} any more. Deploy the app again.")
        given = _checked(function, arguments)
        if _KEY in inspect.signature(function).parameters:
            given[_KEY] = key
        try:
            loop = asyncio.get_running_loop()
            result = await loop.run_in_executor(self._threads, _calling(function, given))
            result = await result if inspect.isawaitable(result) else result
            return from_json(to_json(result, inf_nan_mode="null"))
        except (Exception, SystemExit) as error:
            raise failed(_explained(error)) from None


def in_file(name: str, only: Sequence[str]) -> Functions:
    path = Path(name).absolute()
    if not path.is_file() or not path.resolve().is_relative_to(_APP_FOLDER):
        raise InvalidInput(f"{name} is not among the app's files.")
    # Last, so that a file named like one of Python's modules does not take its place.
    sys.path += [str(path.parent), str(_APP_FOLDER)]
    is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    spec = importlib.util.spec_from_file_location(f"{path.stem}{'_' * is_taken}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    os.environ[_LOADING] = "1"
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InvalidInput(_explained(error), "TOOL_BROKEN") from None
    os.environ.pop(_LOADING, None)
    return Functions(_in_module(module, only), only)


def in_plugin(name: str, only: Sequence[str]) -> Functions:
    """Its entry point names a module, a function, or a list of functions."""
    from myriad_toolkit import plugins

    found = plugins.load(PLUGIN_GROUP, name)
    if isinstance(found, ModuleType):
        return Functions(_in_module(found, only), only)
    listed = list(found) if isinstance(found, Iterable) else [found]
    if not all(map(inspect.isroutine, listed)):
        raise InvalidInput(f"The plug-in {name} is no module, function or list of functions.")
    return Functions({function.__name__: function for function in listed}, only)


def _in_module(module: ModuleType, only: Sequence[str]) -> dict[str, Function]:
    """Its own public functions, and any other that is marked or asked for."""

    def is_tool(name: str, function: Function) -> bool:
        is_own = function.__module__ == module.__name__ and name[0] != "_" and name != "main"
        return is_own or name in only or mark_of(function) is not None

    found = {name: each for name, each in vars(module).items() if _is_function(each)}
    return {name: each for name, each in found.items() if is_tool(name, each)}


def _is_function(value: Any) -> bool:
    return callable(value) and inspect.isfunction(inspect.unwrap(value))


def _calling(function: Function, arguments: Mapping[str, Any]) -> Callable[[], Any]:
    def call() -> Any:
        try:
            return function(**arguments)
        except StopIteration as error:  # A future cannot carry it.
            raise RuntimeError("StopIteration").with_traceback(error.__traceback__) from None

    return call


@cache
def _arguments_model(function: Function) -> Any:
    hints, fields = get_type_hints(function, include_extras=True), dict[str, Any]()
    for index, (name, each) in enumerate(inspect.signature(function).parameters.items()):
        if name == _KEY or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if each.kind is each.POSITIONAL_ONLY:
            raise TypeError(f"{name} cannot be given by name")
        default = ... if each.default is each.empty else each.default
        # By alias, since a field cannot be named `json` or `_id`.
        fields[f"field{index}"] = (Annotated[hints.get(name, Any), Field(alias=name)], default)
    return create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)


def _checked(function: Function, arguments: Mapping[str, Any]) -> dict[str, Any]:
    model = _arguments_model(function)
    try:
        values = model.model_validate_json(to_json(arguments))
    except ValidationError as error:
        from myriad.validation import invalid

        problems = str(invalid(error, arguments)).replace("\n", " ")
        raise InvalidInput(problems, "TYPE_MISMATCH") from None
    return {field.alias: getattr(values, name) for name, field in model.model_fields.items()}


def _description(name: str, function: Function) -> ToolDescription:
    try:
        parameters = _arguments_model(function).model_json_schema(schema_generator=_Untitled)
    except (PydanticUserError, NameError, TypeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, PydanticUserError):
            kind = re.search(r"<class '(?:[^']*\.)?(\w+)'>", cause)
            cause = f"{kind[1] if kind else 'the type of a parameter'} is not JSON data"
        raise InvalidInput(
            f"{name} cannot be a tool: {cause}. Begin its name with _, or choose with `only`.",
            "TOOL_BROKEN",
        ) from None
    description, notes = _documented(function)
    del parameters["title"]
    for field, schema in parameters["properties"].items():
        if field in notes:
            schema.setdefault("description", notes[field])
    return ToolDescription(
        name=name,
        description=description,
        parameters=parameters,
        returns=_result_schema(function),
        changes_things=bool(mark_of(function)),
    )


def _result_schema(function: Function) -> dict[str, Any]:
    try:
        adapter = TypeAdapter(get_type_hints(function).get("return", Any))
        return adapter.json_schema(mode="serialization", schema_generator=_Untitled)
    except PydanticUserError:
        return {}


def _documented(function: Function) -> tuple[str, dict[str, str]]:
    """The docstring's prose, and what it says of each parameter in any of the usual styles."""
    import griffe

    docstring = griffe.Docstring(inspect.getdoc(function) or "")
    sections = docstring.parse("auto", method="max_sections")
    prose = [each.value for each in sections if each.kind == "text"]
    listed = (item for each in sections if each.kind == "parameters" for item in each.value)
    return "\n\n".join(prose), {item.name: item.description for item in listed}


def _explained(error: BaseException) -> str:
    """With the last place in the app's files that the error passed through."""
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places, message = [*places, (error.filename, error.lineno)], error.msg
    told = f"{type(error).__name__}: {message}" if message else type(error).__name__
    told += _hint_for(error)
    for file, line in reversed(places):
        if file.startswith(f"{_APP_FOLDER}/"):
            return f"{Path(file).relative_to(_APP_FOLDER)}, line {line}: {told}"
    return told


def _hint_for(error: BaseException) -> str:
    """For a tool that works on its author's machine, among files that the server does not have."""
    match error:
        case OSError(errno=errno.EROFS):
            return f". {WHERE_TO_WRITE}"
        case FileNotFoundError(filename=str(name)) if _is_in_app(name):
            return ". Only the files that the app lists under `files` are deployed."
        case ModuleNotFoundError():
            return ". List your own modules under `files`, and install packages beside the server."
    return ""


def _is_in_app(name: str) -> bool:
    return (_APP_FOLDER / name).is_relative_to(_APP_FOLDER)
