"""A tray's or a cabinet's report, for a terminal."""

from collections.abc import Iterable, Mapping
from typing import Any

from myriad.units import counted, format_bytes
from myriad_ops.cli.output import print_fields, print_table

Document = Mapping[str, Any]

_BAR_CELLS = 8


def print_tray(document: Document) -> None:
    """Its cards one by one, then its other parts by kind."""
    cards = [it for it in document["Processors"] if it["ProcessorType"] == "Accelerator"]
    cpus = [it for it in document["Processors"] if it["ProcessorType"] == "CPU"]
    print_fields(
        [
            *_heading("tray", document),
            ("place", f"{document['HeightRackUnits']}U in {document['Links']['ContainedBy']}"),
            ("power", _power(document)),
            ("CPUs", _tally(cpus)),
            ("memory", _tally(document["Memory"])),
            ("network", _tally(document["NetworkAdapters"])),
            ("drives", _tally(document["Drives"])),
            ("fans", _speeds(document["ThermalSubsystem"]["Fans"], "SpeedPercent")),
        ]
    )
    print()
    print_table(
        ["card", "health", ">busy", ">clock", ">watts", ">°C", ">corrected errors"],
        (
            [
                _leaf(card),
                card["Status"]["Health"] + (", throttled" if card["Throttled"] else ""),
                f"{card['Metrics']['BandwidthPercent']:.0f}%",
                f"{card['Oem']['ClockPercent']:.0f}%",
                f"{_sensor(card, 'PowerWatts'):,.0f}",
                f"{_sensor(card, 'TemperatureCelsius'):.0f}",
                f"{card['Oem']['CorrectableErrorCount']:,}",
            ]
            for card in cards
        ),
    )
    _print_conditions(document)


def print_node(document: Document) -> None:
    """A real machine, with what each of its devices tells."""
    oem = document["Oem"]
    print_fields(
        [
            ("node", f"{oem['Pool']}/{document['Id']}"),
            ("address", oem["Address"]),
            ("model", document["Model"]),
            ("health", document["Status"]["HealthRollup"]),
        ]
    )
    if cards := document["Processors"]:
        print()
        headings = ["card", "device", "health", ">busy", ">memory used", ">watts", ">°C"]
        print_table([*headings, ">corrected errors"], map(_device_row, cards))
    _print_conditions(document)


def _device_row(card: Document) -> list[str | None]:
    oem, sensors = card["Oem"], card["EnvironmentMetrics"]
    figures = (
        (card["Metrics"]["BandwidthPercent"], "{:.0f}%".format),
        (oem["MemoryUsedBytes"], lambda used: format_bytes(int(used))),
        (sensors["PowerWatts"]["Reading"], "{:,.0f}".format),
        (sensors["TemperatureCelsius"]["Reading"], "{:.0f}".format),
        (oem["CorrectableErrorCount"], "{:,.0f}".format),
    )
    shown = (None if value is None else text(value) for value, text in figures)
    return [_leaf(card), card["Model"], card["Status"]["Health"], *shown]


def print_cabinet(document: Document) -> None:
    """Its power and coolant, then its elevation from the top down."""
    power, feeds = document["PowerSubsystem"], document["Mains"]
    counts, allowed_watts = power["Oem"], power["Allocation"]["AllocatedWatts"]
    cap = counts["ClockCapPercent"]
    print_fields(
        [
            *_heading("cabinet", document),
            (
                "power",
                f"{_power(document)} of {_kw(allowed_watts)} admitted; "
                f"{_kw(power['CapacityWatts'])} by design",
            ),
            (
                "chips",
                f"{counts['BusyChips']} busy, {counts['AdmittedChips']} admitted, "
                f"{counts['Chips']} installed"
                + (f"; clocks capped at {cap:.0f}%" if cap < 100 else ""),
            ),
            ("feeds", ", ".join(f"{_leaf(it)} {it['PowerState'].lower()}" for it in feeds)),
            *_cooling(document),
        ]
    )
    print()
    shelves = {shelf["Id"]: shelf for shelf in document["PowerShelves"]}
    print_table(
        [">U", "part", "health", "load", ">kW", ">°C"],
        (_elevation_row(slot, shelves.get(slot["Id"])) for slot in document["Contains"]),
    )
    _print_conditions(document)


def _heading(noun: str, document: Document) -> list[tuple[str, str]]:
    return [
        (noun, f"{document['Oem']['Pool']}/{document['Id']} (simulated)"),
        ("model", f"{document['Model']}, serial {document['SerialNumber']}"),
        ("health", document["Status"]["HealthRollup"]),
    ]


def _cooling(document: Document) -> list[tuple[str, str]]:
    if not document["CDUs"]:
        return [("cooling", "air")]
    cdu = document["CDUs"][0]
    loop = cdu["SecondaryCoolantConnectors"][0]
    coolant = (
        f"{loop['FlowLitersPerMinute']['Reading']:.0f} of {loop['RatedFlowLitersPerMinute']:.0f} "
        f"L/min, {loop['SupplyTemperatureCelsius']['Reading']:.0f} °C in, "
        f"{loop['ReturnTemperatureCelsius']['Reading']:.0f} °C out"
    )
    dry = all(it["DetectorState"] == "OK" for it in document["LeakDetectors"])
    return [
        ("coolant", coolant),
        ("pumps", _speeds(cdu["Pumps"], "PumpSpeedPercent")),
        ("leak", "none" if dry else "DETECTED"),
    ]


def _elevation_row(slot: Document, shelf: Document | None) -> list[str]:
    low, units = slot["Location"]["Placement"]["RackOffset"], slot["HeightRackUnits"]
    row = [
        f"{low}–{low + units - 1}" if units > 1 else str(low),
        _leaf(slot),
        slot["Status"]["Health"],
    ]
    if shelf:
        supplies = shelf["PowerSupplies"]
        well = [supply["Status"]["Health"] == "OK" for supply in supplies]
        watts = sum(supply["Metrics"]["OutputPowerWatts"]["Reading"] for supply in supplies)
        needed = shelf["PowerSupplyRedundancy"][0]["MinNeededInGroup"]
        marks = "".join("●" if it else "×" for it in well)
        return [*row, f"{marks} {sum(well)} supplies, {needed} needed", f"{watts / 1e3:.1f}", ""]
    if "EnvironmentMetrics" not in slot:
        return [*row, "", "", ""]
    busy, chips = slot["Oem"]["BusyChips"], slot["Oem"]["Chips"]
    bar = ("█" * -(-_BAR_CELLS * busy // chips)).ljust(_BAR_CELLS, "░")
    return [
        *row,
        f"{bar} {busy}/{chips}" if slot["PowerState"] == "On" else "off",
        f"{_sensor(slot, 'PowerWatts') / 1e3:.1f}",
        f"{_sensor(slot, 'TemperatureCelsius'):.0f}",
    ]


def _print_conditions(document: Document) -> None:
    """One row for each distinct message, since one fault can make every card log the same."""
    origins: dict[tuple[str, str], list[str]] = {}
    for it in document["Status"]["Conditions"]:
        origins.setdefault((it["Severity"], it["Message"]), []).append(it["OriginOfCondition"])
    if origins:
        print()
        print_table(
            ["alarm", "origin", "message"],
            (
                [severity, first + (f" and {counted(len(rest), 'other')}" if rest else ""), message]
                for (severity, message), (first, *rest) in origins.items()
            ),
        )


def _tally(parts: list[Document]) -> str:
    unwell = [it for it in parts if it["Status"]["Health"] != "OK"]
    named = [f"{_leaf(part)} {part['Status']['Health']}" for part in unwell]
    return ", ".join([f"{len(parts) - len(unwell)} of {len(parts)} OK", *named])


def _speeds(rotors: Iterable[Document], sensor: str) -> str:
    return "  ".join(f"{rotor[sensor]['Reading']:.0f}%" for rotor in rotors)


def _power(document: Document) -> str:
    return _kw(_sensor(document, "PowerWatts")) if document["PowerState"] == "On" else "off, 0 kW"


def _sensor(document: Document, name: str) -> float:
    return float(document["EnvironmentMetrics"][name]["Reading"])


def _kw(watts: float) -> str:
    return f"{watts / 1e3:.1f} kW"


def _leaf(document: Document) -> str:
    return str(document["Id"]).rpartition("/")[2]
