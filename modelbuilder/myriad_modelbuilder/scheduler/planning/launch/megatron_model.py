"""A model's architecture as Megatron-LM's flags."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from myriad.specs.jobs import ModelSource
from myriad_hwsim.models import builtin_config
from myriad_hwsim.models.families import FAMILIES, Family
from myriad_hwsim.training import TrainingRun
from myriad_modelbuilder.scheduler.planning.launch.settings import Option, switches, valued

_QK_NORM: list[Option] = [("--qk-layernorm",)]
_BIASED_ROUTER: list[Option] = [
    ("--moe-router-score-function", "sigmoid"),
    ("--moe-router-enable-expert-bias",),
]
# The families that Megatron-LM's flags can describe, and what their configs leave unsaid.
_FAMILY_OPTIONS: Mapping[str, Sequence[Option]] = {
    **dict.fromkeys(("gpt2", "llama", "mistral", "mixtral", "qwen2", "deepseek_v2"), ()),
    **dict.fromkeys(("qwen3", "qwen3_moe"), _QK_NORM),
    **dict.fromkeys(("deepseek_v3", "kimi_k2"), _BIASED_ROUTER),
    "nemotron": [("--apply-layernorm-1p",)],
    "gpt_oss": [
        ("--quick-geglu",),
        ("--glu-linear-offset", 1.0),
        ("--activation-func-clamp-value", 7.0),
        ("--softmax-type", "learnable"),
    ],
}


class MegatronModel:
    """Sizes come from the shape that was planned. Of the config's text, only numbers pass."""

    def __init__(self, run: TrainingRun, source: ModelSource) -> None:
        self._run, self._shape = run, run.shape
        outer = source.config or builtin_config(source.name)
        self._config = {**outer, **_section(outer, "text_config")}
        self._rope = _section(self._config, "rope_scaling") | _section(
            self._config, "rope_parameters"
        )
        self._type = str(self._config.get("model_type")).lower()
        self._family = FAMILIES.get(self._type, Family())

    def options(self) -> list[Option]:
        shape, own = self._shape, _FAMILY_OPTIONS.get(self._type, ())
        sizes = {
            "--num-layers": shape.layers,
            "--hidden-size": shape.hidden,
            "--ffn-hidden-size": shape.mlp_width or (shape.experts and shape.experts.width),
            "--num-attention-heads": shape.heads,
            "--vocab-size": shape.vocab,
            "--mtp-num-layers": self._run.prediction_layers or None,
            "--normalization": "RMSNorm" if shape.gated_mlp else "LayerNorm",
            "--norm-epsilon": self._number("rms_norm_eps", "layer_norm_epsilon", "norm_eps"),
            # Megatron's default is 0.1, and the plan has no room for the masks.
            "--attention-dropout": 0.0,
            "--hidden-dropout": 0.0,
        }
        has_biases = "output" in self._family.biases
        features = {
            "--swiglu": shape.gated_mlp and ("--quick-geglu",) not in own,
            "--squared-relu": not shape.gated_mlp and self._config.get("hidden_act") == "relu2",
            "--untie-embeddings-and-output-weights": not shape.tied_embeddings,
            "--disable-bias-linear": not has_biases,
            "--add-qkv-bias": "qkv" in self._family.biases and not has_biases,
        }
        parts = (self._attention(), self._window(), self._positions(), self._experts(), own)
        return [*valued(sizes), *switches(features), *itertools.chain(*parts)]

    def notes(self) -> list[str]:
        notes = []
        if self._type not in _FAMILY_OPTIONS:
            notes.append(
                "The flags give a standard transformer of this model's sizes. Check its norms, "
                "activation, positions and router against its own code."
            )
        if not self._family.learned_positions and self._rope_base is None:
            notes.append(
                "The model gives no rope_theta, so Megatron's default applies. To continue from "
                "published weights, plan with their config.json."
            )
        if self._rope_type == "yarn" and not self._shape.latent:
            notes.append("Megatron-LM has flags for YaRN only with latent attention.")
        return notes

    def _attention(self) -> list[Option]:
        shape = self._shape
        if latent := shape.latent:
            sizes = {
                "--q-lora-rank": latent.query_rank or None,
                "--kv-lora-rank": latent.kv_rank,
                "--qk-head-dim": shape.head_dim - latent.rope_dim,
                "--qk-pos-emb-head-dim": latent.rope_dim,
                "--v-head-dim": shape.value_dim,
            }
            return [("--multi-latent-attention",), *valued(sizes), *_QK_NORM]
        grouped: list[Option] = [
            ("--group-query-attention",),
            ("--num-query-groups", shape.kv_heads),
        ]
        return [("--kv-channels", shape.head_dim), *grouped * (shape.kv_heads < shape.heads)]

    def _window(self) -> list[Option]:
        shape = self._shape
        if not shape.window_layers:
            return []
        full_layers = shape.layers - shape.window_layers
        every = shape.layers // full_layers if full_layers else None
        return valued({"--window-size": f"{shape.window - 1},0", "--window-attn-skip-freq": every})

    def _positions(self) -> list[Option]:
        longest = max(self._run.seq_len, int(self._number("max_position_embeddings") or 0))
        if self._family.learned_positions:
            return [("--max-position-embeddings", max(longest, self._shape.learned_positions))]
        values = {
            "--max-position-embeddings": longest,
            "--position-embedding-type": "rope",
            "--rotary-base": self._rope_base and round(self._rope_base),
            "--rotary-percent": self._number("partial_rotary_factor"),
        }
        factor = _number(self._rope, "factor")
        if self._shape.latent and self._rope_type == "yarn":
            values |= {
                "--rope-type": "yarn",
                "--rotary-scaling-factor": factor,
                "--mscale": _number(self._rope, "mscale"),
                "--mscale-all-dim": _number(self._rope, "mscale_all_dim"),
            }
        elif self._shape.latent:  # Its fused kernel is YaRN's.
            return [*valued(values), ("--rope-type", "rope"), ("--no-rope-fusion",)]
        elif self._rope_type == "llama3":
            return [("--use-rope-scaling",), *valued(values | {"--rope-scaling-factor": factor})]
        return valued(values)

    def _experts(self) -> list[Option]:
        if (experts := self._shape.experts) is None:
            return []
        dense, groups = self._shape.dense_layers, int(self._number("n_group") or 1)
        group_topk = int(self._number("topk_group") or 0)
        is_grouped = 0 < group_topk < groups and experts.count % groups == 0
        values = {
            "--num-experts": experts.count,
            "--moe-router-topk": experts.active,
            "--moe-ffn-hidden-size": experts.width,
            "--moe-shared-expert-intermediate-size": experts.shared_width or None,
            "--moe-layer-freq": self._expert_pattern() if dense else None,
            "--moe-router-num-groups": groups if is_grouped else None,
            "--moe-router-group-topk": group_topk if is_grouped else None,
            "--moe-router-topk-scaling-factor": self._number("routed_scaling_factor"),
            "--moe-aux-loss-coeff": self._number("router_aux_loss_coef", "aux_loss_alpha"),
            "--moe-router-dtype": "fp32",
        }
        before_topk = experts.active == 1 or self._config.get("norm_topk_prob") is False
        return [*valued(values), *switches({"--moe-router-pre-softmax": before_topk})]

    def _expert_pattern(self) -> str:
        """1 for a layer with experts. They come at an interval, or else after the dense layers."""
        layers, sparse = self._shape.layers, self._shape.expert_layers
        step = self._number("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_freq")
        if step and step > 1 and sparse * step == layers:
            return f"([0]*{int(step) - 1}+[1])*{sparse}"
        return f"([0]*{layers - sparse}+[1]*{sparse})"

    @property
    def _rope_base(self) -> float | None:
        return self._number("rope_theta") or _number(self._rope, "rope_theta")

    @property
    def _rope_type(self) -> object:
        return self._rope.get("rope_type") or self._rope.get("type")

    def _number(self, *names: str) -> float | None:
        return _number(self._config, *names)


def _number(fields: Mapping[str, Any], *names: str) -> float | None:
    values = (fields.get(name) for name in names)
    return next((value for value in values if type(value) in (int, float)), None)


def _section(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = fields.get(name)
    return section if isinstance(section, dict) else {}
