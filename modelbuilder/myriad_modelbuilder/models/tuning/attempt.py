"""One attempt at a fine-tune, as one of its ranks goes through it."""

import math
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from myriad.errors import InvalidInput
from myriad.units import counted
from myriad_modelbuilder.models.serving.engine.loader import (
    end_tokens,
    explaining_failure,
    load_tokenizer,
)
from myriad_modelbuilder.models.tuning.checkpoints import Checkpoints, TrainingState
from myriad_modelbuilder.models.tuning.learner import Learner
from myriad_modelbuilder.models.tuning.messages import (
    RESULT,
    CheckpointSaved,
    Event,
    LogLine,
    StepMeasured,
    TuningFinished,
    TuningRequest,
)
from myriad_modelbuilder.models.tuning.objectives import Imitation, Preference
from myriad_modelbuilder.models.tuning.packs import Example
from myriad_modelbuilder.models.tuning.ranks import Ranks, joined
from myriad_modelbuilder.models.tuning.rows import FEWEST_ROWS_TO_SPLIT, Encoded, RowEncoder, split
from myriad_modelbuilder.models.tuning.schedule import Schedule
from myriad_modelbuilder.models.tuning.trainable import save_model, trainable_model

_MOST_EVAL_TOKENS = 65_536
_CHECKPOINT_EVERY_S = 30.0
# Large checkpoints come less often, so that writing them takes at most this share of the time.
_CHECKPOINT_SHARE = 0.05
_LOGGED_STEPS = 20


def tune(request: TuningRequest, rank: int = 0, scratch: Path | None = None) -> Iterator[Event]:
    """Every rank has the same events, but only the first finishes with a result."""
    with joined(request.gang, rank, scratch) as ranks:
        attempt = _Attempt(request, ranks)
        metrics = yield from attempt.run()
    if rank == 0:
        yield TuningFinished(attempt.save_result(), metrics)


class _Attempt:
    def __init__(self, request: TuningRequest, ranks: Ranks) -> None:
        assert request.model.files and request.spec.seq_len
        self._request, self._spec, self._ranks = request, request.spec, ranks
        self._in_pairs = request.spec.objective == "dpo"
        has_labels = bool((request.eval_data or request.data).labels)
        objective = Preference(request.spec.dpo_beta) if self._in_pairs else Imitation(has_labels)
        with explaining_failure():
            self._tokenizer = load_tokenizer(request.model.files.base)
            model = trainable_model(request.model.files, request.spec, ranks)
        self._learner = Learner(model, request.spec.seed, objective, ranks)
        ends = end_tokens(model, self._tokenizer)
        encoder = RowEncoder(self._tokenizer, ends, request.spec.seq_len, self._in_pairs)
        training, held_out = split(request.data, request.eval_data)
        self._training = self._usable(encoder.encode(training), request.data.reference)
        self._held_out = encoder.encode(held_out, _MOST_EVAL_TOKENS)
        if request.eval_data:
            self._usable(self._held_out, request.eval_data.reference)
        self._schedule = Schedule(request.spec, len(self._training.rows))
        self._checkpoints = Checkpoints(request.folder, self._learner)

    def run(self) -> Generator[Event, None, dict[str, float]]:
        steps = self._schedule.steps
        if state := self._checkpoints.restore():
            yield LogLine(
                f"Resuming after step {state.step:,} of {steps:,}, on {self._hardware()}."
            )
            self._recall(state.first_margins)
            yield from self._unreported(state)
            yield CheckpointSaved(state.step, steps)
        else:
            yield from map(LogLine, self._introduction())
            # Held-out pairs are packed as in an evaluation, or rounding would look like a gain.
            parts = ([row[0] for row in rows] for rows in self._pairs())
            margins = [margin for part in parts for margin in self._learner.margins(part)]
            self._recall(margins)
            state = TrainingState((yield from self._evaluate("Before", 0)), [], margins)
            self._checkpoints.save(state)
        yield from self._train(state)
        after = yield from self._evaluate("After", steps)
        return self._summary(state, after)

    def save_result(self) -> Path:
        folder, base_name = self._request.folder / RESULT, self._request.model.base_reference
        weights = self._checkpoints.weights() if self._ranks.is_sharded else None
        save_model(self._learner.model, folder, weights, self._tokenizer, base_name)
        return folder

    def _pairs(self) -> list[list[list[Example]]]:
        """The rows that a DPO run ever trains on, and those that it holds out."""
        if not self._in_pairs:
            return []
        return [[self._training.rows[n] for n in self._schedule.rows_used()], self._held_out.rows]

    def _recall(self, first_margins: list[float]) -> None:
        for row, margin in zip(chain(*self._pairs()), first_margins, strict=True):
            row[0] = replace(row[0], first_margin=margin)

    def _unreported(self, state: TrainingState) -> Iterator[StepMeasured]:
        known = self._request.measured_step
        if known is None and state.before:
            yield StepMeasured(0, self._schedule.steps, state.before)
        for step in range((known or 0) + 1, state.step + 1):
            yield self._figures(state, step)

    def _figures(
        self, state: TrainingState, step: int, step_s: float | None = None
    ) -> StepMeasured:
        loss, rate = state.losses[step - 1], self._schedule.learning_rate_at(step)
        return StepMeasured(
            step, self._schedule.steps, {"loss": loss, "learning_rate": rate}, step_s
        )

    def _train(self, state: TrainingState) -> Iterator[Event]:
        schedule, every = self._schedule, self._spec.checkpoint_steps
        due_s = time.monotonic() + _CHECKPOINT_EVERY_S
        for step in range(state.step + 1, schedule.steps + 1):
            rate, began_s = schedule.learning_rate_at(step), time.monotonic()
            batch = [each for row in schedule.rows_at(step) for each in self._training.rows[row]]
            loss = self._finite(self._learner.learn(batch, step, rate), step)
            state.losses.append(loss)
            yield self._figures(state, step, time.monotonic() - began_s)
            last = step == schedule.steps
            if last or step % math.ceil(schedule.steps / _LOGGED_STEPS) == 0:
                yield LogLine(f"Step {step:,} of {schedule.steps:,}: loss {loss:.4g}")
            began_s = time.monotonic()
            # The first rank's clock decides, since all must take part.
            is_late = self._ranks.own == 0 and began_s >= due_s
            if last or (step % every == 0 if every else self._ranks.most([is_late])[0]):
                self._checkpoints.save(state)
                took_s = time.monotonic() - began_s
                due_s = began_s + max(_CHECKPOINT_EVERY_S, took_s / _CHECKPOINT_SHARE)
                yield CheckpointSaved(step, schedule.steps)

    def _evaluate(self, when: str, step: int) -> Generator[Event, None, dict[str, float]]:
        if not (examples := self._held_out.examples):
            return {}
        values = self._learner.evaluate(examples)
        self._finite(values["eval_loss"], step)
        yield StepMeasured(step, self._schedule.steps, values)
        shares = "".join(f", {name} {it:.1%}" for name, it in values.items() if name != "eval_loss")
        rows = counted(len(self._held_out.rows), "held-out row")
        yield LogLine(f"{when} tuning, on {rows}: loss {values['eval_loss']:.4g}{shares}")
        return values

    def _introduction(self) -> Iterator[str]:
        spec, schedule, learner = self._spec, self._schedule, self._learner
        method = f"LoRA of rank {spec.lora_rank}" if spec.method == "lora" else "full weights"
        weights = sum(weight.numel() for weight in learner.weights.values())
        method = f"DPO with {method}" if self._in_pairs else method
        yield (
            f"Tuning {spec.model} ({method}, {counted(weights, 'weight')}) on "
            f"{counted(len(self._training.rows), 'row')} of {spec.data}: "
            f"{counted(schedule.steps, 'step')} of {counted(schedule.batch_rows, 'row')}, on "
            f"{self._hardware()}."
        )
        for purpose, encoded in ("training", self._training), ("evaluation", self._held_out):
            if encoded.cut or encoded.skipped:
                yield (
                    f"Of the rows for {purpose}, seq_len {spec.seq_len:,} cuts {encoded.cut:,} "
                    f"short and skips {encoded.skipped:,} whose prompt alone fills it. "
                    f"The longest has {encoded.longest_tokens:,} tokens."
                )
            if encoded.ties:
                ties = counted(encoded.ties, "pair")
                yield f"Left out of {purpose}: {ties} with the same answer twice."
        if not self._held_out.rows:
            yield (
                f"There is no evaluation. It needs eval_data, or at least {FEWEST_ROWS_TO_SPLIT} "
                "different rows, of which some are then held out."
            )

    def _hardware(self) -> str:
        ranks, threads = self._ranks, counted(torch.get_num_threads(), "CPU thread")
        each = threads if ranks.device.type == "cpu" else "a GPU"
        if ranks.count == 1:
            return each
        way = "FSDP" if ranks.is_sharded else "DDP"
        return f"{ranks.count:,} processes under {way}, each with {each}"

    def _summary(self, state: TrainingState, after: Mapping[str, float]) -> dict[str, float]:
        training = self._training
        lost = {"rows_cut": training.cut, "rows_skipped": training.skipped + training.ties}
        return {
            "steps": state.step,
            "rows": len(self._training.rows),
            **{name: rows for name, rows in lost.items() if rows},
            "loss": state.losses[-1],
            "eval_rows": len(self._held_out.rows),
            **{f"{name}_before": value for name, value in state.before.items()},
            **after,
        }

    def _usable(self, encoded: Encoded, reference: str) -> Encoded:
        if encoded.ties and not encoded.rows:
            problem = f"In every pair of {reference}, the two answers are the same within seq_len."
            raise InvalidInput(problem, "INVALID_DATASET")
        if not encoded.rows:
            raise InvalidInput(
                f"In every row of {reference}, the prompt alone fills seq_len, which is "
                f"{self._spec.seq_len:,}. The longest row has {encoded.longest_tokens:,} tokens.",
                "INVALID_DATASET",
            )
        return encoded

    def _finite(self, loss: float, step: int) -> float:
        if math.isfinite(loss):
            return loss
        if step == 0 or (step == 1 and self._schedule.steps > 1):
            raise InvalidInput(
                f"The loss of {self._spec.model} is not finite even before tuning. "
                "Its weights may be damaged.",
                "NOT_TUNABLE",
            )
        raise InvalidInput(
            f"Tuning diverged at step {step:,}: the loss or its gradient is not finite. "
            f"Try a learning_rate below {self._spec.learning_rate:g}.",
            "DIVERGED",
        )
