"""What programs can rely on, as facts to compare between releases.

A surface maps each public thing to its facts, such as `myriad.Client.submit` to `takes job`.
"""

import dataclasses
import enum
import inspect
import json
import re
from importlib import import_module
from pkgutil import iter_modules
from typing import Unpack, get_args, get_origin

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from pydantic import BaseModel

import myriad.v1
from docs.generate.commands import every_command
from myriad.client.app_calls import RunOptions
from myriad.validation import Spec
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.blocks import registry as blocks
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.values.filters import FILTERS
from myriad_toolkit.workflows.spec import AgentSpec, Price
from tests.manual import ROOT

PACKAGES = "myriad", "myriad_hwsim", "myriad_toolkit"
_PROTOCOL_METHODS = {"__enter__", "__aenter__", "__iter__", "__getitem__", "__len__", "__call__"}


def breaks(released, now):
    """What a program that was written against `released` would miss, or have to add."""
    found = []
    for name, facts in released.items():
        if name not in now:
            found.append(f"{name} is gone")
            continue
        lost, gained = set(facts) - set(now[name]), set(now[name]) - set(facts)
        found += [f"{name} no longer {fact}" for fact in lost if not fact.startswith("needs")]
        found += [f"{name} now {fact}" for fact in gained if fact.startswith("needs")]
    return sorted(found)


def descriptor_set():
    files = {}

    def add(file):
        for dependency in file.dependencies:
            add(dependency)
        files.setdefault(file.name, file)

    for module in iter_modules(myriad.v1.__path__):
        if module.name.endswith("_pb2"):
            add(import_module(f"myriad.v1.{module.name}").DESCRIPTOR)
    described = FileDescriptorSet()
    for file in files.values():
        file.CopyToProto(described.file.add())
    return described


def of_protos(described):
    """Files count too, since generated code is imported by their names."""
    surface = {}
    for file in described.file:
        if file.package.startswith("myriad."):
            prefix = f"{file.name}: {file.package}"
            surface |= _of_types(prefix, file.message_type, file.enum_type)
            for service in file.service:
                surface[f"{prefix}.{service.name}"] = list(map(_of_method, service.method))
    return surface


def _of_types(prefix, messages, enums):
    surface = {
        f"{prefix}.{each.name}": [f"has {value.name} = {value.number}" for value in each.value]
        for each in enums
    }
    for message in messages:
        name = f"{prefix}.{message.name}"
        surface[name] = [_of_field(field, message) for field in message.field]
        surface |= _of_types(name, message.nested_type, message.enum_type)
    return surface


def _of_field(field, message):
    label = "repeated " if field.label == field.LABEL_REPEATED else ""
    if field.HasField("oneof_index"):
        oneof = message.oneof_decl[field.oneof_index].name
        label = "optional " if field.proto3_optional else f"in {oneof}, "
    kind = field.type_name or FieldDescriptorProto.Type.Name(field.type)
    return f"has {label}{kind} {field.name} = {field.number}"


def _of_method(method):
    request = "stream " * method.client_streaming + method.input_type
    reply = "stream " * method.server_streaming + method.output_type
    return f"has {method.name}({request}) returns ({reply})"


def of_product(routes):
    return of_python() | of_apps() | of_commands() | of_routes(routes) | of_codes()


def of_apps():
    """What an app's file may hold. Stored apps are read by the same classes."""
    kinds = {kind.__name__: kind for kind in (AppSpec, AgentSpec, ToolSpec, Price, RunOptions)}
    kinds |= {f"block {name}": kind for name, kind in blocks.BUILT_IN.items()}
    surface = {f"app: {name}": _of_fields(kind) for name, kind in kinds.items()}
    return surface | {"app: templates": [f"has the filter {name}" for name in FILTERS]}


def of_python():
    surface = {}
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            surface |= _of_object(f"{package.__name__}.{name}", getattr(package, name))
    listed = set(re.findall(r"\w+", (ROOT / "docs/reference/hardware.md").read_text("utf-8")))
    return {
        name: facts
        for name, facts in surface.items()
        if not name.startswith("myriad_hwsim") or re.sub(r".*\.(__.*)?", "", name) in {*listed, ""}
    }


def _of_object(name, thing):
    if inspect.isclass(thing):
        return _of_class(name, thing)
    is_function = callable(thing) and inspect.isroutine(thing)
    return {name: of_function(thing) if is_function else []}


def _of_class(name, kind):
    if issubclass(kind, enum.Enum):
        return {name: [f"has {member.name} = {member.value}" for member in kind]}
    own = [base for base in kind.__mro__ if base.__module__.startswith(PACKAGES)]
    exported = {each for package in PACKAGES for each in import_module(package).__all__}
    facts = [f"is a {base.__name__}" for base in own[1:] if base.__name__ in exported]
    if issubclass(kind, BaseModel):
        facts += _of_fields(kind)
    elif dataclasses.is_dataclass(kind):
        fields = (field.name for field in dataclasses.fields(kind))
        facts += [f"has {field}" for field in fields if not field.startswith("_")]
        facts += of_function(kind.__init__)
    elif "." not in name.partition(".")[2] and any("__init__" in vars(base) for base in own):
        facts += of_function(kind.__init__)
    surface = {name: facts}
    if issubclass(kind, Spec) and name.startswith("myriad."):
        return surface  # Its methods and properties serve the server.
    for member in sorted({member for base in own for member in vars(base)}):
        is_public = not member.startswith(("_", "model_")) or member in _PROTOCOL_METHODS
        if is_public and f"has {member}" not in facts:
            surface |= _of_object(f"{name}.{member}", getattr(kind, member, None))
    return surface


def _of_fields(kind):
    needed = [name for name, field in kind.model_fields.items() if field.is_required()]
    facts = [f"has {name}" for name in kind.model_fields]
    if issubclass(kind, Spec):
        facts += [f"needs {name}" for name in needed]
        for name, field in kind.model_fields.items():
            facts += _of_default(name, field.default)
    return facts


def _of_default(name, value):
    """`None` leaves the choice to the product, which may learn to choose better."""
    is_plain = isinstance(value, bool | int | float | str)
    return [f"has {name} = {json.dumps(value)} by default"] if is_plain else []


def of_function(function):
    facts = ["is awaited"] * inspect.iscoroutinefunction(function)
    parameters = inspect.signature(function).parameters.values()
    for index, each in enumerate(each for each in parameters if each.name != "self"):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append(f"takes {each.kind.description} arguments")
            if get_origin(each.annotation) is Unpack:
                facts += [f"takes {key}" for key in get_args(each.annotation)[0].__annotations__]
            continue
        label = f"argument {index}" if each.kind is each.POSITIONAL_ONLY else each.name
        is_either = each.kind is each.POSITIONAL_OR_KEYWORD
        facts.append(f"takes {label}")
        facts += [f"takes {label} as argument {index}"] * is_either
        facts += [f"needs {label}"] * (each.default is each.empty)
        facts += _of_default(label, each.default)
    return facts


def of_commands():
    surface = {}
    for name, command in every_command():
        facts = surface[name] = []
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            is_argument = each in arguments
            labels = [f"argument {arguments.index(each)}"] if is_argument else each.opts
            facts += [f"takes {label}" for label in (*labels, *each.secondary_opts)]
            facts += [f"needs {labels[0]}"] * each.required
            facts += _of_default(labels[0], each.default)
    return surface


def of_codes():
    """The errors' reasons and the environment's variables."""
    files = ROOT.glob("[!.]*/myriad*/**/*.py")
    texts = (file.read_text("utf-8") for file in files)
    used = {code for text in texts for code in re.findall('"([A-Z]+(?:_[A-Z]+)+)"', text)}
    return {"the product": [f"knows {each}" for each in sorted(used)]}


def of_routes(routes):
    """The console's routes serve its own pages alone, which change with them."""
    named = (f"{verb} {re.sub(r'{[^}]*}', '{}', path)}" for verb, path in routes)
    return {route: [] for route in sorted(named) if " /console" not in route}
