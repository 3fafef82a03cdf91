"""Logs in the formats of nccl-tests and rccl-tests, of a system whose true speed a test chooses."""

from myriad_hwsim import Communicator, Op
from myriad_hwsim.tables.collectives import Placement

SIZES = [2**power for power in range(12, 33)]
_SPLIT = (Op.ALL_GATHER, Op.REDUCE_SCATTER, Op.ALL_TO_ALL)
_REDUCING = (Op.ALL_REDUCE, Op.REDUCE_SCATTER, Op.SEND)


def true_times_s(system, op, chips):
    placement = Placement(system, chips)
    communicator = Communicator(placement.pool(), placement.groups_for(op))
    return [communicator.time_s(op, size) for size in SIZES]


def log_text(op, chips, times_s, listed=None, old=False, per_host=8):
    """`listed` cuts the list of ranks short, and `old` leaves out the groups and the root."""
    group, root = ("", "") if old else ("Group  0 ", "0" if op is Op.BROADCAST else "-1")
    lines = ["# nThread 1 nGpus 1 minBytes 4096 step: 2(factor)", "# Using devices"]
    lines += [
        f"#  Rank {rank:2} {group}Pid 7 on h{rank // per_host} device {rank % 8} [0x1b] NVIDIA H100"
        for rank in range(chips if listed is None else listed)
    ]
    lines.append(f"#  size count type redop {root and 'root'}" + " time algbw busbw #wrong" * 2)
    for size, time_s in zip(SIZES, times_s, strict=True):
        rate, time_us = size / time_s / 1e9, time_s * 1e6
        figures = f"{time_us:9.{2 if time_us < 100 else 1}f} {rate:7.2f}"
        figures += f" {rate * op.bus_factor(chips):7.2f}"
        errors = ("2e-07", "2e-07") if old else ("0", "0")
        in_place = "N/A" if op in (Op.ALL_TO_ALL, Op.SEND) else errors[1]
        count, redop = size // 4 // (chips if op in _SPLIT else 1), ("none", "sum")[op in _REDUCING]
        lines.append(
            f"{size:12} {count:12} float {redop} {root} {figures} {errors[0]} {figures} {in_place}"
        )
    return "\n".join([*lines, "# Avg bus bandwidth : 1.5", ""])


def simulated_log(system, op, chips, **options):
    return log_text(op, chips, true_times_s(system, op, chips), **options)
