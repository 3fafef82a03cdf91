"""`myriad model evaluate` and `myriad dataset label`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.units import counted
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table

if TYPE_CHECKING:
    from myriad.client.labelling import Labelled
    from myriad.registry import Evaluation, EvaluationRun

Metric = Annotated[
    str | None, typer.Option(help="exact (the default), contains, number, loss or judge.")
]
Judge = Annotated[str | None, typer.Option(metavar="MODEL", help="It grades each reply.")]
Rows = Annotated[int | None, typer.Option(help="Evaluate on a sample of this many.")]
MaxTokens = Annotated[int | None, typer.Option(help="For each evaluated reply; 256 by default.")]


def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="The others are compared with the first."),
    ],
    data: Annotated[str, typer.Option(help="A registered data set, or a file.")],
    metric: Metric = None,
    judge: Judge = None,
    rows: Rows = None,
    max_tokens: MaxTokens = None,
    like: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run the models as this name is served.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="Or run them on builtin, vllm or llamacpp.")
    ] = None,
    pool: Annotated[str | None, typer.Option(help="Where to run a model not yet served.")] = None,
    chips: Annotated[int | None, typer.Option(help="For a model not yet served.")] = None,
    gpus: Annotated[float | None, typer.Option(help="For a model not yet served.")] = None,
    encoding: Encoding = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare models on a data set, and store each result with its version."""
    with myriad.Client() as client:
        results = client.models.evaluate(
            models,
            data,
            metric=metric,
            judge=judge,
            rows=rows,
            max_tokens=max_tokens,
            like=like,
            engine=engine,
            pool=pool,
            chips=chips,
            gpus=gpus,
            tenant=tenant,
            watch=noting_progress(),
        )
    (print_json if as_json else print_evaluations)(results)


def label(
    prompts: Annotated[Path, typer.Argument(help="A data set that needs no replies.")],
    model: Annotated[str, typer.Option(help="A name that is served.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="JSON Lines. Repeat to resume.")],
    instructions: Annotated[
        str | None, typer.Option(help="For that model alone, so the rows leave them out.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Allow only this reply. Repeat it for each.")
    ] = None,
    max_tokens: Annotated[int, typer.Option(help="For each reply.")] = 512,
    encoding: Encoding = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Have a larger model answer prompts, as model-labelled rows to tune a smaller one on."""
    say = _without_repeats()

    def watch(state: "Labelled") -> None:
        say(f"Asking {model}{_tenths(state.rows + state.left_out, state.prompts)}")

    with myriad.Client() as client:
        done = client.datasets.label(
            prompts,
            model,
            out,
            instructions=instructions,
            labels=label or (),
            max_tokens=max_tokens,
            tenant=tenant,
            watch=watch,
        )
    if as_json:
        print_json(done)
        return
    console().print(f"{done.path} has {counted(done.rows, 'model-labelled row')}.")
    if done.left_out:
        note(f"Left out {done.left_out:,} that were too long, empty or cut short by --max-tokens.")


def noting_progress() -> Callable[["EvaluationRun"], None]:
    say = _without_repeats()
    return lambda run: say(run.step + _tenths(run.rows_done, run.rows))


def print_evaluations(results: Sequence["Evaluation"]) -> None:
    first = results[0]
    name = "loss" if first.metric == "loss" else "accuracy"
    by = f"judged by {first.judge}" if first.judge else f"by {first.metric}"
    print_table(
        ["model", f">{name}", ">95% interval", ">against the first", ">95% interval"],
        ([it.model, *_shown(it, name, ""), *_shown(it, "difference", "+")] for it in results),
        f"{counted(first.rows, 'row')} of {first.data}, {by}",
    )
    if first.labelled_by:
        note(f"The rows are model-labelled: this is agreement with {', '.join(first.labelled_by)}.")
    if len({each.engine for each in results if each.engine}) > 1:
        engines = ", ".join(f"{it.model} on {it.engine}" for it in results if it.engine)
        note(f"Their engines differ, which may change replies: {engines}.")
    for each in results:
        fate = "left out" if name == "loss" else "counted as wrong"
        if each.was_tuned_on_data:
            note(f"{each.model} was tuned on this data set, which flatters it.")
        if each.too_long_rows:
            note(f"Too long for {each.model}, and {fate}: {counted(each.too_long_rows, 'row')}.")
        if each.cut_short_rows:
            note(f"--max-tokens cut {each.model} short on {counted(each.cut_short_rows, 'row')}.")


def _shown(result: "Evaluation", name: str, sign: str) -> list[str | None]:
    form = f"{sign}.3f" if result.metric == "loss" else f"{sign}.1%"
    value, low, high = (getattr(result, name + ending) for ending in ("", "_low", "_high"))
    return [
        None if value is None else format(value, form),
        None if low is None else f"{low:{form}} to {high:{form}}",
    ]


def _tenths(done: int, total: int) -> str:
    return f": {tenths}0%" if (tenths := 10 * done // total) else ""


def _without_repeats() -> Callable[[str], None]:
    said: set[str] = set()

    def say(line: str) -> None:
        if line not in said:
            said.add(line)
            note(line)

    return say
