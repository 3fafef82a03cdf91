"""The fields of the files that users write, from the specs and the docstring under each field."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from myriad import validation
from myriad.specs import cluster, jobs, real_jobs
from myriad.specs.programs import EngineSpec, ProgramSpec
from myriad.specs.routes import RouteSpec
from myriad.specs.tenants import TenantSpec
from myriad.units import format_duration
from myriad_modelbuilder.whatif.compare.spec import ComparisonSpec, VariantSpec
from myriad_modelbuilder.whatif.replay.scenario import PlannedFault, ScenarioFile
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.blocks.registry import BUILT_IN
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.workflows.block import BaseBlock
from myriad_toolkit.workflows.spec import AgentSpec

_OPENING = """\
<!-- `make docs` writes this page from the docstrings of the specs' fields. -->

# Fields

These are the fields of the files that you write, in YAML or JSON. A field in **bold** is required.
Defaults and limits are in brackets.

Write a duration as `90s`, `1h30m`, `3d` or `1-12:00:00`, a size as `4GB` or `512MiB`, a count as
`4096` or `15T`, an amount as `2.50` or `5M`, and a date as `2027-03-01 09:00`. A field that Myriad
does not know is refused.
"""
_INTERNAL = "Internal."
# These choose the section, and its heading shows them.
_SELECTORS = {"kind", "simulate", "type"}
_UNITS = {
    "duration": (validation.Duration, validation.Seconds),
    "date": (validation.Date, validation.EndDate),
    "size": (validation.Memory,),
    "amount": (validation.Amount,),
}
# A higher limit only keeps a number in its column.
_TELLING_LIMIT = 200_000


class Section(NamedTuple):
    title: str
    spec: type[BaseModel]
    opening: str = ""
    """It says which earlier sections hold the fields that are inherited."""


_OF_TRAIN = "the fields of [training](#training)"
_OF_WORKERS = "those of [real jobs](#every-real-job)"
_OF_PROGRAM = "those of [a program](#a-program)"
PARTS = {
    "Jobs": [
        Section("Every job", jobs.BaseJobSpec),
        Section("Every real job", real_jobs.RealJobSpec),
        Section("A program", ProgramSpec),
        Section(
            "Commands",
            real_jobs.CommandSpec,
            f"`kind: command` has these fields, {_OF_WORKERS} and {_OF_PROGRAM}.",
        ),
        Section("Gangs", jobs.GangSpec, "`kind: gang` holds chips, and runs nothing."),
        Section(
            "Training",
            jobs.TrainSpec,
            "`kind: train` is simulated. Add the fields of [a command](#commands), and it runs.",
        ),
        Section("Layouts", jobs.Layout, "The planner chooses what you leave out."),
        Section(
            "Fine-tuning",
            real_jobs.FinetuneSpec,
            f"`kind: finetune` has these fields and {_OF_WORKERS}, and takes a range of chips and"
            f" a `deadline` as training does. With `simulate: true`, it has only {_OF_TRAIN},"
            " `method` and `lora_rank`.",
        ),
        Section(
            "Serving", real_jobs.ServeSpec, f"`kind: serve` has these fields and {_OF_WORKERS}."
        ),
        Section("Engines", EngineSpec, f"An outside engine has these fields and {_OF_PROGRAM}."),
        Section(
            "Simulated serving",
            jobs.SimulatedServeSpec,
            "`kind: serve` with `simulate: true` has these fields, and training's `model`,"
            " `precision`, `layout` and `framework`.",
        ),
    ],
    "Clusters": [
        Section("Cluster files", cluster.ClusterSpec),
        Section("Pools", cluster.PoolSpec),
        Section("Tenants", TenantSpec),
        Section("Policy", cluster.PolicySpec),
    ],
    "Replays": [
        Section("Scenarios", ScenarioFile),
        Section("Holds", cluster.HoldSpec),
        Section("Reservations", cluster.ReservationSpec, "They are timed as [holds](#holds) are."),
        Section("Faults", PlannedFault),
        Section("Comparisons", ComparisonSpec),
        Section(
            "Variants", VariantSpec, "A variant also has the fields from `cluster` to `queue`."
        ),
    ],
    "Models and apps": [
        Section("Routes", RouteSpec),
        Section("Apps", AppSpec),
        Section("Agents", AgentSpec),
        Section("Tools", ToolSpec),
        Section("Every block", BaseBlock, "A block's `type` is one of those that follow."),
        *(Section(f"`{name}` blocks", spec) for name, spec in BUILT_IN.items()),
    ],
}
_TITLES = {section.spec: section.title for part in PARTS.values() for section in part}


class Undocumented(Exception):
    pass


def page() -> str:
    writer, lines = _Writer(), [_OPENING]
    for title, sections in PARTS.items():
        lines += [f"## {title}", ""]
        for section in sections:
            opening = [section.opening, ""] if section.opening else []
            lines += [f"### {section.title}", "", *opening, *writer.lines(section.spec), ""]
    if writer.undocumented:
        raise Undocumented(f"Write a docstring under: {', '.join(writer.undocumented)}")
    return "\n".join(lines)


class _Writer:
    """Describes each field once, under the first spec that has it."""

    def __init__(self) -> None:
        self.undocumented: list[str] = []
        self._described: set[tuple[type, str]] = set()

    def lines(self, spec: type[BaseModel], indent: str = "") -> Iterator[str]:
        spec.model_rebuild()
        for name, field in spec.model_fields.items():
            owner = next(each for each in spec.__mro__ if name in inspect.get_annotations(each))
            is_selector = name in _SELECTORS and not issubclass(spec, cluster.FaultSpec)
            if (owner, name) in self._described or (is_selector and not indent):
                continue
            self._described.add((owner, name))
            found = (_docstrings(each).get(name) for each in spec.__mro__ if _is_ours(each))
            if not (meaning := next(filter(None, found), "")):
                self.undocumented.append(f"{owner.__name__}.{name}")
            if not meaning.startswith(_INTERNAL):
                yield from self._field(name, field, meaning, indent)

    def _field(self, name: str, field: FieldInfo, meaning: str, indent: str) -> Iterator[str]:
        parts = [*field.metadata, *_parts(field.annotation)]
        label = f"**`{name}`**" if field.is_required() else f"`{name}`"
        if facts := "; ".join(_facts(field, parts)):
            label += f" ({facts})"
        nested = [each for each in parts if isinstance(each, type) and issubclass(each, BaseModel)]
        links = [f" See {_link(_TITLES[each])}." for each in nested if each in _TITLES]
        yield f"{indent}- {label}: {meaning}{''.join(links)}"
        for spec in nested:
            # One with no docstrings is written by a program, as a trained route is.
            if spec not in _TITLES and _docstrings(spec):
                yield from self.lines(spec, indent + "  ")


def _is_ours(spec: type) -> bool:
    return spec.__module__.startswith("myriad")


@cache
def _docstrings(spec: type) -> dict[str, str]:
    """Pydantic could read them, but every import would then pay for it."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(spec))).body
    found = {}
    for pair in pairwise(getattr(definition, "body", ())):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _parts(annotation: Any) -> Iterator[Any]:
    """A type, with all the types and rules that are inside it."""
    yield annotation
    if isinstance(annotation, FieldInfo):
        yield from annotation.metadata
    elif get_origin(annotation) is not Literal:
        for inner in get_args(annotation):
            yield from _parts(inner)


def _own_rules(annotation: Any) -> Iterator[Any]:
    """The rules on a value itself, and not on its items."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for inner in get_args(annotation):
            yield from inner.metadata if isinstance(inner, FieldInfo) else _own_rules(inner)
    elif annotation is not NoneType:
        yield annotation


def _facts(field: FieldInfo, parts: list[Any]) -> Iterator[str]:
    own = [*field.metadata, *_own_rules(field.annotation)]
    unit = next((u for u, kinds in _UNITS.items() if any(get_args(k)[1] in own for k in kinds)), "")
    literals = (each for each in parts if get_origin(each) is Literal)
    if choices := [f"`{choice}`" for each in literals for choice in get_args(each)]:
        yield ", ".join(choices)
    default = field.default
    if isinstance(default, int | float | str) and default != "":
        yield f"default {_shown(default, unit)}"
    elif unit:
        yield unit
    has_items = any(get_origin(each) in (tuple, list, dict) for each in own)
    for rule, wording in (("le", "at most {:,g}"), ("max_length", "up to {:,}" * has_items)):
        limits = [getattr(each, rule) for each in own if hasattr(each, rule)]
        if wording and not unit and limits and min(limits) <= _TELLING_LIMIT:
            yield wording.format(min(limits))


def _shown(value: float | str, unit: str) -> str:
    if isinstance(value, str):
        return f"`{value}`"
    if isinstance(value, bool):
        return json.dumps(value)
    return format_duration(value) if unit == "duration" else f"{value:,g}"


def _link(title: str) -> str:
    return f"[{title.lower()}](#{title.lower().replace(' ', '-')})"
