"""The error of serving estimates on published runs, with each model left out of the fit.

Errors are averaged within each source and then across sources, so a source of two runs counts as
much as one of 900.

- The model's form, its priors and how far the fit may move them were chosen with all rows in view,
  and with these errors in view too. So they flatter it, and "with no fit" most of all.
- Models with the same layers are left out singly here, unlike in training. So Llama 3 70B stays in
  the fit for Llama 2 70B, and Llama 3 8B for Mistral 7B, which flatters their eight runs.
- Leaving out one model removes every run of vLLM on Ascend (`gpustack`), and another every run on
  AMD (`rocm-vllm`). They are then estimated from vLLM's other ports. The first is fragile: with the
  leeway of attention on ports at 0.5 instead of 0.7, its error is 36%.
- Two Kunlun runs make a quarter of each latency figure. They are a third slower than the same
  source's other runs imply, and in one the first token takes as long as if all ten clients sent a
  single request at once.
- Every disaggregated run is of DeepSeek-V3, so they are estimated with no such run, and no run with
  latent attention, in the fit.
- `aiconfigurator-lab` has effects that no column explains. One configuration's first token takes
  longer with 8 clients than with 64, and its vLLM runs of Qwen3 take about as long a token at any
  load.
"""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim.calibration import inference
from myriad_hwsim.calibration.inference_fit import Measurement
from myriad_hwsim.calibration.scoring import by_source
from myriad_hwsim.inference.constants import Fit, shipped_fit

RESULTS = (
    ("time per token", "tpot_ms", False, at_most(0.12)),
    ("throughput", "output_tokens_per_s", False, at_most(0.18)),
    ("time to the first token", "ttft_ms", False, at_most(0.3)),
    ("time per token, disaggregated", "tpot_ms", True, at_most(0.2)),
    ("time to the first token, disaggregated", "ttft_ms", True, None),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    rows = published_runs(inputs)
    ratios = inference.held_out(rows)
    others = {"with no fit": Fit(), "fitted to all rows": shipped_fit()}
    under = {name: inference.ratios_under(fit, rows) for name, fit in others.items()}
    for name, result, is_split, target in RESULTS:
        held_out = inference.apart(ratios, is_split)
        details = [sources(held_out, result)]
        for label, other in under.items():
            error = inference.mean_error(inference.apart(other, is_split), result)
            details.append(f"{label} {shown(error, '%')}")
        error = inference.mean_error(held_out, result)
        yield measured(f"Mean error of {name}", error, "%", target, "; ".join(details))
    yield measured("The 80% range", inference.range_factor(ratios), "×")


def published_runs(inputs: Inputs) -> list[Measurement]:
    rows = inference.read_measurements(MEASUREMENTS)
    few = (row for row in rows if row.run.load.shape.name in ("llama3-70b", "deepseek-v3"))
    return inputs.size(rows, list(few)[::20])


def sources(ratios: inference.Ratios, result: str) -> str:
    """Each source's error, with its number of rows."""
    errors = inference.errors_in(ratios, result)
    counts = by_source(errors, len)
    return ", ".join(
        f"{source} {shown(error, '%')} ({counts[source]})"
        for source, error in sorted(by_source(errors).items(), key=lambda item: -counts[item[0]])
    )
