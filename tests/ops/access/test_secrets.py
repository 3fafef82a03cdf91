import asyncio
import json
import stat

import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

import myriad
from myriad import InvalidInput
from myriad.client.rpc import Methods
from myriad.v1 import access_pb2
from myriad_kernel.access.secrets import SecretStore
from myriad_ops.cli.app import build_app
from myriad_toolkit.tools.secrets import Secrets
from tests.ops.access.ports import reason

VALUE = "hf_hush7f3hush7f3"
PEM = "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n"


@pytest.fixture
def store(site):
    return SecretStore(site.settings.home.secrets_folder)


@pytest.fixture
def lead(site, admin):
    return site.client(admin.tokens.create("vision", "lead").token)


def run(*arguments, stdin=None):
    return CliRunner().invoke(build_app("secret"), ["secret", *arguments], input=stdin)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (f"{VALUE}\n".encode(), VALUE),
        (f"\ufeff{VALUE}\r\n".encode(), VALUE),
        (" pässword ".encode(), " pässword "),
        (PEM.encode(), PEM),
    ],
)
def test_the_commands_store_stdin_and_show_only_names(site, store, typed, stored):
    results = [run("set", "KEY", stdin=typed), run("list"), run("list", "--json")]
    assert store.read("default", "KEY") == stored
    assert [each["name"] for each in json.loads(results[-1].stdout)] == ["KEY"]
    folder = site.settings.home.secrets_folder
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.rglob("*"))]
    assert modes == [0o700, 0o700, 0o600]
    results.append(run("delete", "KEY"))
    assert [(each.exit_code, stored in each.output) for each in results] == [(0, False)] * 4
    assert store.read("default", "KEY") is None


@pytest.mark.parametrize(
    ("arguments", "typed"),
    [
        (["KEY", VALUE], "x"),
        (["KEY", f"--value={VALUE}"], "x"),
        ([f"KEY={VALUE}"], "x"),
        (["KEY"], "\n"),
        (["KEY"], VALUE.encode("utf-16")),
        (["KEY"], VALUE.encode() + b"\xff"),
        (["KEY"], VALUE * 10_000),
    ],
    ids=range(7),
)
def test_a_slip_is_refused_without_repeating_the_value(lead, store, arguments, typed):
    lead.secrets.set("KEY", "earlier")
    result = run("set", *arguments, "--tenant", "vision", stdin=typed)
    assert isinstance(result.exception, InvalidInput)
    assert VALUE not in f"{result.exception}{result.output}"
    assert store.read("vision", "KEY") == "earlier"


def test_a_tenants_leads_and_admins_may_and_others_may_not(site, admin, lead, store):
    lead.secrets.set("KEY", VALUE)
    assert admin.secrets.list() == []
    assert admin.secrets.list(tenant="vision") == lead.secrets.list() != []
    viewer = site.client(admin.tokens.create("vision", "viewer").token).secrets
    other = site.client(admin.tokens.create("default", "user").token).secrets
    for secrets, refusal in ((viewer, "ROLE_TOO_LOW"), (other, "OTHER_TENANT")):
        for call in (
            lambda s=secrets: s.set("KEY", "x", tenant="vision"),
            lambda s=secrets: s.list(tenant="vision"),
            lambda s=secrets: s.delete("KEY", tenant="vision"),
        ):
            assert reason(call) == refusal
    assert reason(lambda: other.delete("KEY")) == "SECRET_NOT_FOUND"
    assert reason(lambda: admin.secrets.set("KEY", "x", tenant="..")) == "UNKNOWN_TENANT"
    assert store.read("vision", "KEY") == VALUE


def test_no_audit_entry_log_or_error_holds_a_value(site, admin, lead):
    call = Methods(access_pb2).call
    with capture_logs() as logs:
        lead.secrets.set("KEY", VALUE)
        for name in (f"KEY={VALUE}", f"../{VALUE}"):
            with pytest.raises(InvalidInput) as raised:
                lead._transport.send(call("SetSecret", bool, name=name, value=VALUE))
            assert VALUE not in str(raised.value)
        assert reason(lambda: lead.secrets.delete(VALUE)) == "SECRET_NOT_FOUND"
        lead.secrets.delete("KEY")
        entries = admin.audit.list(tenant="vision")
    done = [(each.action, each.subject) for each in entries if each.outcome == "OK"]
    assert done == [("DeleteSecret", "vision/KEY"), ("SetSecret", "vision/KEY")]
    assert len(entries) == 5 and VALUE not in repr((entries, logs))


def test_a_lead_never_writes_through_an_admins_link(site, lead, store, tmp_path):
    (vault := tmp_path / "vault").mkdir()
    (vault / "KEY").write_text("shared\n")
    (folder := site.settings.home.secrets_folder / "vision").parent.mkdir()
    folder.symlink_to(vault)
    assert store.read("vision", "KEY") == "shared"
    assert reason(lambda: lead.secrets.set("KEY", VALUE)) == "SECRETS_READ_ONLY"
    assert reason(lambda: lead.secrets.delete("KEY")) == "SECRETS_READ_ONLY"
    folder.unlink()
    folder.mkdir()
    (folder / "KEY").symlink_to(vault / "KEY")
    lead.secrets.set("KEY", VALUE)
    assert (store.read("vision", "KEY"), (vault / "KEY").read_text()) == (VALUE, "shared\n")


def test_apps_read_what_is_set_but_put_no_line_break_in_a_header(site):
    async def set_both():
        async with myriad.AsyncClient() as client:
            await client.secrets.set("KEY", VALUE)
            await client.secrets.set("LINES", "a\r\nHost: b")

    asyncio.run(set_both())
    secrets = Secrets("default")
    assert secrets.in_values({"authorization": "${KEY}"}) == {"authorization": VALUE}
    assert reason(lambda: secrets.in_values({"authorization": "${LINES}"})) == "SECRET_MISSING"
