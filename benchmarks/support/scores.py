"""RouteLLM's scored prompts. The weak model costs nothing, so a saving is in strong calls."""

from pathlib import Path

import numpy as np

from myriad_modelbuilder.models.routing.scores import Scores, read_scores

MMLU, GSM8K = "routing_mmlu.csv", "routing_gsm8k.csv"


def read_table(path: Path) -> Scores:
    table = read_scores(path, {"weak": 0, "strong": 1})
    return table.of_models([table.models.index(name) for name in ("weak", "strong")])


def split(table: Scores, seed: int) -> tuple[Scores, Scores]:
    """Four fifths to train on, and a fifth to test on."""
    order = np.random.default_rng(seed).permutation(len(table.prompts)).tolist()
    return table.of_rows(order[len(order) // 5 :]), table.of_rows(order[: len(order) // 5])
