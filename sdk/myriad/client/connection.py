"""Finding the server, and deciding when a failed call is worth another try."""

import ipaddress
import os
import random
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from myriad.errors import InvalidInput, MyriadError, Unauthenticated, Unavailable
from myriad.home import Home

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", 64 * 2**20),
    # gRPC's own back-off grows to two minutes, which would outlast every retry.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    # A proxy in the environment, or a DNS look-up of service configs, is traffic nobody asked for.
    ("grpc.enable_http_proxy", 0),
    ("grpc.service_config_disable_resolution", 1),
)
_ADDRESS = re.compile(r"(?P<tls>tls://)?(?P<host>\[[0-9a-fA-F:]+\]|[\w.-]+):(?P<port>\d{1,5})")
# Where a server with TLS also listens, for clients on its own machine.
_PRIVATE_SOCKET = re.compile(r"unix-abstract:[\w-]+")


@dataclass(frozen=True)
class ClientTls:
    # The name that the server's certificate must have.
    host: str
    # PEM. Without them, the public authorities are trusted.
    authorities: bytes | None = field(repr=False)


@dataclass(frozen=True)
class Connection:
    address: str
    token: str = field(repr=False)
    tls: ClientTls | None = None

    @classmethod
    def find(
        cls, address: str | None, token: str | None, home: Home, ca_file: str | Path | None = None
    ) -> "Connection":
        """Arguments come first, then the environment, then the home."""
        given = address or os.environ.get("MYRIAD_ADDRESS")
        if not (address := (given or _read(home.address_file)).strip()):
            raise Unavailable(
                f"No server is ready in {home.root}. Start one with `myriad up` and wait for it "
                "to say `ready`, or set MYRIAD_HOME or MYRIAD_ADDRESS.",
                "SERVER_UNREACHABLE",
            )
        parts = _ADDRESS.fullmatch(address)
        # The home's token commands this machine's server, and no other machine may learn it.
        is_elsewhere = given and parts and not is_loopback(parts["host"])
        fallback = "" if is_elsewhere else _read(home.token_file)
        # A token that is given but empty, as after a failed command, must not become the admin's.
        token = (os.environ.get("MYRIAD_TOKEN", fallback) if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise Unauthenticated("The token holds characters that no token has. Copy it again.")
        if _PRIVATE_SOCKET.fullmatch(address):
            return cls(address, token)
        if not parts or int(parts["port"]) > 65535:
            raise InvalidInput(f"{address!r} is not an address. Write it like 127.0.0.1:7470.")
        host, ca_file = parts["host"], ca_file or os.environ.get("MYRIAD_CA_FILE")
        # A token never leaves this machine in the clear.
        needs_tls = parts["tls"] or (given and ca_file) or not is_loopback(host)
        tls = (
            ClientTls(host, _authorities(Path(ca_file)) if ca_file else None) if needs_tls else None
        )
        return cls(f"{'127.0.0.1' if host == 'localhost' else host}:{parts['port']}", token, tls)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _authorities(path: Path) -> bytes:
    try:
        pem = path.expanduser().read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read the CA file {path}: {error.strerror}.") from None
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise InvalidInput(f"The CA file {path} holds no PEM certificate.")
    return pem


class Backoff:
    """Paces retries while the server is unavailable, for at most `patience_s` in a row.

    A call over the token's limits has done nothing, and is retried for `turn_s`.
    """

    def __init__(self, patience_s: float, turn_s: float = 0.0) -> None:
        self._patience_s, self._turn_s = patience_s, turn_s
        self._failing_since: float | None = None

    def succeeded(self) -> None:
        self._failing_since = None

    def delay_s(self, error: MyriadError) -> float:
        """How long to wait before the next try. Raises `error` when there is to be none."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        failing_s = now - self._failing_since
        delay_s = min(0.05 + failing_s / 2, 1.0) * random.uniform(0.5, 1.0)
        # With time to spare, so that what is raised in the end is not a missed deadline.
        if error.reason == "RATE_LIMITED" and failing_s + 2 * delay_s < self._turn_s:
            return delay_s
        if isinstance(error, Unavailable) and failing_s < self._patience_s:
            return delay_s
        raise error from None


class Deadline:
    def __init__(self, timeout_s: float | None) -> None:
        self._at = None if timeout_s is None else time.monotonic() + timeout_s

    @property
    def left_s(self) -> float | None:
        return None if self._at is None else max(self._at - time.monotonic(), 0.0)
