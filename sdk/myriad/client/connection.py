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
_ADDRESS = re.compile(r"(?P<host>\[[0-9a-fA-F:]+\]|[\w.-]+):(?P<port>\d{1,5})")


@dataclass(frozen=True)
class Endpoint:
    address: str
    token: str = field(repr=False)

    @classmethod
    def find(cls, address: str | None, token: str | None, home: Home) -> "Endpoint":
        """Arguments come first, then the environment, then the home."""
        address = address or os.environ.get("MYRIAD_ADDRESS") or _read(home.address_file)
        if not address:
            raise Unavailable(
                f"No server is running in {home.root}. Start one with `myriad up`, "
                "or set MYRIAD_HOME or MYRIAD_ADDRESS.",
                "SERVER_UNREACHABLE",
            )
        parts = _ADDRESS.fullmatch(address.strip())
        if not parts or int(parts["port"]) > 65535:
            raise InvalidInput(f"{address!r} is not an address. Write it like 127.0.0.1:7470.")
        token = (token or os.environ.get("MYRIAD_TOKEN") or _read(home.token_file)).strip()
        if not (token.isascii() and token.isprintable()):
            raise Unauthenticated("The token holds characters that no token has. Copy it again.")
        host = "127.0.0.1" if parts["host"] == "localhost" else parts["host"]
        return cls(f"{host}:{parts['port']}", token)

    @property
    def needs_tls(self) -> bool:
        """A token never leaves this machine in the clear."""
        return not is_loopback(self.address.rpartition(":")[0])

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
        return path.read_text().strip()
    except OSError:
        return ""


class Backoff:
    """Paces retries while the server is unavailable, for at most `patience_s` in a row."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._failing_since: float | None = None

    def succeeded(self) -> None:
        self._failing_since = None

    def delay_s(self, error: MyriadError) -> float:
        """How long to wait before the next try. Raises `error` when there is to be none."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        failing_s = now - self._failing_since
        if not isinstance(error, Unavailable) or failing_s >= self._patience_s:
            raise error from None
        return min(0.05 + failing_s / 2, 1.0) * random.uniform(0.5, 1.0)


class Deadline:
    def __init__(self, timeout_s: float | None) -> None:
        self._at = None if timeout_s is None else time.monotonic() + timeout_s

    @property
    def left_s(self) -> float | None:
        return None if self._at is None else max(self._at - time.monotonic(), 0.0)
