"""Connecting to a Ray cluster that somebody else runs."""

import fcntl
import hashlib
import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import psutil
import structlog

from myriad.errors import InvalidInput, Unavailable
from myriad_kernel.drivers.node.ray_cluster.access import QUIET_RAY, RayKeys

log = structlog.get_logger()

# Holds the address of the cluster on which the home may have left actors.
JOINED_FILE = "joined"
_CONNECT_WALL_S = 10.0
# Ray's own twenty would take minutes.
_CONNECT_TRIES = "2"
_NO_HEAD = "what listens there does not answer as Ray's head does, by default on port 6379."


def namespace_of(folder: Path) -> str:
    """A home's own name on any Ray cluster. A copy of the home at another path gets another."""
    file = folder / "namespace"
    if not (file.exists() and file.stat().st_size):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Two servers that start together must end up with the same one.
        with file.open("a") as new:
            fcntl.flock(new, fcntl.LOCK_EX)
            if not file.stat().st_size:
                new.write(f"{secrets.token_hex(16)}\n")
    digest = hashlib.sha256(file.read_bytes() + bytes(folder.resolve()))
    return f"myriad-{digest.hexdigest()[:16]}"


def note_cluster(folder: Path, address: str | None) -> None:
    """Remember where this server's work runs, and warn if the last one's may run elsewhere."""
    file = folder / JOINED_FILE
    if file.exists() and (former := file.read_text(errors="replace").strip()) != address:
        log.warning(
            "work_left_on_ray",
            detail=f"Jobs may still run on the Ray cluster at {former}, and so run twice. Stop "
            f"the server and run `myriad leave-ray {former}`, or delete {file} if it is gone.",
        )
    if address:
        file.write_text(f"{address}\n")


class ExternalRay:
    is_up = True

    def __init__(self, address: str) -> None:
        self._address = address

    @property
    def access(self) -> tuple[str, RayKeys]:
        """The token that this server was given goes to the machines that join it."""
        from ray._private.authentication.authentication_utils import is_token_auth_enabled
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        has_token = is_token_auth_enabled()
        token = AuthenticationTokenLoader.instance().get_raw_token() if has_token else ""
        return self._address, RayKeys(token, "")

    def start(self, expects_machines: bool) -> None:
        pass


@contextmanager
def joined_ray(address: str, namespace: str) -> Iterator[ExternalRay]:
    """Become a driver of the cluster at `HOST:PORT`. Detached actors outlive this."""
    _require_head(address)
    _require_local_node(address)
    assert "ray" not in sys.modules, "Ray reads its settings on import, so they must come first"
    os.environ.update(QUIET_RAY)
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", _CONNECT_TRIES)
    import ray

    try:
        ray.init(address, namespace=namespace, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise Unavailable(
            f"Cannot join the Ray cluster at {address}: {_explain(error)}", "RAY_UNREACHABLE"
        ) from None
    try:
        yield ExternalRay(address)
    finally:
        ray.shutdown()


def _require_head(address: str) -> None:
    """Ray itself takes most of a minute to give up on a port that is not its head's."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InvalidInput(
            f"{address[:200]!r} is not a Ray address. Give the head's HOST:PORT, as for "
            "`ray start --address`."
        )
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_WALL_S) as connection:
            peer = connection.getpeername()[0]
    except (OSError, UnicodeError) as error:
        raise Unavailable(
            f"No Ray cluster answers at {address}: {getattr(error, 'strerror', None) or error}.",
            "RAY_UNREACHABLE",
        ) from None
    uses_tls = os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true")
    if not (uses_tls or _is_head(f"[{peer}]:{port}" if ":" in peer else f"{peer}:{port}")):
        raise Unavailable(
            f"Cannot join the Ray cluster at {address}: {_NO_HEAD}", "RAY_UNREACHABLE"
        )


def _is_head(target: str) -> bool:
    """Asked without the token, which must not go to a stranger."""
    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        ask: Any = channel.unary_unary("/ray.rpc.NodeInfoGcsService/GetClusterId")
        try:
            ask(b"", _CONNECT_WALL_S)
        except grpc.RpcError as error:
            return error.code() is grpc.StatusCode.UNAUTHENTICATED
    return True


def _require_local_node(address: str) -> None:
    if not any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"])):
        raise Unavailable(_no_local_node(address), "RAY_UNREACHABLE")


def _no_local_node(address: str) -> str:
    return (
        "Ray needs one of the cluster's nodes on this machine. This starts one that takes no "
        f"work: ray start --address={address} --node-ip-address=THIS_MACHINE --num-cpus=0"
    )


def _explain(error: Exception) -> str:
    from ray.exceptions import AuthenticationError

    if isinstance(error, AuthenticationError):
        return "it wants another token. Set RAY_AUTH_MODE and RAY_AUTH_TOKEN as on its nodes."
    cause = str(error.__cause__ or error).strip()
    if cause.startswith("Failed to connect to GCS"):
        return _NO_HEAD
    if cause.startswith("No node info"):
        return _no_local_node("HOST:PORT")
    return " ".join(cause.split())[:500]
