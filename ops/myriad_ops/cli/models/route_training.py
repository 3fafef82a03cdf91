"""`myriad route train` and `decide`. They need a server only to run the models."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.inputs import Encoding
from myriad_ops.cli.output import JsonFlag, console, note, print_fields, print_json, print_table

if TYPE_CHECKING:
    from myriad_modelbuilder.models.routing.scorer import Scorer
    from myriad_modelbuilder.models.routing.scores import Scores
    from myriad_modelbuilder.models.routing.trainer import Report

_CURVE_ROWS = 10


def train(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE.csv", help="id, prompt and score:NAME for each model.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the route, as JSON.")],
    cost: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=X", help="A model's cost for one call, in any unit. Repeat it."),
    ] = None,
    quality: Annotated[
        str, typer.Option(metavar="Q", help="The share of the best model's score to keep.")
    ] = "0.98",
    cascade: Annotated[
        bool,
        typer.Option("--cascade", help="Ask the cheap model first, and escalate if it is unsure."),
    ] = False,
    confidence: Annotated[
        str, typer.Option(metavar="P", help="How sure to be of that quality; 0.5 for no margin.")
    ] = "0.975",
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=10**12,
            help="Over how many prompts it must hold. By default a quarter of the table.",
        ),
    ] = None,
    run: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Score this served model first, on a data set of prompts and answers. Repeat it.",
        ),
    ] = None,
    match: Annotated[
        str, typer.Option(help="With --run, what is right: exact, contains or number.")
    ] = "exact",
    max_tokens: Annotated[int, typer.Option(min=1, help="With --run, for each reply.")] = 256,
    parallel: Annotated[int, typer.Option(min=1, max=64, help="With --run, calls at once.")] = 4,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a route to scored prompts, and show what it saves on held-out ones."""
    from myriad.files.writing import refuse_to_overwrite, replacing
    from myriad_modelbuilder.models.routing.scores import read_scores
    from myriad_modelbuilder.models.routing.trainer import Trainer

    wanted = _share("--quality", quality, 0.01, 1)
    sureness = _share("--confidence", confidence, 0.5, 0.9999)
    costs = _costs(cost or [])
    refuse_to_overwrite(out, [table])
    with replacing(out) as file:
        if run:
            from myriad_modelbuilder.models.routing.scorer import Scorer

            with myriad.Client() as client:
                scorer = Scorer(client, run, costs, match, max_tokens, cascade, parallel)
                scores = _score(scorer, table, out.with_suffix(".scores.csv"))
        else:
            scores = read_scores(table, costs)
        trainer = Trainer(scores, "cascade" if cascade else "learned")
        route, report = trainer.route(wanted, sureness, sample)
        file.write(route.model_dump_json(indent=2, exclude_none=True) + "\n")
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def decide(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A trained route.")],
    prompts: Annotated[Path, typer.Argument(metavar="PROMPTS.csv", help="id and prompt.")],
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which model a trained route gives each prompt to."""
    from myriad.specs.routes import load_trained
    from myriad_modelbuilder.models.routing.chooser import ModelChooser
    from myriad_modelbuilder.models.routing.scores import read_prompts

    route = load_trained(file)
    chooser = ModelChooser(route)
    escalates = route.strategy == "cascade" and route.threshold is not None
    asked = [model.name for model in route.models[:-1]] if escalates else []
    decisions = [
        {"id": name, "model": chooser.for_confidences(sure) if sure else chooser.for_prompt(prompt)}
        for name, prompt, sure in read_prompts(prompts, asked)
    ]
    if as_json:
        print_json(decisions)
    else:
        print_table(["id", "model"], ([*decision.values()] for decision in decisions))


def _score(scorer: "Scorer", dataset: Path, keep_in: Path) -> "Scores":
    """Running the models costs time or money, so their scores are saved even after a failure."""
    from myriad.files.datasets import DataRow, read_dataset
    from myriad.files.writing import replacing
    from myriad_modelbuilder.models.routing.scores import write_scores

    read: list[DataRow] = []
    read_dataset(dataset, read.append)
    if any("tools" in row for row in read):
        raise InvalidInput(f"{dataset} has rows with tools, and only text can be scored.")
    rows = [row["messages"] for row in read]
    scorer.check(rows)
    if keep_in.exists():
        raise InvalidInput(
            f"{keep_in} holds earlier scores. Train on it without --run, or else remove it."
        )
    results = []
    try:
        for result in scorer.results(rows):
            results.append(result)
            if 10 * len(results) // len(rows) > 10 * (len(results) - 1) // len(rows):
                note(f"Scored {len(results):,} of {len(rows):,} prompts")
    finally:
        if results:
            with replacing(keep_in) as file:
                write_scores(file, scorer.table(rows, results))
            note(f"Saved the scores of {len(results):,} prompts in {keep_in}")
    return scorer.table(rows, results)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _share(option: str, text: str, least: float, most: float) -> float:
    share = _number(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    if not least <= share <= most:
        raise InvalidInput(
            f"{option}: give a share from {least} to {most}, such as 0.95 or 95%, not {text!r}."
        )
    return share


def _costs(pairs: list[str]) -> dict[str, float]:
    costs: dict[str, float] = {}
    for pair in pairs:
        name, _, amount = map(str.strip, pair.rpartition("="))
        if not name or not 0 <= _number(amount) <= 1e12:
            raise InvalidInput(f"--cost: give NAME=X with X zero or more, not {pair!r}.")
        if name in costs:
            raise InvalidInput(f"--cost: {name} is given twice.")
        costs[name] = _number(amount)
    return costs


def _print_report(report: "Report") -> None:
    chosen, promise = report.chosen, report.promise
    print_table(
        ["model", ">cost", ">score", ">answers"],
        (
            [
                model.name,
                f"{model.cost:.4g}",
                f"{model.score:.4g}",
                "dropped" if model.dropped_for else f"{chosen.shares.get(model.name, 0):.1%}",
            ]
            for model in report.models
        ),
    )
    if report.curve:
        shown = [*report.curve[:: -max(1, len(report.curve) // _CURVE_ROWS)], chosen]
        console().print()
        print_table(
            [">cost", ">quality", ">less margin", ">at random", ""],
            (
                [
                    *(f"{x:.1%}" for x in (p.cost, p.quality, p.quality_low, p.random_quality)),
                    "chosen" if p is chosen else "",
                ]
                for p in sorted({id(p): p for p in shown}.values(), key=lambda p: p.cost)
            ),
            f"As shares of {report.best} alone, measured on {report.rows:,} held-out prompts",
        )
    console().print()
    if chosen.threshold is not None:
        kept = (
            f"{chosen.quality:.1%}; at least {promise.quality:.1%} over the next "
            f"{promise.sample:,} prompts, with {promise.confidence:.1%} confidence"
        )
        print_fields(
            [
                ("saving", f"{report.saving:.1%} (at random: {report.random_saving:.1%})"),
                ("quality", kept),
                ("threshold", f"{chosen.threshold:.4g}"),
                ("APGR", f"{report.apgr:.3f}"),
            ]
        )
    for line in report.notes:
        console().print(line)
