import asyncio
import json

import httpx
import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

import myriad
from myriad import Conflict, InvalidInput, NotFound, PermissionDenied, Unauthenticated
from myriad.client.connection import Connection
from myriad.home import Home
from myriad.resources import Role
from myriad.specs.loading import load_cluster
from myriad_kernel.access import Caller
from myriad_kernel.store.access import suspend_if_restored
from myriad_ops.cli.app import build_app
from myriad_ops.server.ownership import admin_token_hash
from myriad_ops.upkeep.restore import mark_restored
from tests.ops.access.ports import reason, watch
from tests.servers import MIXED


def test_a_token_is_named_listed_and_stored_only_as_a_hash(site, admin):
    made = admin.tokens.create("vision", "Viewer", name="wall display")
    caller = site.client(made.token).whoami()
    assert (caller.name, caller.tenant, caller.role) == ("wall display", "vision", "viewer")
    (listed,) = admin.tokens.list(tenant="vision")
    assert (listed.id, listed.state, listed.created_by) == (made.id, "active", "admin")
    assert made.token not in repr(made)
    admin.audit.list()
    for path in site.settings.home.root.iterdir():
        assert made.token.encode() not in path.read_bytes()


@pytest.mark.parametrize("by", ["id", "name", "token"])
def test_revoking_outlasts_a_restart(open_ports, site, admin, by):
    made = admin.tokens.create("vision", "user", name="ci")
    revoked = admin.tokens.revoke(getattr(made, by))
    assert revoked.state == "revoked" and admin.tokens.revoke(made.id) == revoked
    site.close()
    again = open_ports()
    assert reason(again.client(made.token).whoami) == "TOKEN_REVOKED"
    assert again.client().tokens.list(tenant="vision") == []
    assert again.client().tokens.list(tenant="vision", include_ended=True) == [revoked]


def test_bad_requests_say_what_to_mend(admin):
    twins = [admin.tokens.create("vision", "user") for _ in range(2)]
    with pytest.raises(Conflict, match=f"{twins[0].id}, {twins[1].id}"):
        admin.tokens.revoke("vision-user")
    with pytest.raises(NotFound, match="has that secret"):
        admin.tokens.revoke(twins[0].token[:-1])
    with pytest.raises(InvalidInput, match="Did you mean 'vision'"):
        admin.tokens.create("visoin", "user")
    with pytest.raises(InvalidInput, match="expires_in"):
        admin.tokens.create("vision", "user", expires_in=0)
    with pytest.raises(InvalidInput, match="one line"):
        admin.tokens.create("vision", "user", name="a\nb")


def test_many_tokens_come_in_pages(admin, monkeypatch):
    monkeypatch.setattr("myriad.client.rpc.PAGE_SIZE", 2)
    made = [admin.tokens.create("vision", "viewer").id for _ in range(5)]
    assert [token.id for token in admin.tokens.list(tenant="vision")] == made


def test_revoking_ends_open_streams_on_both_ports(site, admin):
    made, spared = (admin.tokens.create("vision", "viewer") for _ in range(2))
    events, others = watch(site.client(made.token)), watch(site.client(spared.token))
    with site.http(made.token).stream("GET", "/events") as response:
        chunks = response.iter_bytes()
        next(chunks)
        admin.tokens.revoke(made.id)
        with pytest.raises(httpx.RemoteProtocolError):
            next(chunks)
    with pytest.raises(Unauthenticated, match="revoked"):
        next(events)
    assert {entry.token_id for entry in admin.audit.list(failed_only=True)} == {made.id}
    others.close()


def test_withdrawing_a_link_ends_its_streams(site):
    links = {"link": Caller("a", "vision", Role.USER, guest_of="app")}
    site.ports.gate.find_guests_with(links.get)
    with site.http("link").stream("GET", "/events") as response:
        chunks = response.iter_bytes()
        next(chunks)
        links.clear()
        site.http(site.admin_token).post("/things/app")
        with pytest.raises(httpx.RemoteProtocolError):
            next(chunks)


def test_expiry_ends_a_stream_and_the_token(site, admin):
    made = admin.tokens.create("vision", "viewer", expires_in="0.5s")
    client = site.client(made.token)
    assert reason(lambda: next(watch(client))) == "TOKEN_EXPIRED"
    assert reason(client.whoami) == "TOKEN_EXPIRED"
    assert admin.tokens.list(include_ended=True)[-1].state == "expired"


def test_a_new_tenant_of_a_removed_ones_name_inherits_no_token(site, admin):
    stored = site.client(admin.tokens.create("vision", "user").token)
    with site.ports.gate.lend("apps", "vision") as lent:
        site.run(lambda: site.ports.tokens.follow(load_cluster({"pools": MIXED["pools"]})))
        assert reason(site.client(lent).whoami) == "TOKEN_REVOKED"
    site.run(lambda: site.ports.tokens.follow(load_cluster(MIXED)))
    assert reason(stored.whoami) == "TOKEN_REVOKED"


def test_the_home_always_holds_an_admins_token(open_ports, site):
    first = site.admin_token
    with myriad.Client() as local:
        local.tokens.revoke("admin")
        assert reason(local.whoami) == "TOKEN_REVOKED"
        assert local.whoami().role == "admin" and site.admin_token != first
        viewer = local.tokens.create("default", "viewer").token
    site.close()
    site.settings.home.token_file.write_text(viewer)
    assert open_ports().client().whoami().role == "admin"


def test_other_users_cannot_read_the_database_in_a_home_that_is_open_to_them(site, tmp_path):
    files = list((tmp_path / "home").glob("myriad.db*"))
    assert [path.stat().st_mode & 0o077 for path in files] == [0, 0, 0]


def test_the_homes_token_is_offered_to_no_other_machine(tmp_path):
    home = Home(tmp_path)
    home.token_file.write_text("myriad_own")
    assert Connection.find("localhost:7470", None, home)[0].token == "myriad_own"
    for address in ("myriad.invalid:7470", "tls://myriad.invalid:7470"):
        assert Connection.find(address, None, home)[0].metadata == ()
        assert Connection.find(address, "myriad_given", home)[0].token == "myriad_given"


def test_an_empty_token_does_not_become_the_admins(tmp_path, monkeypatch):
    home = Home(tmp_path)
    home.token_file.write_text("myriad_own")
    assert Connection.find("localhost:7470", "", home)[0].metadata == ()
    monkeypatch.setenv("MYRIAD_TOKEN", "")
    assert Connection.find("localhost:7470", None, home)[0].metadata == ()


def test_a_method_that_declares_no_role_is_refused(admin):
    with pytest.raises(PermissionDenied, match="declares no role"):
        admin.job("job-1")


def test_the_async_client_manages_tokens(site):
    async def manage():
        async with myriad.AsyncClient() as client:
            made = await client.tokens.create("vision", "user", expires_in="1d")
            assert made.expires_unix_s == pytest.approx(made.created_unix_s + 86400)
            await client.tokens.revoke(made.id)
            return await client.audit.list()

    assert [entry.action for entry in asyncio.run(manage())] == ["RevokeToken", "CreateToken"]


def test_the_commands(site):
    def run(*arguments):
        with capture_logs():  # The server shares this process's output.
            result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    create = "token", "create", "--tenant=vision", "--role=user"
    secret = run(*create, "--name=[bold]ci", "--expires-in=90d").strip()
    assert site.client(secret).whoami().name == "[bold]ci"
    made = run(*create, "--json")
    assert made["token"] and "[bold]ci" in run("token", "list")
    assert run("token", "revoke", made["id"], "--json")["state"] == "revoked"
    assert len(run("token", "list", "--all", "--json")) == 3
    assert "admin" in run("whoami") and "RevokeToken" in run("audit", "--last=1h")
    assert [entry["subject"] for entry in run("audit", "--limit=1", "--json")] == [made["id"]]


def test_a_suspension_outlasts_a_restart_and_ends_with_its_tenant(open_ports, site, admin):
    kept, dropped = (admin.tokens.create(tenant, "user") for tenant in ("default", "vision"))
    site.close()
    mark_restored(site.settings.home.database)
    admin_hash = admin_token_hash(site.settings.home)
    assert suspend_if_restored(site.engine, admin_hash, ())
    again = open_ports()
    assert reason(again.client(kept.token).whoami) == "TOKEN_SUSPENDED"
    again.run(lambda: again.ports.tokens.follow(load_cluster(MIXED | {"tenants": []})))
    assert [each.id for each in again.client().tokens.confirm(all=True).tokens] == [kept.id]
    again.close()
    assert not suspend_if_restored(site.engine, admin_hash, ())
    site.engine.dispose()
    last = open_ports()
    assert last.client(kept.token).whoami().token_id == kept.id
    assert reason(last.client(dropped.token).whoami) == "TOKEN_REVOKED"


@pytest.mark.parametrize("by", ["id", "name", "token"])
def test_the_command_warns_of_revoking_the_token_in_use(site, admin, monkeypatch, by):
    own, other = (admin.tokens.create("default", "admin", name=name) for name in ("own", "other"))
    monkeypatch.setenv("MYRIAD_TOKEN", own.token)
    for token, is_warned in ((other, False), (own, True)):
        result = CliRunner().invoke(build_app("token"), ["token", "revoke", getattr(token, by)])
        assert result.exit_code == 0
        assert ("token that you are using" in result.stderr) == is_warned
