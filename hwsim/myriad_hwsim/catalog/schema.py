"""The format of a system file, and the way from such a file to a `System`.

Each `ValueError` starts with the field at fault, as in `chip.memory: …`, which finds its line.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from myriad.errors import suggest
from myriad.validation import field_name
from myriad_hwsim.catalog.cabinet import CABINET_MEASURES, build_cabinet
from myriad_hwsim.catalog.figures import Figure, parse_figure
from myriad_hwsim.catalog.system import Chip, Corrections, System
from myriad_hwsim.fabric import FABRIC_KINDS, Fabric

Figures = Mapping[str, Figure]

_FORMATS = ("bf16", "fp8", "fp4")
_REQUIRED = {
    "vendor": "text",
    "stack": "text",
    "chip.name": "text",
    "chip.bf16": "flops",
    "chip.memory": "size",
    "chip.memory_bandwidth": "rate",
    "chip.power": "power",
    "chips_per_tray": "count",
    "chips_per_domain": "count",
    "fabric.kind": "text",
    "nic_per_chip": "link",
    "power_per_chip": "power",
}
# Each fabric figure's measure, and the argument of the fabric's class that it fills.
_FABRIC = {
    "fabric.bandwidth": ("link", "bytes_per_s"),
    "fabric.latency": ("time", "latency_s"),
    "fabric.switches": ("count", "switches"),
    "fabric.switch_trays": ("count", "switch_trays"),
    "fabric.links_per_chip": ("count", "links_per_chip"),
    "fabric.in_switch_reduction": ("flag", "in_switch_reduction"),
    "fabric.levels": ("count", "levels"),
    "fabric.latency_between_trays": ("time", "latency_between_trays_s"),
    "fabric.shape": ("shape", "shape"),
    "fabric.bandwidth_between_racks": ("link", "between_racks_bytes_per_s"),
    "fabric.cube": ("shape", "cube"),
    "fabric.optical": ("flag", "optical"),
    "fabric.small_slices": ("counts", "small_slices"),
    "fabric.largest_slice": ("count", "largest_slice"),
}
_MEASURES = {
    **_REQUIRED,
    "title": "text",
    "basis": "text",
    "device_names": "names",
    "device_variable": "text",
    "chip.architecture": "text",
    "chip.fp8": "flops",
    "chip.fp4": "flops",
    "chips_per_cabinet": "count",
    "price_per_chip_hour": "price",
    **{place: measure for place, (measure, _) in _FABRIC.items()},
    **{f"corrections.{name}": "factor" for name in Corrections._fields},
    **CABINET_MEASURES,
}
_AFFECT_SPEED = ("chip.", "fabric.", "chips_per_tray", "chips_per_domain")
_AFFECT_LOAD = ("power_per_chip", "chips_per_cabinet")


def merge(base: Figures, document: Mapping[str, Any]) -> dict[str, Figure]:
    """`base` with the document's figures laid over it, where null takes a figure away."""
    changes: dict[str, Figure | None] = {}
    for place, written in _flatten(document):
        if place not in _MEASURES:
            raise ValueError(f"{place:.80}: unknown field. {suggest(place, _MEASURES)}")
        if place in changes:
            raise ValueError(f"{place}: given twice. Keep one.")
        try:
            changes[place] = None if written is None else parse_figure(written, _MEASURES[place])
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None

    kept = dict(base)
    kind, old_kind = changes.get("fabric.kind"), base.get("fabric.kind")
    if kind and old_kind and kind.value != old_kind.value:
        for place in _FABRIC.keys() - {"fabric.bandwidth", "fabric.latency"}:
            kept.pop(place, None)
    if any(place.startswith(_AFFECT_SPEED) for place in changes):
        kept.pop("basis", None)  # The measurements were of other hardware.
    if "chip.name" in changes:
        kept.pop("device_names", None)  # They were another chip's.
    if any(place in changes for place in _AFFECT_LOAD):
        kept.pop("cabinet.supply_power", None)  # The supplies were sized for another load.
    return {place: figure for place, figure in (kept | changes).items() if figure is not None}


def build(name: str, figures: Figures) -> System:
    """The system that the figures describe; raises `ValueError` if they describe none."""
    if missing := [place for place in _REQUIRED if place not in figures]:
        raise ValueError(
            f"it lacks {', '.join(missing)}. Add them, or start from another system with `extends`."
        )
    values = {place: figure.value for place, figure in figures.items()}
    basis = values.get("basis", "datasheet").lower()
    if basis not in ("calibrated", "datasheet"):
        raise ValueError(f"basis: expected calibrated or datasheet, not {basis!r}.")
    if not (variable := values.get("device_variable", "_")).isidentifier():
        raise ValueError(f"device_variable: expected the name of a variable, not {variable!r}.")
    chips_per_cabinet = values.get("chips_per_cabinet", values["chips_per_domain"])
    for place in ("chips_per_domain", "chips_per_cabinet"):
        if values.get(place, 0) % values["chips_per_tray"]:
            raise ValueError(
                f"{place}: {values[place]} is not whole trays of {values['chips_per_tray']} chips."
            )
    return System(
        name=name,
        title=values.get("title", name),
        vendor=values["vendor"],
        stack=values["stack"].lower(),
        chip=Chip(
            name=values["chip.name"],
            architecture=values.get("chip.architecture", name).lower(),
            flops_per_s={fmt: values[f"chip.{fmt}"] for fmt in _FORMATS if f"chip.{fmt}" in values},
            memory_bytes=values["chip.memory"],
            memory_bytes_per_s=values["chip.memory_bandwidth"],
            watts=values["chip.power"],
        ),
        chips_per_cabinet=chips_per_cabinet,
        cabinet=build_cabinet(values),
        fabric=_build_fabric(values),
        nic_gbps_per_chip=values["nic_per_chip"] / 1.25e8,
        watts_per_chip=values["power_per_chip"],
        price_per_chip_hour=values.get("price_per_chip_hour"),
        basis=basis,
        corrections=Corrections(
            *(values.get(f"corrections.{n}", 1.0) for n in Corrections._fields)
        ),
        figures=figures,
        device_names=values.get("device_names", ()),
        device_variable=values.get("device_variable"),
    )


def _build_fabric(values: Mapping[str, Any]) -> Fabric:
    kind = values["fabric.kind"].lower()
    if kind not in FABRIC_KINDS:
        raise ValueError(f"fabric.kind: unknown kind {kind!r}. {suggest(kind, FABRIC_KINDS)}")
    fabric_class = FABRIC_KINDS[kind]
    arguments = {}
    for place, (_, argument) in _FABRIC.items():
        if place in values:
            if argument not in fabric_class.__dataclass_fields__:
                raise ValueError(f"{place}: a {kind} fabric has no such figure.")
            arguments[argument] = values[place]
        elif not hasattr(fabric_class, argument) and argument in fabric_class.__dataclass_fields__:
            raise ValueError(f"fabric.kind: a {kind} fabric needs {place}.")
    return fabric_class(
        chips=values["chips_per_domain"], chips_per_tray=values["chips_per_tray"], **arguments
    )


def _flatten(document: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for key, written in document.items():
        if key in ("chip", "corrections", "fabric", "cabinet"):
            if not isinstance(written, Mapping):
                raise ValueError(
                    f"{key}: expected its figures, one to a line, not {written!r:.60}."
                )
            yield from ((f"{key}.{field_name(inner)}", value) for inner, value in written.items())
        elif key not in ("name", "extends", "version"):
            yield key, written
