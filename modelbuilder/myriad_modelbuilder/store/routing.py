"""The table of routes."""

from sqlalchemy import Column, Table, Text

from myriad_modelbuilder.store import metadata

routes = Table(
    "routes",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    # A whole RouteSpec as JSON.
    Column("spec", Text, nullable=False),
)
