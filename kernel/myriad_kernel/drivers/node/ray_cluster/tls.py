"""The certificates with which Ray's processes know each other, and encrypt their traffic."""

from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_AUTHORITY = x509.Name.from_rfc4514_string("CN=Myriad")
# They last as long as their head does, and machines' clocks may be wrong.
_EVER = datetime(2000, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


def new_authority() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _certificate(_AUTHORITY, key).add_extension(x509.BasicConstraints(True, 0), True)
    return (_pem(key) + _signed(builder, key)).decode()


def issue(authority: bytes, host: str) -> tuple[bytes, bytes, bytes]:
    """A node's certificate, its key, and the authority's certificate."""
    signer = serialization.load_pem_private_key(authority, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    addresses = [x509.IPAddress(ip_address(each)) for each in {host, "127.0.0.1", "::1"}]
    names = x509.SubjectAlternativeName([*addresses, x509.DNSName("localhost")])
    builder = _certificate(x509.Name.from_rfc4514_string("CN=node"), key)
    trusted = x509.load_pem_x509_certificate(authority).public_bytes(serialization.Encoding.PEM)
    return _signed(builder.add_extension(names, False), signer), _pem(key), trusted


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), serial, *_EVER)


def _signed(builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> bytes:
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
