"""The sizes that the scheduler weighed for a job, as people read them."""

from typing import TYPE_CHECKING

from myriad.units import counted, format_duration
from myriad_ops.cli.output import console, print_table

if TYPE_CHECKING:
    from myriad import Job, Sizing

_ON_TIME = {True: "yes", False: "no", None: None}


def chips_asked(job: "Job") -> str:
    least = f"{job.spec.chips:,} to " * (job.spec.most_chips > job.spec.chips)
    return least + counted(job.spec.most_chips * job.spec.gangs, "chip")


def print_sizes(sizing: "Sizing", clock_speed: float | None) -> None:
    has_deadline = sizing.deadline_s is not None
    console().print()
    print_table(
        ["pool", ">chips", ">step", ">to its end", "verdict", *["on time"] * has_deadline],
        (
            [
                "+".join(choice.pools),
                "+".join(f"{chips:,}" for chips in choice.shares),
                format_duration(choice.step_s) if choice.step_s else None,
                choice.left_s and format_duration(choice.left_s / (clock_speed or 1)),
                choice.verdict,
                *[_ON_TIME[choice.meets_deadline]] * has_deadline,
            ]
            for choice in sorted(sizing.choices, key=lambda choice: choice.pools)
        ),
    )
