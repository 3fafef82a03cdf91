"""`myriad knowledge`: documents that apps and agents can search."""

from pathlib import Path
from typing import Annotated

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.apps import knowledge_view as view
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import JsonFlag, note, print_json

knowledge_commands = group("Index documents, and search them by keywords and by meaning.")

Base = Annotated[str, typer.Argument(metavar="BASE")]


@knowledge_commands.command()
def add(
    base: Base,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    embedder: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="A name, a folder or a hub id, which is served if need be. By default the "
            "base's own, or else all-MiniLM-L6-v2, which is fetched (90 MB).",
        ),
    ] = None,
    no_vectors: Annotated[
        bool, typer.Option("--no-vectors", help="Index for keywords only, this time.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete every document that the paths do not hold.")
    ] = False,
    encoding: Encoding = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Index Markdown, text, HTML, PDF, Word, CSV and JSONL. Run it again to send what changed."""
    with myriad.Client() as client, transfer_bars() as progress:
        indexed = client.knowledge.add(
            base,
            paths,
            embedder=embedder,
            vectors=not no_vectors,
            prune=prune,
            encoding=encoding,
            tenant=tenant,
            progress=progress,
            on_stage=view.StageNotes(),
        )
    view.note_troubles(indexed)
    (print_json if as_json else view.print_indexed)(indexed)
    if indexed.skipped and not (indexed.added or indexed.updated or indexed.unchanged):
        raise InvalidInput("No document could be read.")


# So that a query may begin with a dash.
@knowledge_commands.command(context_settings={"ignore_unknown_options": True})
def search(
    base: Base,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="Plain text, with no syntax.")],
    limit: Annotated[int, typer.Option(min=1, help="How many passages, up to 100.")] = 10,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the passages that best match a query."""
    with myriad.Client() as client:
        found = client.knowledge.search(base, query, limit, tenant=tenant)
    if found.notice:
        note(found.notice)
    (print_json if as_json else view.print_passages)(list(found))


@knowledge_commands.command("list")
def list_bases(tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List the tenant's bases."""
    with myriad.Client() as client:
        (print_json if as_json else view.print_bases)(client.knowledge.list(tenant=tenant))


@knowledge_commands.command()
def show(base: Base, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Show a base's documents, and why any was skipped."""
    with myriad.Client() as client:
        found = client.knowledge.get(base, tenant=tenant)
        documents = client.knowledge.documents(base, tenant=tenant)
    if as_json:
        print_json({"base": found, "documents": documents})
    else:
        view.print_base(found, documents)


@knowledge_commands.command()
def delete(
    base: Base,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Documents or folders, as `show` names them."),
    ] = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete some documents or, if none is named, the whole base."""
    with myriad.Client() as client:
        if sources:
            gone = client.knowledge.delete_documents(base, sources, tenant=tenant)
            result, what = {"deleted": gone}, view.some(gone)
        else:
            last = client.knowledge.delete(base, tenant=tenant)
            result, what = dict(last), base
            view.warn_of_apps(last)
    if as_json:
        print_json(result)
    else:
        note(f"Deleted {what}.")
