"""A simulated step under the factors that a pool's real jobs have shown."""

from myriad_hwsim.catalog.system import Observed
from myriad_hwsim.training.layout import Layout
from myriad_hwsim.training.machine import Machine
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.schedule import StepTime
from myriad_hwsim.training.stage import Exposed


def parts_s(
    time: StepTime, run: TrainingRun, layout: Layout, machine: Machine
) -> tuple[float, float, float]:
    """Arithmetic at the peak rate, all other work, and communication. They add up to the step.

    The pipeline's bubble is shared between the first two, since it is a wait for them.
    """
    arithmetic_s = run.model_flops / (layout.chips * machine.flops_per_s)
    share, busy_s = min(arithmetic_s / time.compute_s, 1.0), time.compute_s + time.bubble_s
    return share * busy_s, (1 - share) * busy_s, time.communication_s


def as_observed(
    time: StepTime, run: TrainingRun, layout: Layout, machine: Machine, observed: Observed
) -> StepTime:
    arithmetic_s, overhead_s, _ = parts_s(time._replace(bubble_s=0.0), run, layout, machine)
    compute_s = arithmetic_s * observed.arithmetic + overhead_s * observed.overhead
    exposed = Exposed(*(seconds * observed.communication for seconds in time.exposed))
    return StepTime(compute_s, exposed, time.bubble_s * compute_s / time.compute_s)
