import math
from dataclasses import replace

import numpy as np
import pytest

from myriad import InvalidInput
from myriad_modelbuilder.models.routing.chooser import ModelChooser, confidence_of
from myriad_modelbuilder.models.routing.ridge import cross_fit
from myriad_modelbuilder.models.routing.scores import read_scores
from myriad_modelbuilder.models.routing.trainer import Trainer
from tests.published import published
from tests.scored_tables import TOPICS, easy_and_hard, scored


def judged(route, table):
    """The cost and quality of a route on a table, as shares of the last model's."""
    chooser = ModelChooser(route)
    if route.strategy == "cascade":
        names = [chooser.for_confidences(row[:-1]) for row in table.confidences]
    else:
        names = [chooser.for_prompt(prompt) for prompt in table.prompts]
    cells = np.arange(len(names)), [table.models.index(name) for name in names]
    costs = table.costs.cumsum(axis=1) if route.strategy == "cascade" else table.costs
    return (
        costs[cells].mean() / table.costs[:, -1].mean(),
        table.scores[cells].mean() / table.scores[:, -1].mean(),
    )


def self_aware(rows, seed=0, small_cost=0.2):
    """A small model that is right as often as it says, before one that nearly always is."""
    rng = np.random.default_rng(seed)
    sure = rng.beta(1.5, 0.35, rows)
    table = easy_and_hard(1).of_rows([0] * rows)
    return replace(
        table,
        prompts=[f"question {row}" for row in range(rows)],
        scores=(rng.random((rows, 2)) < np.c_[sure, np.full(rows, 0.95)]).astype(float),
        costs=np.tile([small_cost, 1], (rows, 1)),
        confidences=np.c_[sure, np.full(rows, np.nan)],
    )


@pytest.mark.parametrize(
    "language",
    [{}, {"topics": (("你好", "天气", "谢谢"), ("证明", "积分", "引理")), "space": ""}],
    ids=["English", "Chinese"],
)
def test_easy_prompts_go_to_the_cheap_model(language):
    route, report = Trainer(easy_and_hard(**language)).route(0.9)
    cost, quality = judged(route, easy_and_hard(1000, seed=1, **language))
    assert cost < 0.62
    assert quality >= 0.9
    assert cost == pytest.approx(report.chosen.cost, abs=0.05)
    assert report.chosen.quality > report.chosen.random_quality + 0.1
    assert report.apgr > 0.7
    assert not report.notes


def test_three_models_each_get_their_own_prompts_and_a_dominated_one_is_dropped():
    chances = {
        "small": (0.95, 0.2, 0.1),
        "overpriced": (0.6, 0.6, 0.2),
        "medium": (0.95, 0.95, 0.2),
        "large": (0.95, 0.95, 0.9),
    }
    route, report = Trainer(scored(1500, chances, (1, 5, 3, 20))).route(0.93)
    chooser = ModelChooser(route)
    asked = [chooser.for_prompt(f"please {' '.join(topic[:2])} for me now") for topic in TOPICS]
    assert asked == ["small", "medium", "large"]
    assert report.notes == ["Dropped overpriced: medium costs no more and scores no less."]


def test_graded_scores_give_the_same_route_on_any_scale():
    table = easy_and_hard(400)
    grades = 1 + 3 * table.scores + np.random.default_rng(0).random(table.scores.shape)
    five, hundred = (Trainer(replace(table, scores=grades * x)).route(0.9)[1] for x in (1, 20))
    assert five.saving > 0.35
    assert hundred.saving == pytest.approx(five.saving, abs=0.01)


def test_noise_is_not_learned_even_when_prompts_repeat():
    table = scored(300, {"small": (0.6,), "large": (0.8,)}, (1, 10))
    table = table.of_rows([*range(300)] * 3)
    gains = table.scores[:, :1] - table.scores[:, 1:]
    _, held_out = cross_fit(table.prompts, gains)
    assert abs(np.corrcoef(held_out.ravel(), gains.ravel())[0, 1]) < 0.15


def test_the_margin_keeps_the_promise_that_a_bare_threshold_breaks_half_the_time():
    met = {0.5: 0, 0.975: 0}
    for seed in range(30):
        trainer, fresh = Trainer(self_aware(600, seed), "cascade"), self_aware(150, 1000 + seed)
        for confidence in met:
            route, report = trainer.route(0.9, confidence)
            assert report.saving > 0.3
            met[confidence] += judged(route, fresh)[1] >= 0.9
    assert met[0.975] >= 28
    assert 9 <= met[0.5] <= 22


def test_the_promise_holds_for_a_learned_route_with_nothing_to_learn():
    def table(rows, seed):
        return scored(rows, {"small": (0.65,), "large": (0.85,)}, (1, 10), seed)

    trained = [Trainer(table(500, seed)).route(0.8) for seed in range(5)]
    assert all(judged(route, table(150, 100 + n))[1] >= 0.8 for n, (route, _) in enumerate(trained))
    assert np.mean([report.apgr for _, report in trained]) == pytest.approx(0.5, abs=0.07)


def test_a_cascade_pays_for_both_calls():
    _, report = Trainer(self_aware(2000), "cascade").route(0.95)
    for point in report.curve:
        assert point.cost == pytest.approx(0.2 + point.shares["large"])
    route, report = Trainer(self_aware(2000, small_cost=0.95), "cascade").route(0.99)
    assert route.threshold is None
    assert "no threshold both keeps this quality and costs less" in report.notes[0]
    assert ModelChooser(route).for_confidences([1.0]) == "large"


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (easy_and_hard(20), "20 distinct prompts are too few"),
        (easy_and_hard(20).of_rows([*range(20)] * 50), "20 distinct prompts are too few"),
        (easy_and_hard(100), "too few to promise this quality"),
        (scored(100, {"small": (0.9,), "large": (0.5,)}, (1, 9)), "is also the cheapest"),
        (scored(100, {"small": (0.9,), "large": (0.5,)}, (0, 0)), "is also the cheapest"),
    ],
)
def test_it_says_when_routing_saves_nothing(table, said):
    route, report = Trainer(table).route(0.99)
    assert (report.saving, route.predictor) == (0, None)
    assert said in report.notes[-1]
    assert ModelChooser(route).for_prompt("hello") == report.best


def test_a_cheap_model_that_is_good_enough_gets_everything():
    route, report = Trainer(scored(500, {"small": (0.8,), "large": (0.9,)}, (1, 9))).route(0.5)
    assert "no route is needed" in report.notes[0]
    assert ModelChooser(route).for_prompt("please greet me " * 500) == "small"


def test_tables_that_cannot_teach_are_refused():
    table = easy_and_hard(50)
    with pytest.raises(InvalidInput, match="Every score is zero"):
        Trainer(replace(table, scores=table.scores * 0))
    with pytest.raises(InvalidInput, match="needs a column confidence:small"):
        Trainer(table, "cascade")


def test_any_text_gets_a_decision():
    chooser = ModelChooser(Trainer(easy_and_hard(400)).route(0.9)[0])
    for prompt in ("", " ", "\ud800", "\0", "ﷺ" * 5000, "9" * 10**6):
        assert chooser.for_prompt(prompt) in ("small", "large")


def test_a_prompt_unlike_any_in_the_table_goes_to_the_best_model():
    chooser = ModelChooser(Trainer(easy_and_hard(400)).route(0.7)[0])
    assert chooser.for_prompt("hello, what is the weather like?") == "small"
    assert chooser.for_prompt("Докажите, что простых чисел бесконечно много") == "large"


def test_confidence_is_that_of_the_least_likely_token():
    assert confidence_of([-0.1, math.log(0.25), 0]) == pytest.approx(0.25)
    assert (confidence_of([]), confidence_of([1e-7])) == (0, 1)


def test_it_beats_random_routing_on_gsm8k():
    table = read_scores(published("datasets/routing_gsm8k.csv"), {"weak": 0, "strong": 1})
    route, report = Trainer(table.of_rows(range(1000))).route(0.9)
    cost, quality = judged(route, table.of_rows(range(1000, len(table.ids))))
    assert report.apgr > 0.58
    assert (cost < 0.75, quality >= 0.9) == (True, True)
