"""One evaluation: asks each model every row, grades the replies, and stores the results."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import NamedTuple, TypeVar

from myriad.errors import Conflict, InvalidInput, MyriadError
from myriad.registry import Evaluation
from myriad.replies import Reply
from myriad.specs.chat import ChatSpec
from myriad.specs.evaluation import EvaluationSpec
from myriad_kernel.access import Caller
from myriad_kernel.store.serial import storing
from myriad_modelbuilder.models.evaluation import intervals, questions
from myriad_modelbuilder.models.evaluation.hosting import Hosting, Setup, Subject
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.background import in_background
from myriad_modelbuilder.models.serving.concurrency import all_of
from myriad_modelbuilder.models.serving.gateway import Form, Gateway

T = TypeVar("T")

_ROWS_AT_ONCE = 16


class _Answer(NamedTuple):
    """Without its log-probabilities, which would take a kilobyte a token."""

    reply: Reply
    tokens: int
    loss: float


class _Scores(NamedTuple):
    """What one model made of the rows."""

    result: Evaluation
    # For each row: 1 if it is right, or under the metric `loss` the sum of its tokens' losses.
    scores: Sequence[float]
    tokens: Sequence[int]


class Evaluator:
    """Making it refuses all that can be refused before a model is asked."""

    def __init__(
        self,
        spec: EvaluationSpec,
        caller: Caller,
        registry: Registry,
        gateway: Gateway,
        hosting: Hosting,
    ) -> None:
        self._spec, self._caller = spec, caller
        self._registry, self._gateway, self._hosting = registry, gateway, hosting
        self.tenant = tenant = caller.acting_for(spec.tenant)
        self._subjects = [hosting.subject(tenant, name) for name in spec.models]
        self._judge = hosting.subject(tenant, spec.judge) if spec.judge else None
        self._data = registry.dataset(tenant, spec.data)
        self._labelled_by = registry.datasets.get(tenant, self._data.reference).labelled_by
        self._places = questions.chosen_rows(self._data, spec.rows)
        for subject in self._subjects:
            if spec.metric == "loss" and not subject.has_weights:
                raise InvalidInput(f"metric: loss needs weights, and {subject.reference} has none.")
        self._setup = hosting.setup(caller, spec, self._subjects)
        self.step, self.rows_done, self.rows = "Reading the data", 0, len(self._places)

    @property
    def references(self) -> set[str]:
        """What must not be deleted meanwhile."""
        subjects = filter(None, (*self._subjects, self._judge))
        return {self._data.reference, *(subject.reference for subject in subjects)}

    async def run(self) -> list[Evaluation]:
        rows = await asyncio.to_thread(questions.read_rows, self._data.path, self._places)
        await asyncio.to_thread(questions.require_gradable, self._spec.metric, rows)
        # One at a time, so that a pool with room for one model can compare several.
        by_subject = {it: await self._score(it, rows) for it in dict.fromkeys(self._subjects)}
        first, *others = (by_subject[subject] for subject in self._subjects)
        return [first.result, *(_compared(own, first) for own in others)]

    async def _score(self, subject: Subject, rows: questions.Rows) -> _Scores:
        answers, engine = await self._answers(subject, rows)
        replies = [answer.reply if answer else None for answer in answers]
        tokens = [answer.tokens if answer else 0 for answer in answers]
        if self._spec.metric == "loss":
            scores = [answer.loss if answer else 0.0 for answer in answers]
            figures = _loss(scores, tokens).fields("loss")
        else:
            scores = await self._grades(subject, replies, rows)
            figures = intervals.share(scores).fields("accuracy")
        result = self._result(subject, engine, replies, figures)
        if subject.is_registered:
            await storing(self._registry.add_evaluation, self.tenant, result)
        return _Scores(result, scores, tokens)

    async def _answers(
        self, subject: Subject, rows: questions.Rows
    ) -> tuple[list[_Answer | None], str | None]:
        """None for a row that is too long for the model. Also gives the engine."""
        spec, is_loss = self._spec, self._spec.metric == "loss"

        async def answer(name: str, place: int) -> _Answer | None:
            asked = questions.question(name, rows[place], None if is_loss else spec.max_tokens)
            try:
                said = await self._ask(subject, asked, "score" if is_loss else "chat")
            except InvalidInput as error:
                if error.reason != "CONTEXT_LENGTH_EXCEEDED":
                    raise
                return None
            if said.ran_out_thinking:  # Counted as wrong, the best model would look the worst.
                raise InvalidInput(
                    f"max_tokens: {subject.reference} used up {spec.max_tokens:,} by thinking. "
                    "Give more."
                )
            loss = -sum(token.logprob for token in said.logprobs)
            return _Answer(said.model_copy(update={"logprobs": ()}), len(said.logprobs), loss)

        step = f"Asking {subject.reference}"
        answers, engine = await self._each_row(subject, self._setup, step, answer)
        if not any(answers):
            raise InvalidInput(
                f"Every row is too long for {subject.reference}"
                + ("." if is_loss else f", with {spec.max_tokens:,} tokens for its reply.")
            )
        return answers, engine

    async def _grades(
        self, subject: Subject, replies: Sequence[Reply | None], rows: questions.Rows
    ) -> list[float]:
        if (judge := self._judge) is None:
            pairs, metric = zip(rows, replies, strict=True), self._spec.metric
            grades = (float(bool(it and questions.is_right(metric, row, it))) for row, it in pairs)
            return await asyncio.to_thread(list, grades)

        async def grade(name: str, place: int) -> float:
            if (reply := replies[place]) is None:
                return 0.0
            asked = questions.grading(name, rows[place], reply, judge.has_weights)
            if (verdict := questions.verdict(await self._ask(judge, asked))) is None:
                raise MyriadError(f"The judge {judge.reference} gave no verdict.", "NO_VERDICT")
            return float(verdict)

        # It is another model, which may be served in any way.
        setup = Setup(None, self._setup.fields, None)
        return (await self._each_row(judge, setup, f"Judging {subject.reference}", grade))[0]

    async def _each_row(
        self, subject: Subject, setup: Setup, step: str, work: Callable[[str, int], Awaitable[T]]
    ) -> tuple[list[T], str | None]:
        done: dict[int, T] = {}
        places, self.rows_done = iter(range(self.rows)), 0

        async def take_rows(name: str) -> None:
            for place in places:
                done[place] = await work(name, place)
                self.rows_done = len(done)

        async with self._hosting.answering(
            self._caller, self.tenant, subject, setup, self._say
        ) as at:
            self.step = step
            await all_of(*(take_rows(at.name) for _ in range(_ROWS_AT_ONCE)))
        return [done[place] for place in range(self.rows)], at.engine

    async def _ask(self, subject: Subject, spec: ChatSpec, form: Form = "chat") -> Reply:
        async def whole() -> Reply:
            asked = spec.model_copy(update={"tenant": self.tenant})
            (chunk,) = [it async for it in self._gateway.chat(self._caller, asked, False, 1, form)]
            if subject.is_registered and chunk.origin.version != subject.reference:
                raise Conflict(f"{spec.model} was updated during the evaluation. Start it again.")
            fields = {name: value for name, value in vars(chunk.delta).items() if value is not None}
            return Reply(**asdict(chunk.origin), **fields)

        return await in_background(whole)

    def _say(self, step: str) -> None:
        self.step = step

    def _result(
        self,
        subject: Subject,
        engine: str | None,
        replies: Sequence[Reply | None],
        figures: dict[str, float | None],
    ) -> Evaluation:
        spec, reference, tuning = self._spec, subject.reference, None
        if subject.is_registered:
            tuning = self._registry.models.get(self.tenant, reference).tuning
        return Evaluation(
            model=reference,
            engine=engine,
            data=self._data.reference,
            metric=spec.metric,
            judge=self._judge.reference if self._judge else None,
            rows=self.rows,
            max_tokens=spec.max_tokens,
            too_long_rows=sum(reply is None for reply in replies),
            cut_short_rows=sum(bool(it and it.finish_reason == "length") for it in replies),
            was_tuned_on_data=bool(tuning and tuning.dataset == self._data.reference),
            labelled_by=self._labelled_by,
            created_by=self._caller.name,
            created_unix_s=time.time(),
            **figures,
        )


def _compared(own: _Scores, first: _Scores) -> Evaluation:
    if own.result.metric != "loss":
        difference = intervals.share_gained(own.scores, first.scores)
    elif own.tokens == first.tokens:
        more = [its - other for its, other in zip(own.scores, first.scores, strict=True)]
        difference = _loss(more, own.tokens)
    else:  # With another tokenizer, a loss per token is in another unit.
        return own.result
    return own.result.model_copy(update=difference.fields("difference"))


def _loss(totals: Sequence[float], tokens: Sequence[int]) -> intervals.Estimate:
    scored = [place for place, count in enumerate(tokens) if count]
    return intervals.ratio([totals[at] for at in scored], [tokens[at] for at in scored])
