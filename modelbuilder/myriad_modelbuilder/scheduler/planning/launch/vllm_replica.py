"""The sizes and the memory of a real replica that vLLM runs."""

from collections.abc import Mapping
from typing import Any

from myriad.errors import InvalidInput
from myriad.resources import Refusal
from myriad.specs.jobs import ModelSource, SimulatedServeSpec
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.launch.settings import Launch, Option
from myriad_modelbuilder.scheduler.planning.launch.vllm import MEMORY_SHARE, vllm_launch
from myriad_modelbuilder.scheduler.planning.planner import evaluate, shortlist
from myriad_modelbuilder.scheduler.planning.workload import Workload, task_of

# The checkpoint has its own number formats, and requests may be longer than the typical one.
# Where vLLM cannot read a prompt in parts, it refuses a batch smaller than the context.
_NOT_PLANNED = (
    *("--dtype", "--quantization", "--gpu-memory-utilization"),
    *("--max-model-len", "--max-num-batched-tokens"),
)


def replica_options(
    config: Mapping[str, Any], pool: Pool, chips: int, machines: int, requests: int, share: float
) -> list[str]:
    """For `share` of each of so many accelerators. `InvalidInput` says why the model cannot fit."""
    options: list[Option] = [("--max-num-seqs", requests)]
    if chips:
        spec = SimulatedServeSpec(
            model=ModelSource(name="the model", config=dict(config)),
            chips=chips,
            concurrency=requests,
            kv_precision="bf16",
            framework="vllm",
        )
        sizes = (
            ("--tensor-parallel-size", chips // machines),
            ("--pipeline-parallel-size", machines),
        )
        options = _planned(spec, pool) or [*sizes, *options]
        options.append(("--gpu-memory-utilization", round(MEMORY_SHARE * share, 3)))
    return Launch(options, {}, ()).arguments


def _planned(spec: SimulatedServeSpec, pool: Pool) -> list[Option] | None:
    """None for an architecture that the planner does not know."""
    try:
        shape = task_of(spec).shape
    except InvalidInput:
        return None
    if shape.quantization:
        spec = spec.model_copy(update={"precision": shape.quantization.precision})
    if (longest := shape.context_tokens) and longest < spec.input_tokens + spec.output_tokens:
        spec = spec.model_copy(
            update=dict.fromkeys(("input_tokens", "output_tokens"), longest // 2)
        )
    workload = Workload.of(spec)
    if isinstance(found := shortlist(workload, (pool,), 0.0, rivals=1), Refusal):
        raise InvalidInput(f"vLLM cannot serve it there: {found}", "DOES_NOT_FIT")
    (stage,) = evaluate(workload, found[0], [Ranks(pool, range(spec.chips))]).plan.stages
    return [each for each in vllm_launch(spec, stage).options if each[0] not in _NOT_PLANNED]
