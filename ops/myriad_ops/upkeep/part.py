"""Upkeep, as a part of the server."""

from sqlalchemy import Engine

from myriad_kernel.controller import Controller
from myriad_ops.server.part import Part
from myriad_ops.server.settings import Settings


class Upkeep(Part):
    def __init__(self, settings: Settings, engine: Engine, controller: Controller) -> None:
        self.services = []
