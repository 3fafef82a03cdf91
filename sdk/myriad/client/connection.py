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
from myriad.wire.status import NeverSent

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
# Where there is another server to try, one that has frozen or vanished is soon given up.
FAILOVER_OPTIONS = (
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    # Despite its name, how long a new connection may take.
    ("grpc.min_reconnect_backoff_ms", 2000),
)
_ADDRESS = re.compile(r"(?P<tls>tls://)?(?P<host>\[[0-9a-fA-F:]+\]|[\w.-]+):(?P<port>\d{1,5})")
LEADER_GONE = ("SERVER_UNREACHABLE", "NOT_LEADER")
_FAILOVER_PAUSE_S = 0.1
_WORKING_AFTER_S = 1.0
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
    ) -> list["Connection"]:
        """One for each server. Arguments come first, then the environment, then the home."""
        given = address or os.environ.get("MYRIAD_ADDRESS")
        if not given:
            home.refuse_if_anothers()
        listed = (given or _read(home.address_file)).split(",")
        if not (addresses := list(dict.fromkeys(filter(None, map(str.strip, listed))))):
            raise Unavailable(
                f"No server is ready in {home.root}. Start one with `myriad up` and wait for it "
                "to say `ready`, or set MYRIAD_HOME or MYRIAD_ADDRESS.",
                "SERVER_UNREACHABLE",
            )
        hosts = (parts["host"] for parts in map(_ADDRESS.fullmatch, addresses) if parts)
        # The home's token commands this machine's server, and no other machine may learn it.
        is_elsewhere = given and not all(map(is_loopback, hosts))
        fallback = "" if is_elsewhere else _read(home.token_file)
        # A token that is given but empty, as after a failed command, must not become the admin's.
        token = (os.environ.get("MYRIAD_TOKEN", fallback) if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise Unauthenticated("The token holds characters that no token has. Copy it again.")
        return [cls._to(each, token, ca_file, bool(given)) for each in addresses]

    @classmethod
    def _to(
        cls, address: str, token: str, ca_file: str | Path | None, is_given: bool
    ) -> "Connection":
        if _PRIVATE_SOCKET.fullmatch(address):
            return cls(address, token)
        parts = _ADDRESS.fullmatch(address)
        if not parts or int(parts["port"]) > 65535:
            raise InvalidInput(f"{address!r} is not an address. Write it like 127.0.0.1:7470.")
        host, ca_file = parts["host"], ca_file or os.environ.get("MYRIAD_CA_FILE")
        # A token never leaves this machine in the clear.
        needs_tls = parts["tls"] or (is_given and ca_file) or not is_loopback(host)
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

    A call over the token's limits has done nothing, and is retried for `turn_s`. Where a standby
    may take over, any that is safe to repeat or was never sent is retried for `failover_s`.
    """

    def __init__(self, patience_s: float, turn_s: float = 0.0, failover_s: float = 0.0) -> None:
        self._failover_s = failover_s
        self._patience_s, self._turn_s = patience_s, turn_s
        self._failing_since: float | None = None

    def succeeded(self) -> None:
        self._failing_since = None

    def delay_after_s(self, error: MyriadError, began_s: float) -> float:
        """For a stream. One that broke after a while had been working, though it said nothing."""
        has_broken = error.reason == "SERVER_UNREACHABLE" and not isinstance(error, NeverSent)
        if has_broken and time.monotonic() - began_s > _WORKING_AFTER_S:
            self.succeeded()
        return self.delay_s(error)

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
        is_safe = self._patience_s or isinstance(error, NeverSent)
        if error.reason in LEADER_GONE and is_safe and failing_s < self._failover_s:
            return min(delay_s, _FAILOVER_PAUSE_S)
        if isinstance(error, Unavailable) and failing_s < self._patience_s:
            return delay_s
        raise error from None


class Deadline:
    def __init__(self, timeout_s: float | None) -> None:
        self._at = None if timeout_s is None else time.monotonic() + timeout_s

    @property
    def left_s(self) -> float | None:
        return None if self._at is None else max(self._at - time.monotonic(), 0.0)
