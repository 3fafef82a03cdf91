"""The chat page's files. They are the same for every name, so they tell nothing of any app."""

from pathlib import Path

from myriad_kernel.api.http import OpenRoute
from myriad_kernel.api.pages import page_files


def shell_routes() -> list[OpenRoute]:
    send = page_files(Path(__file__).with_name("page"), may_be_framed=True)
    # No tenant can be called `-`, and a proxy that passes on only /apps serves the whole page.
    return [OpenRoute("/apps/-/{file}", send), OpenRoute("/apps/{tenant}/{name}", send)]
