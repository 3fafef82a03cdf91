"""Commands that serve models and talk to them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.models.evaluation import Judge, MaxTokens, Metric, Rows
from myriad_ops.cli.models.rollout import Gate, Rollout, named_job
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table

if TYPE_CHECKING:
    from myriad.replies import Endpoint


Wait = Annotated[bool, typer.Option("--wait", help="Return once every replica answers with it.")]


def serve(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A registered name, a folder or a hub id.")
    ],
    name: Annotated[
        str | None, typer.Option(help="What clients call it. The model's name by default.")
    ] = None,
    wait: Wait = False,
    gate: Annotated[
        str | None, typer.Option(metavar="DATA", help="Update only if it does no worse on this.")
    ] = None,
    metric: Metric = None,
    judge: Judge = None,
    rows: Rows = None,
    max_tokens: MaxTokens = None,
    margin: Annotated[float, typer.Option(help="How much worse --gate allows, as in 0.02.")] = 0.0,
    replicas: Annotated[int | None, typer.Option(help="1 by default.")] = None,
    adapter: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=MODEL", help="Also serve this LoRA adapter. `NAME=` drops one."),
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="The model under MODEL, if that is an adapter's folder.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="What runs it: builtin, vllm or llamacpp.")
    ] = None,
    quantize: Annotated[str | None, typer.Option(help="For llamacpp, such as q8_0.")] = None,
    context_tokens: Annotated[
        int | None, typer.Option(help="For vllm and llamacpp: the longest request, with its reply.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(help="Requests that a replica runs at once.")
    ] = None,
    max_queue: Annotated[int | None, typer.Option(help="Requests that may wait.")] = None,
    cpus: Annotated[float | None, typer.Option(help="For each replica.")] = None,
    memory: Annotated[str | None, typer.Option(help="For each replica, such as 4GB.")] = None,
    gpus: Annotated[float | None, typer.Option(help="For each replica.")] = None,
    chips: Annotated[int | None, typer.Option(help="For each replica.")] = None,
    pool: Annotated[str | None, typer.Option()] = None,
    priority: Annotated[int | None, typer.Option()] = None,
    preemptible: Annotated[bool | None, typer.Option("--preemptible/--no-preemptible")] = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a model at the gateway. With a name that is already served, roll out an update."""
    settings = {"name": engine, "quantize": quantize, "context_tokens": context_tokens}
    options = {
        "name": name,
        "engine": None if set(settings.values()) == {None} else settings,
        "replicas": replicas,
        "concurrency": concurrency,
        "max_queue": max_queue,
        "cpus": cpus,
        "memory": memory,
        "gpus": gpus,
        "chips": chips,
        "pool": pool,
        "priority": priority,
        "preemptible": preemptible,
        "tenant": tenant,
    }
    adapters = dict(map(_named_adapter, adapter or ()))
    if gate is None and (metric or judge or rows or max_tokens or margin):
        raise InvalidInput("--metric, --judge, --rows, --max-tokens and --margin need --gate.")
    checked = (
        None
        if gate is None
        else Gate(
            gate, margin, {"metric": metric, "judge": judge, "rows": rows, "max_tokens": max_tokens}
        )
    )
    with myriad.Client() as client:
        Rollout.of_model(client, model, base, adapters, options, checked).report(wait, as_json)


def rollback(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    wait: Wait = False,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Return a served name to what it served before its last update."""
    with myriad.Client() as client:
        job = client.roll_back(named_job(client, name, tenant))
        Rollout(client, name, job.tenant, job).report(wait, as_json)


def endpoints(tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List the names that answer at the gateway."""
    with myriad.Client() as client:
        found = client.endpoints(tenant=tenant)
    if as_json:
        print_json(found)
    elif found:
        headers = ["name", "task", "version", "from", "state", ">ready", ">running", ">waiting"]
        print_table(headers, map(_endpoint_row, found))
        for failing in (each for each in found if each.failure):
            note(f"{failing.name}: {failing.failure}")
    else:
        console().print("Nothing is served. Start with `myriad serve MODEL`.")


def chat(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="`-` reads standard input.")],
    system: Annotated[str | None, typer.Option(help="Instructions for the model.")] = None,
    image: Annotated[list[Path] | None, typer.Option(metavar="FILE")] = None,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON Schema for the reply.")
    ] = None,
    max_tokens: Annotated[int | None, typer.Option()] = None,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.0,
    tenant: Tenant = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Ask a served model, and print its reply as it is written."""
    from myriad.files.documents import read_document

    prompt = sys.stdin.read() if text == "-" else text
    options: dict[str, Any] = {
        "system": system,
        "images": image or (),
        "schema": schema and read_document(schema).data,
        "max_tokens": max_tokens,
        "temperature": temperature,
        "tenant": tenant,
    }
    with myriad.Client() as client:
        if as_json:
            print_json(client.chat(name, prompt, **options))
            return
        for piece in client.chat(name, prompt, stream=True, **options):
            print(piece, end="\n" if piece.finish_reason else "", flush=True)
            if piece.finish_reason == "length":
                note(f"Cut short after {piece.usage.output_tokens:,} tokens.")


def _named_adapter(given: str) -> tuple[str, str]:
    name, is_pair, model = given.partition("=")
    if not name or not is_pair:
        raise InvalidInput(f"--adapter {given}: write NAME=MODEL, such as billing=billing@2.")
    return name, model


def _endpoint_row(endpoint: "Endpoint") -> list[object]:
    named = [endpoint.name, endpoint.task, endpoint.version, endpoint.job_id or endpoint.source]
    named.append(endpoint.state)
    if not endpoint.job_id:
        return [*named, None, None, None]
    ready = f"{endpoint.ready_replicas}/{endpoint.replicas}"
    return [*named, ready, endpoint.running_requests, endpoint.waiting_requests]
