"""One attempt at a fine-tune, in a process of its own."""

import math
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import torch

from myriad.errors import InvalidInput
from myriad.units import counted
from myriad_modelbuilder.models.serving.engine.loader import (
    end_tokens,
    explaining_failure,
    load_tokenizer,
)
from myriad_modelbuilder.models.tuning.checkpoints import Checkpoints, TrainingState
from myriad_modelbuilder.models.tuning.learner import Learner, evaluate, has_short_answers
from myriad_modelbuilder.models.tuning.messages import (
    CheckpointSaved,
    Event,
    LogLine,
    StepMeasured,
    TuningFinished,
    TuningRequest,
)
from myriad_modelbuilder.models.tuning.rows import FEWEST_ROWS_TO_SPLIT, Encoded, RowEncoder, split
from myriad_modelbuilder.models.tuning.schedule import Schedule

_MOST_EVAL_TOKENS = 65_536
_CHECKPOINT_EVERY_S = 30.0
# Large checkpoints come less often, so that writing them takes at most this share of the time.
_CHECKPOINT_SHARE = 0.05
_LOGGED_STEPS = 20


class TuningWorker:
    def tune(self, order: TuningRequest) -> Iterator[Event]:
        # Callers ask for each event from any thread, and every thread that ran torch would keep
        # a heap and an OpenMP team of its own.
        with ThreadPoolExecutor(1) as thread:
            events = thread.submit(_Attempt, order).result().events()
            while event := thread.submit(next, events, None).result():
                yield event


class _Attempt:
    def __init__(self, order: TuningRequest) -> None:
        assert order.model.files
        self._order, self._spec = order, order.spec
        with explaining_failure():
            self._learner = Learner(order.model.files, order.spec)
            self._tokenizer = load_tokenizer(order.model.files.base)
        ends = end_tokens(self._learner.model, self._tokenizer)
        encoder = RowEncoder(self._tokenizer, ends, order.spec.seq_len)
        training, held_out = split(order.data, order.eval_data)
        self._training = self._usable(encoder.encode(training), order.data.reference)
        self._held_out = encoder.encode(held_out, _MOST_EVAL_TOKENS)
        if order.eval_data:
            self._usable(self._held_out, order.eval_data.reference)
        self._schedule = Schedule(order.spec, len(self._training.rows))
        self._checkpoints = Checkpoints(order.folder, self._learner)

    def events(self) -> Iterator[Event]:
        steps = self._schedule.steps
        if state := self._checkpoints.restore():
            yield LogLine(f"Resuming after step {state.step:,} of {steps:,}.")
            yield from self._unreported(state)
            yield CheckpointSaved(state.step / steps)
        else:
            yield from map(LogLine, self._introduction())
            state = TrainingState(before=(yield from self._evaluate("Before", 0)))
            self._checkpoints.save(state)
        yield from self._train(state)
        after = yield from self._evaluate("After", steps)
        result = self._checkpoints.drafts / "result"
        self._learner.save(result, self._tokenizer, self._order.model.base_reference)
        yield TuningFinished(result, self._summary(state, after))

    def _unreported(self, state: TrainingState) -> Iterator[StepMeasured]:
        known = self._order.measured_step
        if known is None and state.before:
            yield StepMeasured(0, state.before, 0.0)
        for step in range((known or 0) + 1, state.step + 1):
            yield self._figures(state, step)

    def _figures(self, state: TrainingState, step: int) -> StepMeasured:
        loss, rate = state.losses[step - 1], self._schedule.learning_rate_at(step)
        return StepMeasured(
            step, {"loss": loss, "learning_rate": rate}, step / self._schedule.steps
        )

    def _train(self, state: TrainingState) -> Iterator[Event]:
        schedule, every = self._schedule, self._spec.checkpoint_steps
        due_s = time.monotonic() + _CHECKPOINT_EVERY_S
        for step in range(state.step + 1, schedule.steps + 1):
            rate, progress = schedule.learning_rate_at(step), step / schedule.steps
            batch = [each for row in schedule.rows_at(step) for each in self._training.rows[row]]
            loss = self._finite(self._learner.learn(batch, step, rate), step)
            state.losses.append(loss)
            yield self._figures(state, step)
            last = step == schedule.steps
            if last or step % math.ceil(schedule.steps / _LOGGED_STEPS) == 0:
                yield LogLine(f"Step {step:,} of {schedule.steps:,}: loss {loss:.4g}")
            began_s = time.monotonic()
            if last or (step % every == 0 if every else began_s >= due_s):
                self._checkpoints.save(state)
                took_s = time.monotonic() - began_s
                due_s = began_s + max(_CHECKPOINT_EVERY_S, took_s / _CHECKPOINT_SHARE)
                yield CheckpointSaved(progress)

    def _evaluate(self, when: str, step: int) -> Generator[Event, None, dict[str, float]]:
        if not (examples := self._held_out.examples):
            return {}
        labelled = (self._order.eval_data or self._order.data).labels
        values = evaluate(
            self._learner, examples, exact=bool(labelled) or has_short_answers(examples)
        )
        self._finite(values["eval_loss"], step)
        yield StepMeasured(step, values, step / self._schedule.steps)
        accuracy = f", accuracy {values['accuracy']:.1%}" if "accuracy" in values else ""
        rows = counted(len(self._held_out.rows), "held-out row")
        yield LogLine(f"{when} tuning, on {rows}: loss {values['eval_loss']:.4g}{accuracy}")
        return values

    def _introduction(self) -> Iterator[str]:
        spec, schedule, learner = self._spec, self._schedule, self._learner
        method = f"LoRA of rank {spec.lora_rank}" if spec.method == "lora" else "full weights"
        weights = sum(weight.numel() for weight in learner.weights.values())
        threads = counted(torch.get_num_threads(), "CPU thread")
        yield (
            f"Tuning {spec.model} ({method}, {counted(weights, 'weight')}) on "
            f"{counted(len(self._training.rows), 'row')} of {spec.data}: "
            f"{counted(schedule.steps, 'step')} of {counted(schedule.batch_rows, 'row')}, on "
            f"{threads if learner.device.type == 'cpu' else 'the GPU'}."
        )
        for purpose, encoded in ("training", self._training), ("evaluation", self._held_out):
            if encoded.cut or encoded.skipped:
                yield (
                    f"Of the rows for {purpose}, seq_len {spec.seq_len:,} cuts {encoded.cut:,} "
                    f"short and skips {encoded.skipped:,} whose prompt alone fills it. "
                    f"The longest has {encoded.longest_tokens:,} tokens."
                )
        if not self._held_out.rows:
            yield (
                f"There is no evaluation. It needs eval_data, or at least {FEWEST_ROWS_TO_SPLIT} "
                "different rows, of which some are then held out."
            )

    def _summary(self, state: TrainingState, after: Mapping[str, float]) -> dict[str, float]:
        lost = {"rows_cut": self._training.cut, "rows_skipped": self._training.skipped}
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
