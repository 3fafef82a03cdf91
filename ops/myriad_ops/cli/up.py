"""`myriad up`."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad.home import Home
from myriad_ops.cli.inputs import read_cluster, with_home_systems

if TYPE_CHECKING:
    from myriad_kernel.host import Resources

# For a first start without a cluster file, and for the demo.
SAMPLE_POOLS = (
    {"name": "kunlun", "system": "kunlun-64", "chips": 512},
    {"name": "hopper", "system": "dgx-h100", "chips": 512},
    {"name": "blackwell", "system": "gb200-nvl72", "chips": 288},
)


def up(
    cluster: Annotated[
        Path | None,
        typer.Option(help="Sets up an empty home. Without it, a sample mixed cluster does."),
    ] = None,
    host: Annotated[str, typer.Option(help="A loopback address.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="gRPC; 0 picks a free one.")] = 7470,
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 7471,
    speed: Annotated[float, typer.Option(help="Cluster seconds for each real second.")] = 1.0,
    tray_actors: Annotated[
        int, typer.Option(min=1, max=256, help="The most Ray actors to host the trays.")
    ] = 16,
    cpus: Annotated[
        float | None,
        typer.Option(min=0, max=4096, help="Cores for real jobs. By default, all of the host's."),
    ] = None,
    memory: Annotated[
        str | None, typer.Option(help="For real jobs, such as 16GB. By default, 85% of the host's.")
    ] = None,
) -> None:
    """Run the server in the foreground, with its state in MYRIAD_HOME."""
    if not (math.isfinite(speed) and 0 < speed <= 1e7):
        raise InvalidInput(f"--speed must be above 0 and at most 10,000,000, not {speed:g}.")
    capacity = _capacity(cpus, memory)
    from myriad.specs.loading import load_cluster

    sample = {"pools": SAMPLE_POOLS}
    spec = read_cluster(cluster) if cluster else with_home_systems(load_cluster(sample))
    from asyncio import CancelledError

    from myriad_ops.server.assembly import Settings, serve

    host = {"localhost": "127.0.0.1", "::1": "[::1]"}.get(host, host)
    home, is_given = Home.from_environment(), cluster is not None
    with suppress(KeyboardInterrupt, CancelledError):
        serve(Settings(home, spec, is_given, host, port, http_port, speed, tray_actors, capacity))


def _capacity(cpus: float | None, memory: str | None) -> "Resources":
    from myriad.validation import Memory, validate
    from myriad_kernel.host import detect_capacity

    capacity = detect_capacity()
    if cpus is not None:
        if not math.isfinite(cpus):
            raise InvalidInput("--cpus: give a number of cores.")
        capacity = replace(capacity, millicores=round(cpus * 1000))
    if memory is not None:
        capacity = replace(capacity, memory_bytes=validate(Memory, memory, lambda _: "--memory"))
    return capacity
