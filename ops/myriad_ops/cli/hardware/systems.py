"""`myriad systems`: the catalogue as a list, one system with its sources, or several compared."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.units import counted, format_bytes, format_duration
from myriad_ops.cli.inputs import Encoding, SystemFiles, catalog_with
from myriad_ops.cli.output import JsonFlag, console, print_json, print_table

if TYPE_CHECKING:
    from myriad_hwsim import System

_LEGEND = (
    "A domain is the chips that one fast scale-up fabric, such as NVLink, joins.\n"
    "Rates and prices are per chip. TFLOP/s are without sparsity, GB/s one way.\n"
    "Basis: calibrated against measurements, or from datasheets alone.\n"
    "* rests on a guess."
)
_SAMPLE_CHIPS = 64
_SAMPLE_BYTES = 2**30


def systems(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="One system to see its sources, or several to compare them."),
    ] = None,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """List the hardware that can be simulated, or compare some of it side by side."""
    catalog = catalog_with(system_files)
    asked = [name for given in names or () for name in given.split(",") if name.strip()]
    chosen = [catalog[name] for name in asked] or list(catalog)
    if as_json:
        print_json([_document(system, with_figures=bool(asked)) for system in chosen])
    elif not asked:
        _print_list(chosen)
    else:
        _print_side_by_side(chosen)
        if len(chosen) == 1:
            _print_sources(chosen[0])


def _document(system: "System", with_figures: bool) -> dict[str, Any]:
    from dataclasses import asdict

    from myriad_hwsim.catalog import describe_source

    fabric = system.fabric
    document = {
        "name": system.name,
        "fabric": fabric.kind,
        "chips_per_domain": system.chips_per_domain,
        "basis": system.basis,
        "title": system.title,
        "vendor": system.vendor,
        "stack": system.stack,
        "chip": asdict(system.chip),
        "chips_per_tray": system.chips_per_tray,
        "chips_per_cabinet": system.chips_per_cabinet,
        "topology": fabric.summary,
        "scale_up_bytes_per_s": fabric.bytes_per_s,
        "bisection_bytes_per_s": fabric.bisection_bytes_per_s,
        "nic_gbps_per_chip": system.nic_gbps_per_chip,
        "watts_per_chip": system.watts_per_chip,
        "price_per_chip_hour": system.price_per_chip_hour,
        "guesses": [place for place, figure in system.figures.items() if figure.guess],
    }
    if with_figures:
        document["figures"] = {
            place: asdict(figure) | {"source": figure.source and describe_source(figure.source)}
            for place, figure in system.figures.items()
        }
    return document


def _print_list(chosen: Sequence["System"]) -> None:
    print_table(
        (
            *("system", "fabric", ">domain\nchips", ">fabric\nGB/s", ">BF16\nTFLOP/s"),
            *(">chip\nmemory", ">$ per\nhour", "basis"),
        ),
        (
            (
                system.name,
                system.fabric.kind,
                _marked(system, f"{system.chips_per_domain:,}", "chips_per_domain"),
                _marked(system, f"{system.fabric.bytes_per_s / 1e9:,.0f}", "fabric.bandwidth"),
                _marked(system, _teraflops(system, "bf16"), "chip.bf16"),
                _marked(system, format_bytes(system.chip.memory_bytes), "chip.memory"),
                _price(system),
                system.basis,
            )
            for system in chosen
        ),
    )
    console().print(f"\n{_LEGEND}\nName one system for its sources, or several to compare them.")


def _print_side_by_side(chosen: Sequence["System"]) -> None:
    # A row's label, its value, and the figures on which that value rests.
    lines: Sequence[tuple[str, Callable[[System], str | None], str]] = (
        ("Vendor", lambda s: s.vendor, ""),
        ("Chip", lambda s: s.chip.name, ""),
        ("Software stack", lambda s: s.stack, ""),
        ("BF16 TFLOP/s", lambda s: _teraflops(s, "bf16"), "chip.bf16"),
        ("FP8 TFLOP/s", lambda s: _teraflops(s, "fp8"), "chip.fp8"),
        ("FP4 TFLOP/s", lambda s: _teraflops(s, "fp4"), "chip.fp4"),
        ("Memory", lambda s: format_bytes(s.chip.memory_bytes), "chip.memory"),
        ("Memory rate", lambda s: _rate(s.chip.memory_bytes_per_s), "chip.memory_bandwidth"),
        ("Topology", lambda s: s.fabric.summary, "fabric.shape fabric.levels fabric.switches"),
        ("Chips per tray", lambda s: f"{s.chips_per_tray:,}", "chips_per_tray"),
        ("Chips per domain", lambda s: f"{s.chips_per_domain:,}", "chips_per_domain"),
        ("Domain memory", _domain_memory, "chips_per_domain chip.memory"),
        ("Scale-up rate", lambda s: _rate(s.fabric.bytes_per_s), "fabric.bandwidth"),
        ("Bisection", lambda s: _rate(s.fabric.bisection_bytes_per_s), "fabric.bandwidth"),
        (
            "Longest route",
            lambda s: counted(s.fabric.diameter, "link"),
            "fabric.shape fabric.levels",
        ),
        ("Scale-out NIC", lambda s: f"{s.nic_gbps_per_chip:,.0f} Gb/s", "nic_per_chip"),
        ("Power at the wall", lambda s: f"{s.watts_per_chip:,.0f} W", "power_per_chip"),
        ("$ per chip-hour", lambda s: _price(s) or "unknown", "price_per_chip_hour"),
        ("All-reduce †", lambda s: _sample_time(s, "all_reduce"), ""),
        ("All-to-all †", lambda s: _sample_time(s, "all_to_all"), ""),
        ("Basis", lambda s: s.basis, ""),
    )
    print_table(
        ("", *(system.name for system in chosen)),
        (
            (label, *(_marked(system, value(system), places) for system in chosen))
            for label, value, places in lines
        ),
    )
    console().print(f"\n{_LEGEND} † Simulated: 1 GiB over {_SAMPLE_CHIPS} chips.")


def _print_sources(system: "System") -> None:
    from myriad_hwsim.catalog import describe_source

    rows = []
    for place, figure in system.figures.items():
        if not isinstance(figure.value, str):
            origin = f"GUESS: {figure.guess}" if figure.guess else figure.source or "not given"
            stated = " ".join(filter(None, (figure.stated, figure.direction)))
            rows.append((place, stated, "; ".join(filter(None, (origin, figure.note)))))
    print()
    print_table(("figure", "as stated", "source"), sorted(rows), title=system.title)
    print()
    for source in sorted({figure.source for figure in system.figures.values() if figure.source}):
        if (reference := describe_source(source)) != source:
            print(f"{source}: {reference}")


def _sample_time(system: "System", op: str) -> str:
    from myriad_hwsim import Communicator, Op
    from myriad_hwsim.tables.collectives import Placement

    placement = Placement(system, _SAMPLE_CHIPS)
    communicator = Communicator(placement.pool(), placement.group())
    return format_duration(communicator.time_s(Op(op), _SAMPLE_BYTES))


def _marked(system: "System", text: str | None, places: str) -> str | None:
    figures = (system.figures.get(place) for place in places.split())
    return f"{text}*" if text and any(figure and figure.guess for figure in figures) else text


def _teraflops(system: "System", number_format: str) -> str | None:
    flops_per_s = system.chip.flops_per_s.get(number_format)
    return None if flops_per_s is None else f"{flops_per_s / 1e12:,.0f}"


def _domain_memory(system: "System") -> str:
    return format_bytes(system.chips_per_domain * system.chip.memory_bytes)


def _rate(bytes_per_s: float) -> str | None:
    return f"{format_bytes(bytes_per_s)}/s" if bytes_per_s else None


def _price(system: "System") -> str | None:
    return None if system.price_per_chip_hour is None else f"{system.price_per_chip_hour:.2f}"
