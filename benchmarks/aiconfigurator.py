"""Serving estimates beside NVIDIA's AIConfigurator, on the published runs that it can express.

It estimates from profiles of its chips' kernels. It gets its newest profiles, and no network. With
prefill and decode apart, it is told that all clients are decoding. Myriad's errors are for models
left out of the fit.
"""

import json
import math
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.inference_estimates import published_runs, sources
from myriad_hwsim.calibration import inference
from myriad_hwsim.calibration.inference_fit import Measurement, fit_constants
from myriad_hwsim.inference import ServingLayout
from myriad_hwsim.inference.constants import shipped_fit
from myriad_hwsim.tables.inference import InferenceRow

CHILD = Path(__file__).parent / "support/aiconfigurator_child.py"
SYSTEMS = {"dgx-h100": "h100_sxm", "dgx-h200": "h200_sxm", "dgx-b200": "b200_sxm"}
SYSTEMS |= {"gb200-nvl72": "gb200", "gb300-nvl72": "gb300"}
FP8 = {"gemm_quant_mode": "fp8", "kvcache_quant_mode": "fp8"}
# Only configs that come with it, since it would download any other.
MODELS: dict[tuple[str, str], tuple[str, dict[str, str]]] = {
    ("llama3-8b", "bf16"): ("meta-llama/Meta-Llama-3.1-8B", {}),
    ("llama3-8b", "fp8"): ("meta-llama/Meta-Llama-3.1-8B", FP8 | {"fmha_quant_mode": "fp8"}),
    ("llama3-70b", "fp8"): ("nvidia/Llama-3.1-70B-Instruct-FP8", {}),
    ("llama3-70b", "fp4"): ("meta-llama/Meta-Llama-3.1-70B", FP8 | {"gemm_quant_mode": "nvfp4"}),
    ("qwen3-235b-a22b", "fp8"): ("Qwen/Qwen3-235B-A22B-FP8", {}),
    ("deepseek-v3", "fp8"): ("deepseek-ai/DeepSeek-R1", {}),
    ("deepseek-v3", "fp4"): ("nvidia/DeepSeek-V3.1-NVFP4", {}),
    ("gpt-oss-120b", "mxfp4"): ("openai/gpt-oss-120b", {}),
}
RESULTS = (
    ("Time per token", "tpot_ms", False),
    ("Time to the first token", "ttft_ms", False),
    ("Time per token, disaggregated", "tpot_ms", True),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    python = Path(inputs.program("aiconfigurator")).resolve().with_name("python")
    rows = published_runs(inputs)
    asked = [(row, call) for row in rows if (call := arguments_for(row))]
    answers = their_answers(inputs, python, [call for _, call in asked])
    answered = [
        (row, answer)
        for (row, _), answer in zip(asked, answers, strict=True)
        if all(0 < answer.get(name, 0) < math.inf for name in row.results)
    ]
    theirs = [(row, {n: it[n] / value for n, value in row.results.items()}) for row, it in answered]
    ours = []
    for model in dict.fromkeys(inference.model_of(row) for row, _ in answered):
        fit = fit_constants([row for row in rows if inference.model_of(row) != model])
        ours += [(row, row.ratios(fit)) for row, _ in answered if inference.model_of(row) == model]

    detail = f"of {len(rows):,}; it refused {len(asked) - len(answered):,} more"
    yield measured("Runs that both estimate", len(answered), detail=detail)
    for name, result, is_split in RESULTS:
        mine, its = (inference.apart(ratios, is_split) for ratios in (ours, theirs))
        peer = inference.mean_error(its, result)
        error = inference.mean_error(mine, result)
        yield measured(f"{name}: Myriad", error, "%", at_most(peer), sources(mine, result))
        yield measured(f"{name}: AIConfigurator", peer, "%", detail=sources(its, result))
    their_s = median(answer["cpu_s"] for _, answer in answered)
    our_s = median(estimate_s(row) for row, _ in answered)
    total = shown(sum(answer["cpu_s"] for answer in answers), "s")
    yield measured("One estimate, median: Myriad", our_s, "ms", at_most(their_s))
    yield measured("One estimate, median: AIConfigurator", their_s, "ms", detail=f"{total} in all")


def arguments_for(row: Measurement) -> dict[str, Any] | None:
    """It needs a batch size, so it cannot estimate a run of as many requests as fit."""
    load, system = row.run.load, SYSTEMS.get(row.run.system.name)
    model = MODELS.get((load.shape.name, load.precision))
    if not (system and model and load.concurrency and load.batching == "closed-loop"):
        return None
    arguments: dict[str, Any] = {"model_path": model[0], "system_name": system}
    arguments["backend_name"] = load.framework
    arguments |= {"isl": load.input_tokens, "osl": load.output_tokens, **model[1]}
    if load.shape.name.startswith("gpt-oss") and "fp4" in row.run.system.chip.flops_per_s:
        # As its own search does for this model on Blackwell.
        arguments |= {"moe_quant_mode": "w4a8_mxfp4_mxfp8"} if load.framework == "trtllm" else {}

    def worker(prefix: str, layout: ServingLayout, requests: float) -> dict[str, int]:
        groups = layout.attention_dp or 1
        sizes = {"tp": layout.tp // groups, "attention_dp": groups}
        if load.shape.experts:
            sizes |= {"moe_tp": layout.tp // layout.ep, "moe_ep": layout.ep}
        sizes["batch"] = math.ceil(requests / groups)
        return {f"{prefix}{name}_size": size for name, size in sizes.items()}

    if isinstance(row.run, InferenceRow):
        return arguments | worker("", row.run.layout, load.concurrency)
    prefill, decode = row.run.stages
    return {
        **arguments,
        **worker("prefill_", prefill.layout, 1),
        **worker("decode_", decode.layout, load.concurrency / decode.replicas),
        "mode": "disagg",
        "prefill_num_workers": prefill.replicas,
        "decode_num_workers": decode.replicas,
    }


def their_answers(inputs: Inputs, python: Path, calls: list[dict[str, Any]]) -> list[Any]:
    """In a namespace with no network, and a home of its own."""
    answers = inputs.scratch / "answers.jsonl"
    isolated = [inputs.program("unshare"), "--map-root-user", "--net"]
    subprocess.run(
        [*isolated, python, "-I", CHILD, answers],
        input=json.dumps(calls).encode(),
        env={"HOME": str(inputs.scratch), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
    )
    return [json.loads(line) for line in answers.read_text("utf-8").splitlines()]


def estimate_s(row: Measurement) -> float:
    began_s = time.process_time()
    row.ratios(shipped_fit())
    return time.process_time() - began_s
