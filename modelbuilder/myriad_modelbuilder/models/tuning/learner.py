"""The model that is being tuned, with its optimizer and its evaluation."""

import inspect
import math
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.serving.engine.loader import check_folder, load_model
from myriad_modelbuilder.models.tuning.packs import PACK_TOKENS, Example, Pack, packed

# With a fixed alpha, the best learning rate hardly depends on the rank.
_LORA_ALPHA = 32
_MOST_GRADIENT_NORM = 1.0
# Where configs limit how far a token looks back. A pack's own mask would override that.
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size", "max_position_embeddings")
# Longer answers have many good wordings, so an exact match would say nothing.
_SHORT_ANSWER_TOKENS = 32


class Learner:
    def __init__(self, files: ModelFiles, spec: FinetuneSpec) -> None:
        torch.manual_seed(spec.seed)
        self.model = _trainable_model(files, spec)
        self.device = self.model.device
        self._seed = spec.seed
        self._transformer = self.model.get_base_model() if spec.method == "lora" else self.model
        self._picks_logits = "logits_to_keep" in (
            inspect.signature(self._transformer.forward).parameters
        )
        self.weights = {
            name: weight for name, weight in self.model.named_parameters() if weight.requires_grad
        }
        self.optimizer = torch.optim.AdamW(self.weights.values(), weight_decay=0.0, fused=True)
        windows = (getattr(self.model.config, name, None) or math.inf for name in _WINDOWS)
        self.most_pack_tokens = min(windows) if self._follows_trees() else 0

    def learn(self, examples: Sequence[Example], step: int, learning_rate: float) -> float:
        """Take one step, and return the mean loss of an answer token: NaN if it has diverged."""
        # Seeded by the step, dropout repeats after a resume with no generator state to save.
        torch.manual_seed(self._seed << 32 | step)
        self.model.train()
        answer_tokens = sum(example.answer_tokens for example in examples)
        loss = 0.0
        for pack in packed(examples, self.most_pack_tokens):
            self._recompute_activations(len(pack.tokens) > PACK_TOKENS)
            share = self._score(pack)[0].sum() / answer_tokens
            share.backward()
            loss += share.item()
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), _MOST_GRADIENT_NORM)
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss if norm.isfinite() else math.nan

    def score(self, examples: Sequence[Example]) -> Iterator[tuple[Example, float, list[bool]]]:
        """For each: its total loss, and whether each answer token was the likeliest."""
        self.model.eval()
        for pack in packed(examples, self.most_pack_tokens):
            with torch.no_grad():
                losses, hits = self._score(pack)
            sizes = [example.answer_tokens for example in pack.examples]
            parts = zip(pack.examples, losses.split(sizes), hits.split(sizes), strict=True)
            for example, its_losses, its_hits in parts:
                yield example, its_losses.sum().item(), its_hits.tolist()

    def save(self, folder: Path, tokenizer: Any, base_name: str) -> None:
        if isinstance(self.model, PeftModel):
            # Not the base's path on this host, which would mean nothing to whoever pulls it.
            self.model.active_peft_config.base_model_name_or_path = base_name
            # Left to decide about the embeddings, peft would look that name up on the hub.
            self.model.save_pretrained(folder, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)
        else:
            self.model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)

    def _score(self, pack: Pack) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss of each answer token, and whether it was the likeliest."""
        inputs = {"input_ids": self._tensor([pack.tokens]), "use_cache": False}
        if len(pack.examples) > 1:
            hidden = ~self._tensor(pack.visible())
            inputs["attention_mask"] = hidden[None, None] * torch.finfo(torch.float32).min
            inputs["position_ids"] = self._tensor([pack.depths])
        nodes, rows = self._tensor(pack.predictors).unique(return_inverse=True)
        if self._picks_logits:
            logits = self.model(**inputs, logits_to_keep=nodes).logits[0]
        else:
            logits = self.model(**inputs).logits[0, nodes]
        targets = self._tensor(pack.targets)
        # Unlike indexing, `gather` sums the gradients of repeated entries in a fixed order.
        likelihoods = logits.log_softmax(-1).flatten().gather(0, rows * logits.shape[1] + targets)
        return -likelihoods, logits.argmax(-1)[rows] == targets

    def _follows_trees(self) -> bool:
        """Recurrent layers and ALiBi do not, and no config says so. So try a small tree."""
        rows = [5, 6, 7, 8, 9, 10], [5, 6, 11, 12, 13]
        examples = [Example(array("i", row), (range(2, len(row)),)) for row in rows]
        self.model.eval()
        with torch.no_grad():
            apart = torch.cat([self._score(pack)[0] for pack in packed(examples, 0)])
            try:
                together, _ = self._score(next(packed(examples)))
            except Exception:
                return False
        return bool(torch.allclose(apart, together, rtol=0, atol=1e-3))

    def _recompute_activations(self, wanted: bool) -> None:
        """Trade a third more work for memory that hardly grows with a long example."""
        transformer = self._transformer
        if not transformer.supports_gradient_checkpointing:
            return
        if wanted and not transformer.is_activation_checkpointing:
            transformer.activation_checkpointing_enable({"use_reentrant": False})
            # That adds a hook each time, which only the reentrant kind needs.
            transformer.disable_input_require_grads()
        elif not wanted and transformer.is_activation_checkpointing:
            transformer.activation_checkpointing_disable()

    def _tensor(self, values: object) -> torch.Tensor:
        return torch.as_tensor(values, device=self.device)


def _trainable_model(files: ModelFiles, spec: FinetuneSpec) -> Any:
    check_folder(files.base)
    model = load_model(files.base, AutoModelForCausalLM, torch.float32)
    if files.adapter:
        model = PeftModel.from_pretrained(model, str(files.adapter), is_trainable=True)
        return model if spec.method == "lora" else model.merge_and_unload().requires_grad_()
    if spec.method == "full":
        return model.requires_grad_()
    config = LoraConfig(
        task_type="CAUSAL_LM", r=spec.lora_rank, lora_alpha=_LORA_ALPHA, target_modules="all-linear"
    )
    return get_peft_model(model, config)


def has_short_answers(examples: Sequence[Example]) -> bool:
    return all(len(example.answers[-1]) <= _SHORT_ANSWER_TOKENS for example in examples)


def evaluate(learner: Learner, examples: Sequence[Example], *, exact: bool) -> dict[str, float]:
    """`accuracy` is the share of answers that greedy generation would give, token for token.

    That needs no generation. It gives an answer just when each of its tokens, the end of the turn
    included, is the likeliest after those before it.
    """
    loss, right, answers = 0.0, 0, 0
    for example, its_loss, hits in learner.score(examples):
        loss += its_loss
        start = 0
        for answer in example.answers:
            whole = not (example.cut and answer is example.answers[-1])
            right += whole and all(hits[start : start + len(answer)])
            start += len(answer)
        answers += len(example.answers)
    values = {"eval_loss": loss / sum(example.answer_tokens for example in examples)}
    return values | {"accuracy": right / answers} if exact else values
