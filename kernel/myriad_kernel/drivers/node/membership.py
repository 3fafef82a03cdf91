"""`myriad join`: keeps this machine a node of a server's pool."""

import fcntl
import json
import math
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import structlog

from myriad import Client
from myriad.cluster import JoinTicket
from myriad.errors import (
    Conflict,
    DeadlineExceeded,
    InvalidInput,
    MyriadError,
    Overloaded,
    Unavailable,
)
from myriad_kernel.drivers.node.files import disk
from myriad_kernel.drivers.node.hardware import discovery
from myriad_kernel.drivers.node.hardware.devices import MACHINE_VARIABLE, Machine
from myriad_kernel.drivers.node.ray_cluster.access import (
    HOME_LABEL,
    IDENTITY_LABEL,
    NAME_LABEL,
    QUIET_RAY,
    TLS_VARIABLES,
    RayKeys,
    split_address,
)
from myriad_kernel.drivers.node.ray_cluster.addresses import network_id
from myriad_kernel.drivers.node.ray_cluster.daemon import Plan, RayDaemon, owning
from myriad_kernel.drivers.node.supervision.processes import await_exit
from myriad_kernel.drivers.node.supervision.supervisor import interrupt_all

log = structlog.get_logger()

_CONNECT_WALL_S = 10.0
# The server may first have to start Ray, and then waits for a worker on this machine.
_JOIN_WALL_S = 180.0
# It answers after 10 s, whether or not the jobs have stopped.
_LEAVE_WALL_S = 25.0
_RETRY_WALL_S = 1.0


@dataclass(frozen=True)
class Offer:
    pool: str
    name: str
    # The node's own. All that it keeps is in here.
    folder: Path
    cores: tuple[int, ...]
    memory_bytes: int


class Membership:
    def __init__(self, connect: Callable[[float], Client], offer: Offer) -> None:
        """`connect` is given the time that a call may take."""
        self._connect, self._offer = connect, offer
        self._ray_folder = offer.folder / "ray"
        self._has_joined = False
        # By system. It joins again as it was, so that a card that has died since costs only itself.
        self._machines: dict[str, Machine] = {}

    def run(self) -> None:
        """Until it is interrupted and its jobs have stopped, or it is interrupted again.

        Of other errors, only those that waiting cannot mend are raised.
        """
        os.environ.update(QUIET_RAY)  # Ray may be asked to look for devices.
        with _identity(self._offer) as identity, owning(self._ray_folder):
            told = ""
            while True:
                try:
                    self._take_part(identity)
                    told = ""
                    detail = "Its jobs' processes have been ended. Joining again."
                    log.warning("connection_lost", detail=detail)
                except (Unavailable, DeadlineExceeded, Overloaded) as error:
                    # At first, a mistyped address is likelier than a server that is restarting.
                    if not (self._has_joined or error.reason == "NODE_LEAVING"):
                        raise
                    if str(error) != told:
                        log.warning("waiting_for_server", detail=(told := str(error)))
                time.sleep(_RETRY_WALL_S)

    def _take_part(self, identity: str) -> None:
        """Returns once Ray's head has been lost, or has given this node up."""
        offer = self._offer
        with self._connect(_JOIN_WALL_S) as client:
            ticket = client.nodes.join(
                offer.pool,
                offer.name,
                versions=disk.VERSIONS,
                identity=identity,
                network_id=network_id(),
            )
            machine = self._machines.get(ticket.system) or self._machine_for(ticket)
            self._machines[ticket.system] = machine
            daemon, ray_id = self._start_ray(ticket, machine, identity), ""
            try:
                address = client.nodes.confirm(ray_id := daemon.started().ray_id).address
                self._has_joined = True
                chips = f"{len(machine.devices)} × {machine.devices[0].name or ticket.system}"
                log.info("joined", tray=f"{offer.pool}/{offer.name}", chips=chips, address=address)
                daemon.process.wait()
            except KeyboardInterrupt:
                if ray_id:
                    self._stop_jobs(daemon, ray_id)
                raise
            finally:
                daemon.stop()

    def _stop_jobs(self, daemon: RayDaemon, ray_id: str) -> None:
        """Through the server if it answers, since only then do their folders reach it."""
        log.info("leaving", detail="Jobs here get their grace periods. Ctrl-C kills them now.")
        try:
            with self._connect(_LEAVE_WALL_S) as client:
                while job_ids := client.nodes.leave(ray_id):
                    log.info("waiting_for_jobs", jobs=job_ids)
        except MyriadError as error:
            if supervisors := interrupt_all(daemon.process.pid):
                kept = "What jobs save now is recovered when this machine joins again."
                log.warning("leaving_without_server", detail=f"{error} {kept}")
                await_exit(supervisors, math.inf)

    def _machine_for(self, ticket: JoinTicket) -> Machine:
        offer, stack = self._offer, discovery.stack_of(ticket.stack, ticket.device_variable)
        pool = f"Pool {offer.pool} is of the system {ticket.system}"
        if not (stack.variables or stack.found_by):
            raise InvalidInput(
                f"{pool}, for which the catalogue names no variable that chooses devices. "
                "Give that system a `device_variable` in the cluster file.",
                "WRONG_SYSTEM",
            )
        machine = discovery.machine_with(offer.pool, stack, offer.cores, offer.memory_bytes)
        hint = "`myriad cluster discover` prints a pool that suits this machine."
        if not machine.devices:
            variable = stack.variables[0]
            how = (
                f"Check the driver and {variable}" if stack.found_by else f"List them in {variable}"
            )
            raise InvalidInput(
                f"{pool}, and this machine offers none of its devices. {how}. {hint}",
                "WRONG_SYSTEM",
            )
        for name in {device.name for device in machine.devices if ticket.device_names} - {""}:
            if not discovery.is_known_as(name, ticket.device_names):
                raise InvalidInput(
                    f"{pool}, which has no {name}. {stack.variables[0]} can leave devices out. "
                    f"{hint}",
                    "WRONG_SYSTEM",
                )
        return machine

    def _start_ray(self, ticket: JoinTicket, machine: Machine, identity: str) -> RayDaemon:
        host = _address_towards(ticket.ray_address)
        variables = {
            # For somebody else's cluster that has TLS.
            **{name: os.environ[name] for name in TLS_VARIABLES if name in os.environ},
            **RayKeys(ticket.ray_token, ticket.ray_authority).install(self._ray_folder, host),
            disk.FOLDER_VARIABLE: str(self._offer.folder),
            MACHINE_VARIABLE: json.dumps(asdict(machine)),
            # No API runs here that jobs would have to yield to.
            "RAY_worker_niceness": "0",
        }
        labels = {
            HOME_LABEL: ticket.namespace,
            NAME_LABEL: self._offer.name,
            IDENTITY_LABEL: identity,
        }
        return RayDaemon(self._ray_folder, Plan(host, ticket.ray_address, labels), variables)


@contextmanager
def _identity(offer: Offer) -> Iterator[str]:
    """The same for every `join` that uses this folder, of which there is one at a time."""
    try:
        offer.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (offer.folder / "identity").open("a+", errors="replace")
    except OSError as error:
        raise InvalidInput(
            f"Cannot use {offer.folder}: {error.strerror}. Choose another with --folder."
        ) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"Another `myriad join` is running as {offer.name}, in {offer.folder}. "
                "Stop it, or choose another name with --name.",
                "NAME_IN_USE",
            ) from None
        file.seek(0)
        if not ((identity := file.read(32)).isascii() and identity.isalnum()):
            file.truncate(0)
            print(identity := secrets.token_hex(16), file=file, flush=True)
        yield identity


def _address_towards(head: str) -> str:
    """This machine's address on the network that leads there."""
    try:
        with socket.create_connection(split_address(head), _CONNECT_WALL_S) as connection:
            return str(connection.getsockname()[0])
    except OSError as error:
        raise Unavailable(
            f"The server's Ray does not answer at {head}: {error.strerror or error}. This machine "
            "must be able to reach every TCP port there. If that is the wrong one of the server's "
            "addresses, give the right one to `myriad up --host`.",
            "RAY_UNREACHABLE",
        ) from None
