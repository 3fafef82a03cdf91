"""The console's files. They hold nothing of any tenant, so they need no token."""

from pathlib import Path

from myriad_kernel.api.http import OpenRoute
from myriad_kernel.api.pages import page_files


def shell_routes() -> list[OpenRoute]:
    send = page_files(Path(__file__).with_name("static"))
    return [OpenRoute("/", send), OpenRoute("/console/static/{file:path}", send)]
