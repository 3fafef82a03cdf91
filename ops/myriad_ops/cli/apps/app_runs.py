"""The commands of `myriad app` that are about runs."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import myriad
from myriad.errors import InvalidInput, MyriadError
from myriad_ops.cli.apps import app_view as view
from myriad_ops.cli.inputs import Tenant
from myriad_ops.cli.output import JsonFlag, note, print_json

if TYPE_CHECKING:
    from myriad.apps import App, Run

RunId = Annotated[str, typer.Argument(metavar="RUN", help="Its id, as `runs` lists it.")]
Step = Annotated[str | None, typer.Option(help="Needed unless it is the run's first approval.")]
Comment = Annotated[str, typer.Option(help="The app sees it.")]


def run(
    name: str,
    text: Annotated[str | None, typer.Argument(help="The app's chat input; - reads stdin.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="NAME=VALUE", help="JSON, unless it is text."),
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(help="Runs with the same one remember one another.")
    ] = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Run an app until it ends or waits for approval."""
    with myriad.Client() as client:
        given = _inputs(client.apps.get(name, tenant=tenant), text, inputs or [])
        started = client.apps.start(name, given, conversation=conversation, tenant=tenant)
        _follow(client, started, as_json)


def runs(
    name: Annotated[str | None, typer.Argument(help="By default, every app.")] = None,
    state: Annotated[str | None, typer.Option(help="Such as waiting or failed.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """List runs, the newest first."""
    with myriad.Client() as client:
        listed = client.apps.runs(name, state=state, tenant=tenant, limit=limit)
    (print_json if as_json else view.print_runs)(listed)


def trace(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Show a run's steps, with their time, tokens and cost."""
    with myriad.Client() as client:
        (print_json if as_json else view.print_trace)(client.apps.get_run(run_id))


def approve(
    run_id: RunId, step: Step = None, comment: Comment = "", as_json: JsonFlag = False
) -> None:
    """Approve a step that waits, and follow the rest of the run."""
    with myriad.Client() as client:
        _follow(client, client.apps.approve(run_id, step=step, comment=comment), as_json)


def reject(
    run_id: RunId, step: Step = None, comment: Comment = "", as_json: JsonFlag = False
) -> None:
    """Reject a step that waits, and follow the rest of the run."""
    with myriad.Client() as client:
        _follow(client, client.apps.reject(run_id, step=step, comment=comment), as_json)


def cancel(run_id: RunId, as_json: JsonFlag = False) -> None:
    """Stop a run."""
    with myriad.Client() as client:
        (print_json if as_json else view.print_trace)(client.apps.cancel(run_id))


def _inputs(app: "App", text: str | None, pairs: list[str]) -> dict[str, Any]:
    from pydantic_core import from_json

    given: dict[str, Any] = {}
    if text is not None:
        if not app.chat_input:
            names = ", ".join(app.inputs["properties"])
            raise InvalidInput(f"{app.name} takes {names or 'no input'}. Use --input NAME=VALUE.")
        given[app.chat_input] = sys.stdin.read() if text == "-" else text
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise InvalidInput(f"--input {name[:60]}: write it as NAME=VALUE.")
        is_text = app.inputs["properties"].get(name, {}).get("type") == "string"
        try:
            given[name] = value if is_text else from_json(value, allow_inf_nan=False)
        except ValueError:
            given[name] = value  # The server says what it should have been.
    return given


def _follow(client: "myriad.Client", run: "Run", as_json: bool) -> None:
    """A terminal gets the text as it is written, and a pipe only the final one."""
    from myriad_toolkit.apps import cut_off_notice

    shown, is_live = "", sys.stdout.isatty() and not as_json
    try:
        for event in client.apps.watch(run.id, until_waiting=True):
            run = event.run or run
            if is_live and (event.text or (event.restart and shown)):
                print(event.text or "\n", end="", flush=True)
                shown = shown + event.text if event.text else ""
    except KeyboardInterrupt:
        note(f"\n{run.id} goes on. Stop it with `myriad app cancel {run.id}`.")
        raise
    if as_json:
        print_json(run)
    else:
        if run.text:
            print(run.text.removeprefix(shown))
        view.print_sources(run)
        view.print_questions(run)
    if run.cut_off:
        note(cut_off_notice(run.cut_off))
    if run.state in ("failed", "cancelled"):
        raise MyriadError(f"{run.reason}\nSee `myriad app trace {run.id}`.")
    if run.state == "waiting":
        # By name, or it would approve the run's next question if somebody had decided this one.
        step = shlex.quote(next((each.path for each in run.steps if each.awaits_decision), "STEP"))
        note(f"{run.reason} Use `myriad app approve {run.id} --step {step}`, or `reject`.")
    elif run.reason:
        note(run.reason)
