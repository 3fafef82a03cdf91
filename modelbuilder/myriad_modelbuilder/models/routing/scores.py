"""Tables of prompts, and of how each model did on them."""

import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TextIO

import numpy as np

from myriad.errors import InvalidInput, suggest
from myriad.files.grids import column_key
from myriad.files.tables import Row, Table, read_table
from myriad.specs.routes import MAX_MODELS, ModelName
from myriad.validation import validate
from myriad_modelbuilder.models.routing.features import Floats
from myriad_modelbuilder.safe_csv import unguarded, write_csv

MAX_ROWS = 200_000
_MAX_CELL_CHARACTERS = 16_000_000
_LARGEST = 1e12
_VERDICTS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MODEL_HEADING = re.compile(r"\s*(score|confidence|cost)\s*[:：_ -]\s*(.*\S)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Scores:
    """Each array has a row for each prompt and a column for each model."""

    ids: list[str]
    prompts: list[str]
    models: list[str]
    scores: Floats
    costs: Floats
    # NaN where unknown.
    confidences: Floats
    notes: tuple[str, ...] = ()

    def of_models(self, models: Sequence[int]) -> Self:
        return replace(
            self,
            models=[self.models[model] for model in models],
            scores=self.scores[:, models],
            costs=self.costs[:, models],
            confidences=self.confidences[:, models],
        )

    def of_rows(self, rows: Sequence[int]) -> Self:
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            prompts=[self.prompts[row] for row in rows],
            scores=self.scores[rows, :],
            costs=self.costs[rows, :],
            confidences=self.confidences[rows, :],
        )


def read_scores(path: Path, costs: Mapping[str, float]) -> Scores:
    """A model's cost is the one in `costs`, or else each row's own in its `cost:` column."""
    table = _open(path)
    columns = _Columns(table)
    models = columns.models_named(costs)
    ids, prompts, cells, skipped = [], [], [], []
    for name, row in _named_rows(table):
        scores = [_score(row, columns.need("score", model)) for model in models]
        if None in scores or not _prompt(row):
            skipped.append(row.line)
            continue
        ids.append(name)
        prompts.append(_prompt(row))
        spent = [
            costs[model] if model in costs else _amount(row, columns.need("cost", model))
            for model in models
        ]
        sure = [_confidence(row, columns.find("confidence", model)) for model in models]
        cells.append((scores, spent, sure))
    if not cells:
        raise InvalidInput(f"{path}: no row has a prompt and a score for every model.")
    notes = table.ignored_note({"id", "prompt", *columns.keys})
    if skipped:
        notes.append(
            f"Left out {len(skipped):,} of {len(skipped) + len(cells):,} rows for lack of a "
            f"prompt or a score, the first on line {skipped[0]}."
        )
    scored, spending, confidences = np.array(cells, float).transpose(1, 0, 2)
    return Scores(ids, prompts, models, scored, spending, confidences, tuple(notes))


def write_scores(file: TextIO, table: Scores) -> None:
    kinds = ("score", "cost", "confidence")
    header = ["id", "prompt", *(f"{kind}:{model}" for kind in kinds for model in table.models)]
    numbers = np.hstack([table.scores, table.costs, table.confidences]).tolist()
    rows = zip(table.ids, table.prompts, numbers, strict=True)
    write_csv(file, header, ((name, prompt, *map(_cell, cells)) for name, prompt, cells in rows))


def read_prompts(path: Path, asked: Sequence[str] = ()) -> Iterator[tuple[str, str, list[float]]]:
    """Each row's id and prompt, and how sure of it the `asked` models were."""
    table = _open(path)
    columns = [_Columns(table).need("confidence", model) for model in asked]
    for name, row in _named_rows(table):
        yield name, _prompt(row), [_confidence(row, column) or 0.0 for column in columns]


class _Columns:
    """The columns of the form `score:NAME`, whatever the case and punctuation of the name."""

    def __init__(self, table: Table) -> None:
        self._place = f"{table.path}, line {table.header_line}"
        self._keys: dict[tuple[str, str], str] = {}
        self._scored: dict[str, str] = {}
        for heading in table.header:
            if found := _MODEL_HEADING.fullmatch(heading[:1000]):
                kind, model = found[1].lower(), _loosely(found[2])
                if (kind, model) in self._keys:
                    raise InvalidInput(f"{self._place}: two columns read as {heading.strip()!r}.")
                self._keys[kind, model] = column_key(heading)
                if kind == "score":
                    self._scored[model] = validate(ModelName, found[2], lambda _: self._place)

    @property
    def keys(self) -> list[str]:
        return list(self._keys.values())

    def models_named(self, given: Mapping[str, float]) -> list[str]:
        """The scored models, spelled as in `given` where they stand there."""
        if not 2 <= len(self._scored) <= MAX_MODELS:
            raise InvalidInput(
                f"{self._place}: a route needs 2 to {MAX_MODELS} columns named score:MODEL, "
                f"and there are {len(self._scored)}."
            )
        spelled = {_loosely(name): name for name in given}
        for key, name in spelled.items():
            if key not in self._scored:
                hint = suggest(name, self._scored.values())
                raise InvalidInput(f"--cost: the table has no column score:{name}. {hint}")
        if len(spelled) < len(given):
            raise InvalidInput("--cost: one model is given twice.")
        for key, name in self._scored.items():
            if key not in spelled and ("cost", key) not in self._keys:
                raise InvalidInput(f"No cost is known for {name}. Add --cost {name}=X.")
        return list((self._scored | spelled).values())

    def find(self, kind: str, model: str) -> str | None:
        return self._keys.get((kind, _loosely(model)))

    def need(self, kind: str, model: str) -> str:
        if (key := self.find(kind, model)) is None:
            raise InvalidInput(f"{self._place}: no column is named {kind}:{model}.")
        return key


def _cell(number: float) -> float | None:
    return None if math.isnan(number) else number


def _loosely(model: str) -> str:
    return column_key(model.lower())


def _open(path: Path) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    table = read_table(path, ("id",), {"prompt": ("question", "text", "input")})
    table.require("prompt")
    return table


def _named_rows(table: Table) -> Iterator[tuple[str, Row]]:
    for number, row in enumerate(table, 1):
        if number > MAX_ROWS:
            raise row.error(f"more rows than the limit of {MAX_ROWS:,}.")
        yield unguarded(row.optional_text("id") or str(number)), row


def _prompt(row: Row) -> str:
    return unguarded(row.optional_text("prompt") or "")


def _score(row: Row, column: str) -> float | None:
    if (word := (row.optional_text(column) or "").lower()) in _VERDICTS:
        return _VERDICTS[word]
    return None if row.optional_number(column) is None else _amount(row, column)


def _amount(row: Row, column: str) -> float:
    if not 0 <= (number := row.number(column)) <= _LARGEST:
        raise row.error(f"should be from 0 to {_LARGEST:g}, not {number:g}.", column)
    return number


def _confidence(row: Row, column: str | None) -> float | None:
    number = row.optional_number(column) if column else None
    if number is not None and not 0 <= number <= 1:
        raise row.error(f"should be a probability from 0 to 1, not {number:g}.", column)
    return number
