"""Specs of clusters and jobs."""

from typing import Any

Fields = dict[str, Any]

TENANTS = [{"name": f"team{n}", "quota": 1024} for n in range(10)]


def kunlun(chips: int, **pool: Any) -> Fields:
    return {"pools": [{"name": "kunlun", "system": "kunlun-64", "chips": chips, **pool}]}


def gang(chips: int, **fields: Any) -> Fields:
    return {"kind": "gang", "chips": chips, "duration": "30d", **fields}
