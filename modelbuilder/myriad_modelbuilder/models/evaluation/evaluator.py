"""One evaluation: asks each model every row, grades the replies, and stores the results."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TypeVar

from myriad.errors import Conflict, InvalidInput, MyriadError
from myriad.files.datasets import DataRow
from myriad.registry import Evaluation
from myriad.replies import Reply
from myriad.specs.chat import ChatSpec
from myriad.specs.evaluation import EvaluationSpec
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.evaluation import intervals, questions
from myriad_modelbuilder.models.evaluation.hosting import Hosting, Subject
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.background import in_background
from myriad_modelbuilder.models.serving.concurrency import all_of
from myriad_modelbuilder.models.serving.gateway import Form, Gateway

T = TypeVar("T")

_ROWS_AT_ONCE = 16


@dataclass
class _Sitting:
    """What one model made of the rows."""

    subject: Subject
    # None for a row that is too long for the model.
    replies: Sequence[Reply | None]
    # For each row: 1 if it is right, or under the metric `loss` the sum of its tokens' losses.
    scores: Sequence[float] = ()

    @property
    def tokens(self) -> list[int]:
        return [len(reply.logprobs) if reply else 0 for reply in self.replies]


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
        self.step, self.rows_done, self.rows = "Reading the data", 0, len(self._places)

    @property
    def references(self) -> set[str]:
        """What must not be deleted meanwhile."""
        subjects = filter(None, (*self._subjects, self._judge))
        return {self._data.reference, *(subject.reference for subject in subjects)}

    async def run(self) -> list[Evaluation]:
        rows = await asyncio.to_thread(questions.read_rows, self._data.path, self._places)
        sittings, results = dict[Subject, _Sitting](), dict[Subject, Evaluation]()
        # One at a time, so that a pool with room for one model can compare several.
        for subject in dict.fromkeys(self._subjects):
            sitting = sittings[subject] = _Sitting(subject, await self._replies(subject, rows))
            sitting.scores = await self._scores(sitting, rows)
            results[subject] = self._result(sitting)
            if subject.is_registered:
                self._registry.add_evaluation(self.tenant, results[subject])
        first, *others = self._subjects
        compared = (self._compared(results[it], sittings[it], sittings[first]) for it in others)
        return [results[first], *compared]

    async def _replies(self, subject: Subject, rows: Sequence[DataRow]) -> list[Reply | None]:
        spec, scores_reply = self._spec, self._spec.metric == "loss"

        async def reply(name: str, place: int) -> Reply | None:
            asked = questions.question(name, rows[place], None if scores_reply else spec.max_tokens)
            try:
                said = await self._ask(subject, asked, scores_reply)
            except InvalidInput as error:
                if error.reason != "CONTEXT_LENGTH_EXCEEDED":
                    raise
                return None
            if said.ran_out_thinking:  # Counted as wrong, the best model would look the worst.
                raise InvalidInput(
                    f"max_tokens: {subject.reference} used up {spec.max_tokens:,} by thinking. "
                    "Give more."
                )
            return said

        replies = await self._each_row(subject, f"Asking {subject.reference}", reply)
        if not any(replies):
            raise InvalidInput(
                f"Every row is too long for {subject.reference}"
                + ("." if scores_reply else f", with {spec.max_tokens:,} tokens for its reply.")
            )
        return replies

    async def _scores(self, sitting: _Sitting, rows: Sequence[DataRow]) -> list[float]:
        replies, judge = sitting.replies, self._judge
        if self._spec.metric == "loss":
            return [-sum(t.logprob for t in reply.logprobs) if reply else 0.0 for reply in replies]
        if judge is None:
            pairs = zip(rows, replies, strict=True)
            metric = self._spec.metric
            return [float(bool(it and questions.is_right(metric, row, it))) for row, it in pairs]

        async def grade(name: str, place: int) -> float:
            if (reply := replies[place]) is None:
                return 0.0
            asked = questions.grading(name, rows[place], reply, judge.has_weights)
            if (verdict := questions.verdict(await self._ask(judge, asked))) is None:
                raise MyriadError(f"The judge {judge.reference} gave no verdict.", "NO_VERDICT")
            return float(verdict)

        return await self._each_row(judge, f"Judging {sitting.subject.reference}", grade)

    async def _each_row(
        self, subject: Subject, step: str, work: Callable[[str, int], Awaitable[T]]
    ) -> list[T]:
        done: dict[int, T] = {}
        places, self.rows_done = iter(range(self.rows)), 0

        async def take_rows(name: str) -> None:
            for place in places:
                done[place] = await work(name, place)
                self.rows_done = len(done)

        async with self._hosting.answering(self._caller, self._spec, subject, self._say) as name:
            self.step = step
            await all_of(*(take_rows(name) for _ in range(_ROWS_AT_ONCE)))
        return [done[place] for place in range(self.rows)]

    async def _ask(self, subject: Subject, spec: ChatSpec, scores_reply: bool = False) -> Reply:
        async def whole() -> Reply:
            asked = spec.model_copy(update={"tenant": self.tenant})
            form: Form = "score" if scores_reply else "chat"
            (chunk,) = [it async for it in self._gateway.chat(self._caller, asked, False, 1, form)]
            if subject.is_registered and chunk.origin.version != subject.reference:
                raise Conflict(f"{spec.model} was updated during the evaluation. Start it again.")
            fields = {name: value for name, value in vars(chunk.delta).items() if value is not None}
            return Reply(**asdict(chunk.origin), **fields)

        return await in_background(whole)

    def _say(self, step: str) -> None:
        self.step = step

    def _result(self, sitting: _Sitting) -> Evaluation:
        spec, replies, reference = self._spec, sitting.replies, sitting.subject.reference
        if spec.metric == "loss":
            figures = _loss(sitting.scores, sitting.tokens).fields("loss")
        else:
            figures = intervals.share(sitting.scores).fields("accuracy")
        tuning = None
        if sitting.subject.is_registered:
            tuning = self._registry.models.get(self.tenant, reference).tuning
        return Evaluation(
            model=reference,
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

    def _compared(self, result: Evaluation, sitting: _Sitting, first: _Sitting) -> Evaluation:
        if self._spec.metric != "loss":
            difference = intervals.share_gained(sitting.scores, first.scores)
        elif sitting.tokens == first.tokens:
            more = [own - other for own, other in zip(sitting.scores, first.scores, strict=True)]
            difference = _loss(more, sitting.tokens)
        else:  # With another tokenizer, a loss per token is in another unit.
            return result
        return result.model_copy(update=difference.fields("difference"))


def _loss(totals: Sequence[float], tokens: Sequence[int]) -> intervals.Estimate:
    scored = [place for place, count in enumerate(tokens) if count]
    return intervals.ratio([totals[at] for at in scored], [tokens[at] for at in scored])
