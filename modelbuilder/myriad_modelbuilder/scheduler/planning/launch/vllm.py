"""One stage of a serving plan as the arguments of `vllm serve`, in vLLM 0.36."""

import json
import re

from myriad.resources import StagePlan
from myriad.specs.jobs import ModelSource, SimulatedServeSpec
from myriad_hwsim.inference import CHUNK_TOKENS
from myriad_hwsim.inference.engines import engine_key
from myriad_hwsim.models import ModelShape
from myriad_modelbuilder.scheduler.planning.launch.settings import (
    Launch,
    Option,
    switches,
    valued,
)
from myriad_modelbuilder.scheduler.planning.workload import task_of

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
MEMORY_SHARE = 0.9
_KV_TYPES = {"bf16": "auto", "fp16": "auto", "fp8": "fp8", "fp4": "nvfp4"}
_KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer"}
_MOST_SEQUENCES = 1024  # vLLM's default on large chips


def weights_of(model: ModelSource) -> str | None:
    """Only a hub id says where the weights are, wherever the script runs."""
    return model.name if _HUB_ID.fullmatch(model.name) else None


def vllm_launch(spec: SimulatedServeSpec, stage: StagePlan) -> Launch:
    shape, tp, ep = task_of(spec).shape, stage.layout.tp or 1, stage.layout.ep or 1
    sequences = -(-stage.concurrency // stage.attention_dp) if stage.concurrency else None
    options = [
        # vLLM's tensor parallelism is that of attention. Experts span its data ranks too.
        ("--tensor-parallel-size", tp // stage.attention_dp),
        ("--pipeline-parallel-size", stage.layout.pp or 1),
        *valued({"--data-parallel-size": stage.attention_dp if stage.attention_dp > 1 else None}),
        *switches({"--enable-expert-parallel": ep > 1}),
        # The longest that the cache can hold, since the job's lengths are only typical ones.
        ("--max-model-len", "auto"),
        *valued({"--max-num-seqs": sequences}),
        ("--max-num-batched-tokens", max(CHUNK_TOKENS, sequences or _MOST_SEQUENCES)),
        ("--gpu-memory-utilization", MEMORY_SHARE),
        *_precision_options(stage, shape),
        *switches({"--enable-prefix-caching": spec.prefix_reuse > 0}),
        *_speculation_options(spec, shape),
    ]
    if role := _KV_ROLES.get(stage.role):
        options.append(("--kv-transfer-config", _json(kv_connector="NixlConnector", kv_role=role)))
    return Launch(options, {"VLLM_NO_USAGE_STATS": "1"}, _notes(spec, stage, shape))


def _quantises(stage: StagePlan, shape: ModelShape) -> bool:
    return stage.precision == "fp8" and not shape.quantization


def _precision_options(stage: StagePlan, shape: ModelShape) -> list[Option]:
    return valued(
        {
            "--dtype": {"bf16": "bfloat16", "fp16": "float16"}.get(stage.precision),
            "--quantization": "fp8_per_tensor" if _quantises(stage, shape) else None,
            "--kv-cache-dtype": _KV_TYPES.get(stage.kv_precision, "auto"),
        }
    )


def _speculation_options(spec: SimulatedServeSpec, shape: ModelShape) -> list[Option]:
    if spec.speculative is None:
        return []
    head = {"method": "mtp"} if shape.prediction_layers else {"method": "eagle3", "model": "draft"}
    return [("--speculative-config", _json(**head, num_speculative_tokens=spec.speculative.tokens))]


def _notes(spec: SimulatedServeSpec, stage: StagePlan, shape: ModelShape) -> list[str]:
    tp, ep = stage.layout.tp or 1, stage.layout.ep or 1
    notes = []
    if engine_key(spec.framework) not in ("", "vllm"):
        notes.append("The times are for another engine. For vLLM's, plan with `framework: vllm`.")
    if _quantises(stage, shape):
        notes.append(
            "MODEL must have 16-bit weights, which vLLM quantises. For a checkpoint that is "
            "already FP8, plan with its config.json."
        )
    stored = shape.quantization and shape.quantization.precision
    if stage.precision not in ("bf16", "fp16", stored or "fp8"):
        notes.append(f"MODEL must be a checkpoint that is quantised to {stage.precision}.")
    if spec.speculative and not shape.prediction_layers:
        notes.append("Put the model's EAGLE-3 head in the folder `draft`.")
    if 1 < ep < tp:
        notes.append(
            f"vLLM spreads experts over all {tp} chips, not over the plan's {ep} groups. For plans "
            "that it runs as they are, set `framework: vllm`."
        )
    if stage.role in _KV_ROLES:
        notes.append("Requests need a router that sends each to prefill, and then to decode.")
    return notes


def _json(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))
