import base64
import ipaddress
import random
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from myriad import Client, InvalidInput, Unauthenticated, Unavailable
from myriad_ops.server.tls import Tls, public_host
from tests.ops.access.ports import settings_for

PEM = serialization.Encoding.PEM
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


def issue(folder, *names, days=1, password=None):
    """Writes ca.pem, and gives the settings for a certificate that it has signed."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    issuer, now = x509.Name.from_rfc4514_string("CN=Test CA"), datetime.now(UTC)

    def signed(subject, key, extension):
        span = now - timedelta(days=9), now + timedelta(days=days)
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, *span)
        return builder.add_extension(extension, False).sign(keys[0], hashes.SHA256())

    folder.mkdir(exist_ok=True)
    authority = signed(issuer, keys[0], x509.BasicConstraints(True, None))
    subject = x509.Name.from_rfc4514_string("CN=server")
    own = signed(subject, keys[1], x509.SubjectAlternativeName(names))
    locked = password and serialization.BestAvailableEncryption(password)
    form = serialization.PrivateFormat.PKCS8, locked or serialization.NoEncryption()
    (folder / "ca.pem").write_bytes(authority.public_bytes(PEM))
    (folder / "cert.pem").write_bytes(own.public_bytes(PEM))
    (folder / "key.pem").write_bytes(keys[1].private_bytes(PEM, *form))
    return {"tls_cert": folder / "cert.pem", "tls_key": folder / "key.pem"}


def failure(address, **options):
    with (
        Client(address, "any", retry_s=0, **options) as client,
        pytest.raises(Unavailable) as error,
    ):
        client.whoami()
    return str(error.value)


def test_both_ports_answer_those_who_trust_the_issuer(open_ports, tmp_path, monkeypatch):
    site, ca = open_ports(**issue(tmp_path, LOOPBACK)), tmp_path / "ca.pem"
    assert site.client(ca_file=ca).whoami().role == "admin"
    assert site.http(verify=ssl.create_default_context(cafile=ca)).get("/page").is_success
    assert "untrusted certificate" in failure(f"tls://{site.ports.address}")
    assert "If it has TLS" in failure(site.ports.address)
    with pytest.raises(httpx.TransportError):
        site.http().get(site.ports.http_url.replace("https", "http"))
    monkeypatch.setenv("MYRIAD_CA_FILE", str(ca))
    assert site.client().whoami().role == "admin"


def test_a_certificate_must_be_for_the_name_and_in_date(open_ports, tmp_path):
    site = open_ports(**issue(tmp_path, x509.DNSName("localhost")))
    host, _, port = site.ports.address.partition(":")
    assert host == "localhost" and site.client(ca_file=tmp_path / "ca.pem").whoami()
    assert "for another name" in failure(f"127.0.0.1:{port}", ca_file=tmp_path / "ca.pem")
    site.close()
    site = open_ports(**issue(tmp_path, LOOPBACK, days=-1))
    assert "expired" in failure(site.ports.address, ca_file=tmp_path / "ca.pem")


def test_clients_on_the_machine_need_a_token_but_no_certificate(open_ports, tmp_path, monkeypatch):
    site = open_ports(**issue(tmp_path, x509.DNSName("myriad.invalid")))
    with Client() as local:
        assert local.whoami().role == "admin"
    monkeypatch.setenv("MYRIAD_CA_FILE", str(tmp_path / "ca.pem"))
    address = site.ports.local_address
    with site.ports.gate.lend("apps", "vision") as lent, Client(address, lent) as app:
        assert app.whoami().tenant == "vision"
    with Client(address, lent) as app, pytest.raises(Unauthenticated):
        app.whoami()


def test_a_client_says_what_is_wrong_with_its_own_settings(site, tmp_path):
    issue(tmp_path, LOOPBACK)
    assert "has no TLS" in failure(site.ports.address, ca_file=tmp_path / "ca.pem")
    for name, words in (("absent.pem", "Cannot read"), ("key.pem", "no PEM certificate")):
        with pytest.raises(InvalidInput, match=words):
            site.client(ca_file=tmp_path / name).whoami()


def test_bad_files_and_unprotected_addresses_are_refused(tmp_path):
    good, other = issue(tmp_path / "a", LOOPBACK), issue(tmp_path / "b", LOOPBACK)
    cases = {
        "needs --tls-cert": {"host": "0.0.0.0"},
        "go together": {"tls_cert": good["tls_cert"]},
        "--tls-key: cannot read": good | {"tls_key": tmp_path / "absent"},
        "no PEM certificate": good | {"tls_cert": good["tls_key"]},
        "no PEM private key": good | {"tls_key": good["tls_cert"]},
        "is not the key of": good | {"tls_key": other["tls_key"]},
        "has a password": issue(tmp_path / "c", LOOPBACK, password=b"word"),
    }
    for words, settings in cases.items():
        with pytest.raises(InvalidInput, match=words):
            Tls.load(settings_for(tmp_path, **settings))


@pytest.mark.parametrize("form", ["windows", "one file", "exported"])
def test_certificates_work_as_people_save_them(form, open_ports, tmp_path):
    files = issue(tmp_path, LOOPBACK)
    cert, key = (path.read_text() for path in files.values())
    for path, text in zip(files.values(), (cert, key), strict=True):
        saved = {
            "windows": "\ufeff" + text.replace("\n", "\r\n"),
            "one file": key + cert,
            "exported": f"Bag Attributes\n    friendlyName: myriad\n{text.strip()}",
        }
        path.write_text(saved[form], "utf-8")
    site, ca = open_ports(**files), tmp_path / "ca.pem"
    assert site.client(ca_file=ca).whoami()
    assert site.http(verify=ssl.create_default_context(cafile=ca)).get("/page").is_success


@pytest.mark.filterwarnings("ignore::cryptography.utils.CryptographyDeprecationWarning")
def test_a_damaged_certificate_or_key_is_used_or_refused_as_bad_input(tmp_path):
    files, draw, used = issue(tmp_path, LOOPBACK), random.Random(0), 0
    for path in [*files.values()] * 200:
        begin, *lines, end = (whole := path.read_text()).splitlines()
        der = bytearray(base64.b64decode("".join(lines)))
        der[draw.randrange(len(der))] = draw.randrange(256)
        path.write_text(f"{begin}\n{base64.encodebytes(der).decode()}{end}\n")
        with suppress(InvalidInput):
            used += bool(Tls.load(settings_for(tmp_path, **files)))
        path.write_text(whole)
    assert 0 < used < 200


def test_a_server_on_every_address_goes_by_its_certificates_name(tmp_path):
    names = x509.DNSName("*.a.invalid"), x509.DNSName("myriad.invalid"), LOOPBACK
    tls = Tls.load(settings_for(tmp_path, **issue(tmp_path, *names)))
    assert public_host("0.0.0.0", tls) == public_host("[::]", tls) == "myriad.invalid"
    assert public_host("127.0.0.1", tls) == "127.0.0.1"
