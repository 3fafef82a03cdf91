"""The ways in which a deployed app is reached. They translate, and decide nothing about access."""

from pathlib import Path

from myriad_kernel.api.http import HttpRoute, OpenRoute
from myriad_kernel.api.pages import page_files
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.endpoints.http import AppApi, mcp_routes
from myriad_toolkit.endpoints.model import AppModels

__all__ = ["AppModels", "app_routes"]


def app_routes(catalog: AppCatalog, runs: Runs) -> list[HttpRoute]:
    # The chat page's files are the same for every name, so they tell nothing of any app.
    send = page_files(Path(__file__).with_name("page"), may_be_framed=True)
    # No tenant can be called `-`, and a proxy that passes on only /apps serves the whole page.
    page = [OpenRoute("/apps/-/{file}", send), OpenRoute("/apps/{tenant}/{name}", send)]
    return [*page, *AppApi(catalog, runs).routes, *mcp_routes(catalog, runs)]
