"""Durations, counts and sizes, as people write and read them."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from itertools import groupby

_UNIT_S = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 604800.0),
}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?"
_TERM = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]?\d):([0-5]?\d(?:\.\d+)?)")
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgt])(i?))?(b?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,_ ]\d{3})+(?![\d,_])")
_COUNT_SCALE = {
    "": 1,
    **dict.fromkeys(("k", "thousand"), 10**3),
    **dict.fromkeys(("m", "million"), 10**6),
    **dict.fromkeys(("b", "bn", "g", "billion"), 10**9),
    **dict.fromkeys(("t", "trillion"), 10**12),
}
_COUNT = re.compile(rf"({_NUMBER})\s*({'|'.join(_COUNT_SCALE)})")
_DOLLARS = re.compile(r"^(?:(?:us)?\$|usd)|(?:\$|usd|dollars)$")
_LONGEST_TEXT = 64
_NUMBERED = re.compile(r"((?:.*/)?(?:tray|cabinet|domain|pod|job))-(\d+)")
_MOST_RANGES_SHOWN = 6


def parse_duration_s(text: str) -> float:
    """Read `90s`, `1h30m`, `3d`, `12:00:00`, `1-12:00:00` or bare seconds."""
    written = text.strip().lower()
    if 0 < len(written) <= _LONGEST_TEXT:
        if re.fullmatch(_NUMBER, written):
            return float(written)
        if clock := _CLOCK.fullmatch(written):
            days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        terms = _TERM.findall(written)
        if not _TERM.sub("", written) and all(unit in _UNIT_S for _, unit in terms):
            return sum(float(number) * _UNIT_S[unit] for number, unit in terms)
    raise ValueError(
        f"{text[:_LONGEST_TEXT]!r} is not a duration. Write it like 90s, 10m, 2h, 3d or 1-12:00:00"
    )


def parse_count(text: str) -> int:
    """Read `4096`, `10,240`, `1.5e9`, `300B` or `15T`."""
    if (value := _scaled(text)) is not None and value.denominator == 1:
        return value.numerator
    raise ValueError(
        f"{text[:_LONGEST_TEXT]!r} is not a whole number. Write it like 4096, 300B or 15T"
    )


def parse_number(text: str) -> float:
    """Read `0.5`, `3,000` or `1.5M`."""
    if (value := _scaled(text)) is not None:
        return float(value)
    raise ValueError(f"{text[:_LONGEST_TEXT]!r} is not a number")


def parse_amount(text: str) -> float:
    """Read money: `2.50`, `$30,000` or `5M`."""
    if (value := _scaled(_DOLLARS.sub("", text.strip().lower()))) is not None:
        return float(value)
    raise ValueError(
        f"{text[:_LONGEST_TEXT]!r} is not an amount of dollars. Write it like 2.50, 30k or 5M"
    )


def parse_bytes(text: str, *, bare_is_binary: bool = False) -> int:
    """Read `4GB`, `512 MiB` or bare bytes. A bare `2G` is decimal, unless `bare_is_binary`."""
    if size := _SIZE.fullmatch(_ungrouped(text)):
        number, prefix, binary, unit = size.groups()
        base = 1024 if binary or (bare_is_binary and not unit) else 1000
        return round(Fraction(number) * Fraction(base) ** " kmgt".index(prefix or " "))
    raise ValueError(f"{text[:_LONGEST_TEXT]!r} is not a size. Write it like 4GB or 512MiB")


def _scaled(text: str) -> Fraction | None:
    found = _COUNT.fullmatch(_ungrouped(text))
    return Fraction(found[1]) * _COUNT_SCALE[found[2]] if found else None


def _ungrouped(text: str) -> str:
    """In lower case and without marks between thousands; empty if too long to be a number."""
    written = text.strip().lower()
    if len(written) > _LONGEST_TEXT:
        return ""
    if groups := _THOUSANDS.match(written):
        return re.sub(r"\D", "", groups[0]) + written[groups.end() :]
    return written


def format_duration(seconds: float) -> str:
    """A duration in its two largest units, such as `2h 5m`, or three digits below a minute."""
    if not math.isfinite(seconds):
        return "∞" if seconds > 0 else "unknown"
    if seconds < 59.95:
        if 0 < seconds < 1e-3:
            return f"{seconds * 1e6:.3g}µs"
        return f"{seconds * 1e3:.3g}ms" if 0 < seconds < 0.9995 else f"{seconds:.3g}s"
    for large, large_s, small, small_s in (("d", 86400, "h", 3600), ("h", 3600, "m", 60)):
        if round(seconds) >= large_s:
            whole, rest = divmod(round(seconds / small_s), large_s // small_s)
            return f"{whole}{large} {rest}{small}" if rest else f"{whole}{large}"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest}s" if rest else f"{minutes}m"


def format_bytes(count: float) -> str:
    """A size in decimal units, such as `85.9 GB`."""
    for unit, scale in (("PB", 1e15), ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale * 0.9995:
            return f"{count / scale:.3g} {unit}"
    return f"{count:.0f} B"


def format_amount(dollars: float) -> str:
    """Money to three digits, such as `$0.214`, `$8,450` or `$4.21M`."""
    rounded = float(f"{dollars:.3g}")
    for unit, scale in (("B", 1e9), ("M", 1e6)):
        if rounded >= scale:
            return f"${rounded / scale:,.{max(0, 2 - int(math.log10(rounded / scale)))}f}{unit}"
    if 0 < rounded < 1:
        return f"${rounded:.{min(9, 2 - math.floor(math.log10(rounded)))}f}"
    return f"${rounded:,.0f}" if rounded >= 100 else f"${dollars:.2f}"


def counted(count: int, noun: str) -> str:
    """`1 chip`, `1,024 chips`."""
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def name_ranges(names: Iterable[str]) -> str:
    """`a/tray-0..3, a/tray-8`, in the form that `myriad cordon` takes. Machines go by name."""
    found = {name: _NUMBERED.fullmatch(name) for name in names}
    parts = sorted({(each[1], int(each[2])) for each in found.values() if each})
    ranges = [name for name, each in found.items() if not each]
    for (stem, _), run in groupby(
        enumerate(parts), lambda each: (each[1][0], each[1][1] - each[0])
    ):
        first, *rest = (index for _, (_, index) in run)
        ranges.append(f"{stem}-{first}..{rest[-1]}" if rest else f"{stem}-{first}")
    more = len(ranges) - _MOST_RANGES_SHOWN
    return ", ".join(ranges[:_MOST_RANGES_SHOWN]) + (f" and {more} more ranges" if more > 0 else "")
