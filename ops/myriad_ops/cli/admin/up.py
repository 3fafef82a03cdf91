"""`myriad up`, and clearing up after it on a Ray cluster."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from myriad.errors import InvalidInput
from myriad.home import Home
from myriad.units import counted, format_bytes
from myriad_ops.cli.admin.database_url import DatabaseOption, database_url
from myriad_ops.cli.inputs import read_cluster, with_home_systems
from myriad_ops.cli.output import JsonFlag, print_fields, print_json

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
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="That of a cluster file that is not Unicode.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs TLS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="gRPC; 0 picks a free one.")] = 7470,
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 7471,
    speed: Annotated[float, typer.Option(help="Cluster seconds for each real second.")] = 1.0,
    tls_cert: Annotated[
        Path | None, typer.Option(help="A PEM certificate chain, for both ports.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    public_url: Annotated[
        str | None, typer.Option(help="What others call the HTTP port, as behind a proxy.")
    ] = None,
    rate_limit: Annotated[
        int,
        typer.Option(
            min=0, help="Calls a second for a non-admin's token. 0 lifts all limits on calls."
        ),
    ] = 200,
    ray_address: Annotated[
        str | None, typer.Option(help="HOST:PORT of a Ray cluster. By default Ray is embedded.")
    ] = None,
    tray_actors: Annotated[
        int,
        typer.Option(
            min=0, max=256, help="The most Ray actors to host the trays. With 0, the server does."
        ),
    ] = 16,
    cpus: Annotated[
        float | None,
        typer.Option(min=0, max=4096, help="Cores for real jobs on each node. By default, all."),
    ] = None,
    memory: Annotated[
        str | None, typer.Option(help="For real jobs, such as 16GB. By default, 85% of the host's.")
    ] = None,
    node_cache: Annotated[
        str, typer.Option(help="How much of models and data sets each Ray node keeps.")
    ] = "50GB",
    database: DatabaseOption = None,
    takeover_after: Annotated[
        str, typer.Option(help="How long this server may be silent before a standby takes over.")
    ] = "2s",
) -> None:
    """Run the server in the foreground, with its state in MYRIAD_HOME.

    A second one with the same home and --database stands by.
    """
    from asyncio import CancelledError

    from myriad.files.text import using_encoding
    from myriad.specs.loading import load_cluster
    from myriad.validation import Duration, Memory, validate
    from myriad_ops.server.settings import Settings

    url = database_url(database)
    takeover_s = validate(Duration, takeover_after, lambda _: "--takeover-after")
    if not 1 <= takeover_s <= 3600:
        raise InvalidInput("--takeover-after: give between 1s and 1h.")
    if not 0 < speed <= 1e7:
        raise InvalidInput(f"--speed must be above 0 and at most 10,000,000, not {speed:g}.")
    if cpus is not None and math.isnan(cpus):
        raise InvalidInput("--cpus: give a number of cores.")
    if public_url and not re.fullmatch(r"https?://[^\s/?#][^\s?#]*", public_url, re.IGNORECASE):
        raise InvalidInput("--public-url: write it like https://myriad.example.com.")
    sample = {"pools": SAMPLE_POOLS}
    with using_encoding(encoding):  # Not for the files that the server reads later.
        spec = read_cluster(cluster) if cluster else with_home_systems(load_cluster(sample))
    settings = Settings(
        home=Home.from_environment(),
        cluster=spec,
        cluster_given=cluster is not None,
        speed=speed,
        database=url,
        takeover_wall_s=takeover_s,
        host={"localhost": "127.0.0.1", "::1": "[::1]", "::": "[::]"}.get(host, host),
        port=port,
        http_port=http_port,
        tls_cert=tls_cert,
        tls_key=tls_key,
        public_url=public_url and public_url.rstrip("/"),
        most_calls_per_s=rate_limit,
        ray_address=ray_address,
        tray_actors=tray_actors,
        cpus=cpus,
        memory_bytes=None if memory is None else validate(Memory, memory, lambda _: "--memory"),
        node_cache_bytes=validate(Memory, node_cache, lambda _: "--node-cache"),
    )
    from myriad_ops.server.solvers import forked_solvers  # Slow, so after the options are checked.

    with suppress(KeyboardInterrupt, CancelledError), forked_solvers() as solvers:
        from myriad_ops.server.assembly import serve  # While the solvers get ready.

        serve(settings, solvers)


def leave_ray(
    address: Annotated[str, typer.Argument(help="HOST:PORT of the Ray cluster.")],
    as_json: JsonFlag = False,
) -> None:
    """Remove this home's actors, processes and files from a Ray cluster. Stop the server first."""
    from myriad_kernel.drivers.node.leaving import leave
    from myriad_kernel.drivers.node.terms import own_term
    from myriad_ops.server.logs import configure_logs
    from myriad_ops.server.ownership import owned
    from myriad_ops.server.pairing import term_in

    home = Home.from_environment()
    if not (home.database.exists() or home.term_file.exists()):
        raise InvalidInput(f"No server has run in {home.root}. Set MYRIAD_HOME to the right home.")
    configure_logs()
    with owned(home, has_sqlite=home.database.exists()):
        if term := term_in(home):  # The nodes' agents obey no earlier one.
            own_term.number = term.number
        removed = leave(address, home.ray_folder)
    if as_json:
        print_json(removed._asdict())
    else:
        files = f"{format_bytes(removed.size_bytes)} on {counted(removed.nodes, 'node')}"
        print_fields([("actors ended", removed.actors), ("files removed", files)])
