"""`myriad app export` and `myriad app serve`: an app outside the server."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput
from myriad.home import Home
from myriad_ops.cli.apps.app_files import AppFile, read
from myriad_ops.cli.apps.app_view import print_deployed
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.output import JsonFlag, note, print_fields, print_json

if TYPE_CHECKING:
    from myriad.apps import App


def export(
    app: Annotated[
        str, typer.Argument(metavar="NAME|APP.yaml", help="A deployed app, or an app's file.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or an empty one.")],
    version: Annotated[int, typer.Option(min=0, help="By default, the live one.")] = 0,
    tenant: Tenant = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a folder and a Dockerfile that run the app by itself."""
    from myriad_toolkit.export.folder import export

    if "/" in app or app.startswith(".") or app.lower().endswith((".yaml", ".yml", ".json")):
        if version or tenant:
            raise InvalidInput("--version and --tenant are for a deployed app, not a file.")
        source, _ = read(Path(app))
    else:
        with myriad.Client() as client:
            source = client.apps.source(app, version=version, tenant=tenant)
    written = export(source, folder)
    if written.replaced:
        note(f"Keys in the spec were left out. Set them as secrets: {', '.join(written.replaced)}")
    if as_json:
        print_json(written)
        return
    lists = {name: ", ".join(getattr(written, name)) for name in ("models", "knowledge", "secrets")}
    print_fields([("app", written.name), ("folder", folder), *lists.items()])
    note(f"{folder / 'README.md'} says how to run it.")


def serve(
    file: AppFile,
    host: Annotated[str, typer.Option(help="It speaks plain HTTP.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    public_url: Annotated[
        str | None,
        typer.Option(envvar="MYRIAD_APP_URL", help="What others call it, as behind a proxy."),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(envvar="MYRIAD_APP_STATE", help="By default ~/.myriad-apps/NAME."),
    ] = None,
    reset_link: Annotated[
        bool, typer.Option("--reset-link", help="Make a new link. The old one stops working.")
    ] = False,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Run one app by itself, in the foreground.

    It uses the models and knowledge bases at MYRIAD_ADDRESS, with MYRIAD_TOKEN.
    Callers need MYRIAD_APP_KEY as their token, or the link that it prints.
    """
    if public_url and not re.fullmatch(r"https?://[^\s/?#][^\s?#]*", public_url, re.IGNORECASE):
        raise InvalidInput("--public-url: write it like https://app.example.com.")
    source, checked = read(file)
    from asyncio import CancelledError

    from myriad.specs.apps import spec_file
    from myriad_ops.server import standalone

    def announce(app: "App") -> None:
        (print_json if as_json else print_deployed)(app)
        sys.stdout.flush()

    settings = standalone.Standalone(
        source=source,
        spec=checked.spec,
        folder=spec_file(file).parent,
        state=Home((state or Path("~/.myriad-apps", checked.spec.name)).expanduser().absolute()),
        host=host,
        port=port,
        public_url=public_url and public_url.rstrip("/"),
        # No option, since other users can read a command line.
        key=os.environ.get("MYRIAD_APP_KEY"),
        resets_link=reset_link,
    )
    with suppress(KeyboardInterrupt, CancelledError):
        standalone.serve(settings, announce)
