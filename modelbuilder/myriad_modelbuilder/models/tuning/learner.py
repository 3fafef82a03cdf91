"""The model that is being tuned, with its optimizer. Every rank makes the same calls."""

import inspect
import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from peft import PeftModel

from myriad_modelbuilder.models.tuning.objectives import Objective, Score, Scored, margin, totals
from myriad_modelbuilder.models.tuning.packs import PACK_TOKENS, Example, Pack, dealt, packed
from myriad_modelbuilder.models.tuning.ranks import Ranks, whole

_MOST_GRADIENT_NORM = 1.0
# Where configs limit how far a token looks back. A pack's own mask would override that.
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size", "max_position_embeddings")
# How far rounding may move a token's loss.
_ROUNDING = {torch.float32: 1e-3, torch.bfloat16: 0.15}
_PAIRS_AT_ONCE = 1024
# Run, and not learnt from, by a rank with fewer passes than another. They wait for each other.
_FILLER = Example(array("i", [5, 6, 7]), (range(2, 3),))


class Learner:
    def __init__(self, model: Any, seed: int, objective: Objective, ranks: Ranks) -> None:
        self.model = model
        self.ranks, self._objective, self._seed = ranks, objective, seed
        self._transformer = model.get_base_model() if isinstance(model, PeftModel) else model
        self._picks_logits = "logits_to_keep" in (
            inspect.signature(self._transformer.forward).parameters
        )
        self._trained = ranks.spread(self.model, self._transformer._no_split_modules or ())
        self.weights = {
            name: weight for name, weight in self.model.named_parameters() if weight.requires_grad
        }
        self.optimizer = torch.optim.AdamW(self.weights.values(), weight_decay=0.0, fused=True)
        windows = (getattr(self.model.config, name, None) or math.inf for name in _WINDOWS)
        self.most_pack_tokens = min(windows)
        if ranks.most([not self._follows_trees()])[0]:
            self.most_pack_tokens = 0

    def learn(self, examples: Sequence[Example], step: int, learning_rate: float) -> float:
        """Take one step, and return its loss: NaN if it has diverged."""
        # Seeded by the step, dropout repeats after a resume with no generator state to save.
        torch.manual_seed((self._seed << 32 | step) ^ self.ranks.own << 20)
        self.model.train()
        ranks, size, loss = self.ranks, self._objective.size(examples), 0.0
        passes, longest_tokens = self._passes(examples)
        for pack in passes:
            tokens = longest_tokens if ranks.is_sharded else len(pack.tokens)
            self._recompute_activations(tokens > PACK_TOKENS)
            # DDP sums gradients once a step. FSDP does in each pass, or it would hold them whole.
            waits = self._trained is not self.model and pack is not passes[-1]
            with self._trained.no_sync() if waits else nullcontext():
                scored = self._score(pack, self._trained)
                share = torch.stack([self._loss(*each) for each in scored]).sum() / size
                # Both average over the ranks, where their sum is wanted.
                (share * ranks.count).backward()
            loss += share.item()
        norm = whole(torch.nn.utils.clip_grad_norm_(self.weights.values(), _MOST_GRADIENT_NORM))
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return ranks.sum([loss if norm.isfinite() else math.nan])[0]

    def evaluate(self, examples: Sequence[Example]) -> dict[str, float]:
        objective = self._objective
        loss, *tallies = self.ranks.sum(totals(objective, self._own_scores(examples)))
        return {"eval_loss": loss / objective.size(examples)} | objective.figures(examples, tallies)

    def margins(self, pairs: Sequence[Example]) -> list[float]:
        found = []
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = pairs[start : start + _PAIRS_AT_ONCE]
            own = {id(pair): margin(scores).item() for pair, scores in self._own_scores(some)}
            found += self.ranks.sum([own.get(id(pair), 0.0) for pair in some])
        return found

    def _passes(self, examples: Sequence[Example]) -> tuple[list[Pack], float]:
        """This rank's, as many as any other's, and the tokens of the longest that any has."""
        ranks = self.ranks
        own = dealt(examples, ranks.count)[ranks.own]
        packs = list(packed(own, self.most_pack_tokens, ranks.pack_tokens))
        count, longest = ranks.most([len(packs), max((len(p.tokens) for p in packs), default=0)])
        return packs + [next(packed([_FILLER])) for _ in range(len(packs), int(count))], longest

    def _loss(self, example: Example, scores: Sequence[Score]) -> torch.Tensor:
        if example is _FILLER:
            return 0 * scores[0].losses.sum()
        return self._objective.loss(example, scores)

    def _own_scores(self, examples: Sequence[Example]) -> Iterator[Scored]:
        self.model.eval()
        for pack in self._passes(examples)[0]:
            with torch.no_grad():
                scored = self._score(pack, self.model)
            yield from (each for each in scored if each[0] is not _FILLER)

    def _score(self, pack: Pack, model: Any) -> list[Scored]:
        inputs: dict[str, Any] = {"use_cache": False}
        if len(pack.paths) > 1 and len(pack.tokens) <= self.most_pack_tokens:
            batch, places = [pack.tokens], [(0, node) for node in pack.predictors]
            hidden = ~self._tensor(pack.visible())[None, None]
            inputs["attention_mask"] = (
                hidden.to(self.ranks.dtype) * torch.finfo(self.ranks.dtype).min
            )
            inputs["position_ids"] = self._tensor([pack.depths])
        else:
            batch, places = pack.side_by_side()
        lines, positions = self._tensor(places).T
        kept, columns = positions.unique(return_inverse=True)
        with self.ranks.autocast():
            if self._picks_logits:
                logits = model(input_ids=self._tensor(batch), **inputs, logits_to_keep=kept).logits
            else:
                logits = model(input_ids=self._tensor(batch), **inputs).logits[:, kept]
        logits, rows = logits.flatten(0, 1).float(), lines * len(kept) + columns
        targets = self._tensor(pack.targets)
        # Unlike indexing, `gather` sums the gradients of repeated entries in a fixed order.
        likelihoods = logits.log_softmax(-1).flatten().gather(0, rows * logits.shape[1] + targets)
        hits = logits.argmax(-1)[rows] == targets
        sizes = [side.answer_tokens for example in pack.examples for side in example.sides]
        scores = map(Score, (-likelihoods).split(sizes), hits.split(sizes))
        return [(example, [next(scores) for _ in example.sides]) for example in pack.examples]

    def _follows_trees(self) -> bool:
        """Recurrent layers and ALiBi do not, and no config says so. So try a small tree."""

        def losses(packs: Iterator[Pack]) -> torch.Tensor:
            return torch.cat([it[0].losses for p in packs for _, it in self._score(p, self.model)])

        rows = [5, 6, 7, 8, 9, 10], [5, 6, 11, 12, 13]
        examples = [Example(array("i", row), (range(2, len(row)),)) for row in rows]
        self.model.eval()
        with torch.no_grad():
            apart = losses(packed(examples, 0))
            try:
                together = losses(packed(examples))
            except Exception:
                if self.ranks.is_sharded:
                    self.model.reset_iter_state()
                return False
        return bool(torch.allclose(apart, together, rtol=0, atol=_ROUNDING[self.ranks.dtype]))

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
        return torch.as_tensor(values, device=self.ranks.device)
