"""Alarms and injected faults as rows."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from myriad_hwsim.faults import Alarm, Fault
from myriad_kernel.core.chipset import lowest, span
from myriad_kernel.core.tray_messages import AlarmRaised, Inject

_ALARM = TypeAdapter(Alarm)


def alarm_row(raised: AlarmRaised) -> dict[str, Any]:
    """An alarm's chips are always one run, so two numbers hold them."""
    alarm = raised.alarm
    record = _ALARM.dump_python(replace(alarm, chips=0), mode="json") | {"jobs": raised.jobs}
    return {
        "time_s": alarm.time_s,
        "pool": raised.pool,
        "key": alarm.key,
        "first_chip": lowest(alarm.chips),
        "end_chip": alarm.chips.bit_length(),
        "record": json.dumps(record),
    }


def read_alarm(row: Any) -> AlarmRaised:
    record = json.loads(row.record)
    jobs = tuple(record.pop("jobs", ()))
    alarm = _ALARM.validate_python(record | {"chips": span(row.first_chip, row.end_chip)})
    return AlarmRaised(row.pool, alarm, jobs)


def fault_rows(faults: Iterable[Inject]) -> list[dict[str, Any]]:
    return [
        {
            "pool": each.pool,
            "time_s": each.at_s,
            "repair_s": each.repair_at_s if math.isfinite(each.repair_at_s) else None,
            "record": json.dumps(asdict(each.fault)),
        }
        for each in faults
    ]


def read_fault(row: Any) -> Inject:
    repair_s = math.inf if row.repair_s is None else row.repair_s
    return Inject(row.pool, Fault(**json.loads(row.record)), row.time_s, repair_s)
