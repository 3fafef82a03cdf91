"""The ways in which a deployed app is reached. They translate, and decide nothing about access."""

from myriad_kernel.api.http import HttpRoute
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.surfaces.http import AppApi
from myriad_toolkit.surfaces.mcp_endpoint import mcp_routes
from myriad_toolkit.surfaces.model import AppModels
from myriad_toolkit.surfaces.shell import shell_routes

__all__ = ["AppModels", "app_routes"]


def app_routes(catalog: AppCatalog, runs: Runs) -> list[HttpRoute]:
    return [*shell_routes(), *AppApi(catalog, runs).routes, *mcp_routes(catalog, runs)]
