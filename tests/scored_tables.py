"""Made-up scored tables, whose truth is known."""

import csv

import numpy as np

from myriad_modelbuilder.models.routing.scores import Scores

TOPICS = (
    ("greet", "thank", "weather", "hello", "colour", "capital", "spell"),
    ("summarise", "translate", "rewrite", "letter", "essay", "outline", "tone"),
    ("prove", "integral", "lemma", "tensor", "eigenvalue", "manifold", "prime"),
)
FILLER = ("please", "the", "this", "for", "me", "now", "a", "of", "quickly", "again", "and", "so")


def scored(rows, chances, costs, seed=0, topics=TOPICS, space=" "):
    """`chances[model][topic]` is how likely the model is to be right about the topic."""
    rng = np.random.default_rng(seed)
    odds = np.array(list(chances.values())).T
    about = rng.integers(len(odds), size=rows)
    prompts = [
        space.join([*rng.choice(FILLER, 5), *rng.choice(topics[topic], 2)]) for topic in about
    ]
    scores = (rng.random((rows, len(chances))) < odds[about]).astype(float)
    ids = [f"q{row}" for row in range(rows)]
    spent = np.tile(np.array(costs, float), (rows, 1))
    return Scores(ids, prompts, list(chances), scores, spent, np.full_like(scores, np.nan))


def easy_and_hard(rows=800, seed=0, **options):
    return scored(rows, {"small": (0.95, 0.2), "large": (0.95, 0.9)}, (1, 10), seed, **options)


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_table(path, table):
    header = ["id", "prompt", *(f"score:{model}" for model in table.models)]
    rows = zip(table.ids, table.prompts, *table.scores.T, strict=True)
    return write_rows(path, [header, *rows])
