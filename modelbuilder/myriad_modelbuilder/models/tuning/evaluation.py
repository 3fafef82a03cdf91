"""Loss and accuracy on rows that were not trained on, from one forward pass."""

from collections.abc import Sequence

from myriad_modelbuilder.models.tuning.learner import Learner
from myriad_modelbuilder.models.tuning.packing import Example

# Longer answers have many good wordings, so an exact match would say nothing.
_SHORT_ANSWER_TOKENS = 32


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
