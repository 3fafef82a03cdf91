"""What the scheduler's benchmarks share."""

from collections.abc import Sequence
from typing import Any


def report(what: str, figure: str, target: str = "") -> None:
    print(
        f"  {what:<58}{figure:>14}   {f'target: {target}' if target else ''}".rstrip(), flush=True
    )


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def kunlun(chips: int, **pool: Any) -> dict[str, Any]:
    return {"pools": [{"name": "kunlun", "system": "kunlun-64", "chips": chips, **pool}]}
