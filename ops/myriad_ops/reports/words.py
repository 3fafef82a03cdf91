"""Figures and their names, as every report words them."""

from myriad.units import format_duration

FRAGMENTATION = (
    "Free chips are stranded when there are enough of them for a waiting job, but they are too "
    "scattered to give it whole trays or whole segments. Fragmentation is the share of all "
    "chip-time that was stranded."
)
WAITS = "From submission to first start, over the jobs that started."

_CAUSES = {
    "detection": "detecting faults",
    "waiting": "waiting for chips",
    "restart": "restarting",
    "checkpoints": "writing checkpoints",
    "slowed": "running slowed",
}


def cause_name(cause: str) -> str:
    return _CAUSES.get(cause, cause.replace("_", " "))


def duration(seconds: float | None) -> str:
    return "–" if seconds is None else format_duration(seconds)


def percent(share: float) -> str:
    """With a second decimal near none and near all, where the first says too little."""
    return f"{share:.2%}" if 0 < min(share, 1 - share) < 0.1 else f"{share:.1%}"


def points(share: float) -> str:
    """A difference between shares, in percentage points."""
    return f"{100 * share:.{1 if share >= 0.01 else 2 if share >= 0.001 else 3}f} pt"


def amount(value: float) -> str:
    """Whole from 100 up, and three digits below."""
    return f"{value:,.0f}" if value >= 99.95 else f"{round(value, 6):.3g}"


def chip_hours(chip_s: float) -> str:
    return amount(chip_s / 3600)


def axis_percent(share: float) -> str:
    return f"{100 * share:.6g}%"
