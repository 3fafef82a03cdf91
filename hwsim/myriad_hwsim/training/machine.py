"""A chip as one framework drives it at one precision."""

from dataclasses import dataclass
from functools import lru_cache

from myriad.errors import InvalidInput
from myriad_hwsim.catalog import System
from myriad_hwsim.training.constants import Constants, Fit, shipped_fit
from myriad_hwsim.training.frameworks import (
    AttentionTiles,
    Framework,
    attention_tiles,
    framework_named,
    usual_dispatcher,
    usual_framework,
)
from myriad_hwsim.training.run import PRECISIONS, TrainingRun

_DOMAIN_CONTENTION = 0.1


@dataclass(frozen=True, eq=False)
class Machine:
    """All that the time of computation depends on, apart from the run and its layout."""

    half_flops_per_s: float  # peak at 16 bits, at which attention and the output always run
    flops_per_s: float  # peak at the run's precision
    memory_bytes_per_s: float
    attention_tiles: AttentionTiles
    framework: Framework
    attention_generations_behind: int
    dispatcher: str
    fuses_experts: bool
    constants: Constants
    calibrated: bool  # some run on this kind of chip was measured
    # As measured at one site.
    compute_slowdown: float
    communication_slowdown: float

    def transfer_slowdown(self, span_domains: bool) -> float:
        """Of a collective inside a training step, relative to a benchmark on idle chips."""
        contention = self.constants.network_contention if span_domains else _DOMAIN_CONTENTION
        return (1 + contention) * self.communication_slowdown


def framework_of(run: TrainingRun, system: System) -> Framework:
    return framework_named(run.framework) if run.framework else usual_framework(system.stack)


def supports_precision(system: System, precision: str) -> bool:
    return PRECISIONS[precision].rate in system.chip.flops_per_s


def machine_for(run: TrainingRun, system: System, fit: Fit | None = None) -> Machine:
    """Raises `InvalidInput` if the chip lacks the run's precision."""
    software = run.precision, run.framework, run.released, run.dispatcher
    return _machine(system, *software, fit or shipped_fit())


@lru_cache(maxsize=1024)
def _machine(
    system: System,
    precision: str,
    name: str | None,
    released: float | None,
    dispatcher: str | None,
    fit: Fit,
) -> Machine:
    chip = system.chip
    if not supports_precision(system, precision):
        raise InvalidInput(
            f"{system.name} has no {precision} arithmetic. "
            f"Set precision to {' or '.join(chip.flops_per_s)}, or choose another pool.",
            "UNSUPPORTED_PRECISION",
        )
    framework = framework_named(name) if name else usual_framework(system.stack)
    released, number_format = released or framework.usual_release, PRECISIONS[precision]
    timed = chip.architecture in fit.architectures or system.corrections.step_compute != 1
    constants, site = (
        fit.constants(chip.architecture, framework.lineage, released),
        system.corrections,
    )
    return Machine(
        chip.flops_per_s["bf16"],
        chip.flops_per_s[number_format.rate],
        chip.memory_bytes_per_s,
        attention_tiles(system.stack),
        framework,
        sum(released < upgrade for upgrade in framework.attention_upgrades),
        dispatcher or usual_dispatcher(framework, released, system),
        number_format.block_scaled and framework.fused_experts_since < released,
        constants,
        calibrated=system.basis == "calibrated" and timed,
        compute_slowdown=site.step_compute,
        communication_slowdown=site.step_communication,
    )
