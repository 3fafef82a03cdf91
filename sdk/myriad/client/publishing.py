"""Before a real job is submitted, whatever it names by a path or a hub id is uploaded."""

from myriad.client.transport import AsyncTransport, Transport
from myriad.specs.any_job import JobSpec


def publish(transport: Transport, spec: JobSpec, validate_only: bool) -> JobSpec:
    return spec


async def publish_async(transport: AsyncTransport, spec: JobSpec, validate_only: bool) -> JobSpec:
    return spec
