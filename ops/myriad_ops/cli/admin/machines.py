"""`myriad join` and `myriad cluster discover`."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.inputs import system_overrides
from myriad_ops.cli.output import JsonFlag, note, print_json


def join(
    pool: Annotated[str, typer.Option(metavar="NAME", help="One that has `driver: ray`.")],
    address: Annotated[
        str | None,
        typer.Argument(help="HOST:PORT of the server. Leave it out on the server's machine."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="NODE", help="By default, the host's name.")
    ] = None,
    folder: Annotated[
        Path,
        typer.Option(envvar="MYRIAD_NODE_FOLDER", help="Jobs' files go in its subfolder NODE."),
    ] = Path("~/.cache/myriad"),
    cpus: Annotated[int | None, typer.Option(min=1, help="Offer only this many cores.")] = None,
    memory: Annotated[
        str | None, typer.Option(help="For jobs, such as 64GB. By default, 85% of the machine's.")
    ] = None,
) -> None:
    """Make this machine a node of a pool, in the foreground. It needs an admin's token."""
    import asyncio
    import socket

    import structlog

    from myriad.specs.cluster import NodeName
    from myriad.validation import Memory, validate
    from myriad_kernel.drivers.node import sandbox
    from myriad_kernel.drivers.node.hardware.discovery import offered
    from myriad_kernel.drivers.node.membership import Membership, Offer
    from myriad_ops.server.logs import configure_logs

    name = socket.gethostname().partition(".")[0] if name is None else name
    node = validate(NodeName, name, lambda _: "--name")
    memory_bytes = None if memory is None else validate(Memory, memory, lambda _: "--memory")
    if address is not None and not address.strip():
        raise InvalidInput("Give the server's address, such as head.example.com:7470.")
    offer = Offer(pool, node, folder.expanduser().absolute() / node, *offered(cpus, memory_bytes))
    configure_logs()
    if problem := asyncio.run(sandbox.problem()):
        structlog.get_logger().warning("no_sandbox", detail=problem)
    signal.signal(signal.SIGINT, _interrupt)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt):
        # Only a client that retries finds the leader.
        retry_s = 1.0 if "," in (address or os.environ.get("MYRIAD_ADDRESS", "")) else 0.0
        Membership(
            lambda timeout_s: myriad.Client(address, timeout_s=timeout_s, retry_s=retry_s), offer
        ).run()
    structlog.get_logger().info("left", tray=f"{pool}/{node}")


def _interrupt(*_: object) -> None:
    """Only Ctrl-C cuts the jobs' grace short. A closing terminal sends its signal twice."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def discover(
    ray_address: Annotated[
        str | None, typer.Option(help="HOST:PORT of a Ray cluster that this machine is in.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="For Slurm's partitions.")] = False,
    work_dir: Annotated[
        Path, typer.Option(help="With --slurm: a folder for Myriad that the nodes see too.")
    ] = Path("~/myriad-work"),
    as_json: JsonFlag = False,
) -> None:
    """Print a cluster file for this machine, for its Ray cluster, or for Slurm."""
    import yaml

    from myriad_hwsim.catalog import load_catalog
    from myriad_kernel.drivers.node import survey
    from myriad_kernel.drivers.slurm.discovery import discover_slurm

    catalog = load_catalog(system_overrides())
    if slurm and ray_address:
        raise InvalidInput("Give either --slurm or --ray-address, not both.")
    if slurm:
        cluster, notes = discover_slurm(work_dir.expanduser().absolute(), catalog)
    else:
        ray_address = ray_address or os.environ.get("RAY_ADDRESS")
        hosts = survey.hosts_of(ray_address) if ray_address else [survey.this_host()]
        cluster, notes = survey.cluster_for(hosts, catalog)
    if as_json:
        print_json(cluster)
    else:
        yaml.safe_dump(cluster, sys.stdout, sort_keys=False, allow_unicode=True)
    note("\n".join(notes))
