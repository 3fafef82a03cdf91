"""How apps and runs are shown."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from myriad.units import format_duration
from myriad_ops.cli.output import print_fields, print_table

if TYPE_CHECKING:
    from myriad.apps import App, AppBlock, Run, RunStep
    from myriad.replies import TokenUsage


def print_deployed(app: "App") -> None:
    page = app.url.partition("#")[0]
    print_fields(
        [
            ("app", f"{app.name}, version {app.version}"),
            ("about", app.description),
            ("acts for", app.user),
            ("inputs", ", ".join(app.inputs.get("properties", ()))),
            ("tools", ", ".join(tool.name for tool in app.tools)),
            ("approval", _approved_tools(app)),
            ("model", f"app/{app.name}"),
            ("http", page and f"{page}/runs"),
            ("mcp", page and f"{page}/mcp"),
            ("chat", "The link below. Whoever holds it can run the app." * ("#" in app.url)),
        ]
    )
    if app.url:
        print(f"\n{app.url}")  # Alone on its line, so that no terminal folds it.


def _approved_tools(app: "App") -> str:
    if not (app.tools and any(block.type == "agent" for block in app.blocks)):
        return ""
    if marked := ", ".join(tool.name for tool in app.tools if tool.changes_things):
        return f"Agents ask a person before {marked}."
    return "Agents ask nobody, since no tool is marked `changes_things`."


def print_app(app: "App") -> None:
    print_deployed(app)
    print()
    print_blocks(app.blocks)
    print()
    print_table(
        (">version", "deployed", "by", ""),
        [
            (v.version, _moment(v.deployed_unix_s), v.deployed_by, "live" * v.live)
            for v in app.versions
        ],
    )


def print_blocks(blocks: Sequence["AppBlock"]) -> None:
    rows = [(b.name, b.type, b.uses, ", ".join(b.needs), b.when) for b in blocks]
    print_table(("block", "type", "uses", "needs", "when"), rows)


def print_apps(apps: Sequence["App"]) -> None:
    rows = [(app.name, app.version, len(app.blocks), app.description) for app in apps]
    print_table(("app", ">version", ">blocks", "about"), rows)


def print_runs(runs: Sequence["Run"]) -> None:
    print_table(
        ("run", "app", "state", "started", "by", ">time", ">tokens", ">cost"),
        [
            (
                run.id,
                f"{run.app}@{run.version}",
                run.state,
                _moment(run.start_unix_s),
                run.started_by,
                *_spent(run),
            )
            for run in runs
        ],
    )


def print_trace(run: "Run") -> None:
    from myriad_toolkit.apps import cut_off_notice
    from myriad_toolkit.values.types import as_text

    took, tokens, cost = _spent(run)
    print_fields(
        [
            ("run", f"{run.id} of {run.app}@{run.version}, by {run.started_by}"),
            ("state", f"{run.state}. {run.reason}" if run.reason else run.state),
            ("inputs", _brief(as_text(run.inputs), 400)),
            ("output", _brief(run.text, 400)),
            ("note", run.cut_off and cut_off_notice(run.cut_off)),
            ("time", took),
            ("tokens", tokens),
            ("cost", cost),
        ]
    )
    print()
    print_table(
        ("step", "type", "state", ">tries", ">time", ">tokens", ">cost", "result"),
        [
            (
                s.path,
                s.type,
                f"{s.state}, cut off" if s.cut_off else s.state,
                s.attempts,
                *_spent(s),
                _brief(s.reason or as_text(s.output), 60),
            )
            for s in run.steps
        ],
    )
    if given := [s for s in run.steps if s.input is not None and not s.awaits_decision]:
        print()
        print_table(("step", "input"), [(s.path, _brief(as_text(s.input), 200)) for s in given])
    print_questions(run)


def print_questions(run: "Run") -> None:
    """Whole, since a person must see all that they approve."""
    from myriad_toolkit.values.types import as_text

    for step in run.steps:
        if step.awaits_decision:
            print()
            asks, about = _visible(step.reason), _visible(as_text(step.input))
            print_fields([("step", step.path), ("asks", asks), ("about", about)])


def print_sources(run: "Run") -> None:
    if shown := [each for each in run.citations if each.cited] or run.citations:
        print()
        print_fields((f"[{c.number}]", ", ".join(filter(None, (c.source, c.place)))) for c in shown)


def _spent(work: "Run | RunStep") -> tuple[str | None, str | None, str | None]:
    usage: TokenUsage = work.usage
    took_s = work.end_unix_s and work.end_unix_s - work.start_unix_s
    tokens = f"{usage.input_tokens:,} + {usage.output_tokens:,}" if usage.input_tokens else None
    if tokens and work.usage_estimated:
        tokens += " (estimated)"
    cost = None if usage.cost is None else f"{usage.cost:.4g}"
    return None if took_s is None else format_duration(took_s), tokens, cost


def _moment(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_s))


def _visible(text: str) -> str:
    """A terminal obeys escape codes and marks of direction, which could hide or reorder words."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _brief(text: str, most: int) -> str:
    line = _visible(" ".join(text[: most * 2].split()))
    return line if len(line) <= most else f"{line[: most - 1]}…"
