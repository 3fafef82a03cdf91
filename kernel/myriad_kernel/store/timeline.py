"""The stored dates of cluster time."""

from dataclasses import asdict

from sqlalchemy import Connection, select

from myriad_kernel.core.clock import Stretch, Timeline
from myriad_kernel.store.schema import timeline


def add_stretch(connection: Connection, stretch: Stretch) -> Timeline:
    """Its start must have been stored, or the clock could resume before it after a crash."""
    connection.execute(timeline.insert(), asdict(stretch))
    query = select(*timeline.c["start_s", "start_unix_s", "speed"]).order_by(timeline.c.number)
    return Timeline(tuple(Stretch(*row) for row in connection.execute(query)))
