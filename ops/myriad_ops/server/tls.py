"""The server's certificate and key, checked before anything slow has started."""

import socket
import ssl
from codecs import BOM_UTF8
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import grpc
import structlog
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from myriad.client.connection import is_loopback
from myriad.errors import InvalidInput
from myriad_ops.server.settings import Settings

log = structlog.get_logger()

_LARGEST_FILE_BYTES = 2**20
_CERTIFICATE_ERRORS = (
    ValueError,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path
    credentials: grpc.ServerCredentials
    # The hosts that the certificate is for, without wildcards.
    hosts: tuple[str, ...]

    @classmethod
    def load(cls, settings: Settings) -> Self | None:
        cert, key = settings.tls_cert, settings.tls_key
        if cert is None and key is None:
            if is_loopback(settings.host):
                return None
            raise InvalidInput(
                f"--host {settings.host}: any but a loopback address needs --tls-cert and "
                "--tls-key, or tokens would cross the network in the clear."
            )
        if cert is None or key is None:
            raise InvalidInput("--tls-cert and --tls-key go together. Give both.")
        chain_pem, key_pem = _read("--tls-cert", cert), _read("--tls-key", key)
        hosts = _check_certificate(cert, chain_pem)
        _check_key(key, key_pem)
        _check_pair(cert, key)
        return cls(cert, key, grpc.ssl_server_credentials([(key_pem, chain_pem)]), hosts)


def public_host(host: str, tls: Tls | None) -> str:
    """What clients must call a server that listens on `host`, for its certificate to hold."""
    if tls and tls.hosts and host not in tls.hosts:
        return tls.hosts[0]
    return socket.gethostname() if host in ("0.0.0.0", "[::]") else host


def _read(option: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # OpenSSL skips the mark that Windows puts first, and gRPC's library does not.
            return file.read(_LARGEST_FILE_BYTES).removeprefix(BOM_UTF8)
    except OSError as error:
        raise InvalidInput(f"{option}: cannot read {path}: {error.strerror}.") from None


def _check_certificate(path: Path, pem: bytes) -> tuple[str, ...]:
    """Returns the hosts that it is for."""
    try:
        certificate = x509.load_pem_x509_certificates(pem)[0]
        hosts, last_day = _hosts(certificate), certificate.not_valid_after_utc
    except _CERTIFICATE_ERRORS:
        raise InvalidInput(
            f"--tls-cert: {path} holds no PEM certificate, or a damaged one. "
            "It should have a line `-----BEGIN CERTIFICATE-----`."
        ) from None
    # Refusing to start would stop the jobs too, and clients on this machine do not need it.
    if last_day < datetime.now(UTC):
        log.warning("certificate_expired", on=last_day.date().isoformat())
    return hosts


def _check_key(path: Path, pem: bytes) -> None:
    try:
        load_pem_private_key(pem, password=None)
    except TypeError:
        raise InvalidInput(
            f"--tls-key: {path} has a password. Write a copy without one, with `openssl pkey`."
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidInput(f"--tls-key: {path} holds no PEM private key.") from None


def _check_pair(cert: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise InvalidInput(
                f"--tls-key: {key} is not the key of the first certificate in {cert}. "
                "In a chain, the server's own certificate comes first."
            ) from None
        raise InvalidInput(f"OpenSSL refuses {cert} or {key}: {error.reason or error}.") from None


def _hosts(certificate: x509.Certificate) -> tuple[str, ...]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return ()
    addresses = map(str, names.get_values_for_type(x509.IPAddress))
    return (
        *(name for name in names.get_values_for_type(x509.DNSName) if "*" not in name),
        *(f"[{address}]" if ":" in address else address for address in addresses),
    )
