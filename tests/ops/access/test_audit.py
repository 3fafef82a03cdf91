import json
import time

import grpc
import pytest
import structlog

from myriad import MyriadError
from myriad.client.connection import CHANNEL_OPTIONS
from myriad.errors import Unavailable
from myriad.v1 import access_pb2, access_pb2_grpc
from myriad_kernel.access import Call, Caller, audit
from myriad_kernel.store import access as stored
from tests.ops.access.ports import reason


def test_changes_and_refusals_are_recorded_and_reading_is_not(site, admin):
    made = admin.tokens.create("vision", "user", name="ci")
    user = site.client(made.token)
    user.whoami()
    assert reason(lambda: user.tokens.revoke("token-1")) == "ROLE_TOO_LOW"
    reply = site.http(made.token).post("/things/a%1B[2Jb", content="a secret prompt")
    site.http("myriad_guess").get("/events")
    entries = admin.audit.list()
    assert [(e.caller, e.tenant, e.action, e.subject, e.outcome) for e in entries] == [
        ("", "", "GET /events", "", "TOKEN_UNKNOWN"),
        ("ci", "vision", "POST /things/{name}", "a?[2Jb", "OK"),
        ("ci", "vision", "RevokeToken", "token-1", "ROLE_TOO_LOW"),
        ("admin", "default", "CreateToken", made.id, "OK"),
    ]
    assert entries[1].request_id == reply.headers["x-request-id"]
    assert {entry.peer for entry in entries} == {"127.0.0.1"}
    assert admin.audit.list(caller=made.id) == admin.audit.list(tenant="vision") == entries[1:3]
    assert admin.audit.list(caller="ci", failed_only=True, last="1h") == entries[2:3]


def test_no_secret_is_recorded(site, admin):
    secret = admin.tokens.create("vision", "user").token
    reason(lambda: site.client(secret).tokens.revoke(secret))
    site.http(secret).post(f"/things/{secret}")
    admin.tokens.revoke(secret)
    entries = admin.audit.list()
    assert len(entries) == 4 and secret not in repr(entries)


def test_a_flood_is_counted_and_hides_nobody_else(site, admin):
    viewer, stranger = admin.tokens.create("vision", "viewer"), site.client("myriad_guess")
    for _ in range(200):
        reason(stranger.whoami)
    reason(site.client(viewer.token).tokens.list)
    entries = admin.audit.list(failed_only=True, limit=1000)
    assert sum(entry.calls for entry in entries) == 201 and len(entries) < 150
    assert [entry.calls for entry in entries if entry.token_id == viewer.id] == [1]


def test_entries_outlast_a_stop_and_a_failing_disk(open_ports, site, admin, monkeypatch):
    def fail(*_):
        raise Unavailable("The disk is full.")

    with monkeypatch.context() as failing:
        failing.setattr(audit, "save_audit_entries", fail)
        admin.tokens.create("vision", "user")
        assert admin.audit.list() == []
    site.close()
    assert [entry.action for entry in open_ports().client().audit.list()] == ["CreateToken"]


def test_paging_finds_rare_entries_and_old_ones_are_forgotten(site, admin, monkeypatch):
    monkeypatch.setattr(stored, "_MOST_ENTRIES_SEARCHED", 300)
    call, now_s = Call("grpc", "SubmitJob", "local", caller=Caller("a", "b", "user")), time.time()
    entries = [
        audit._entry(call) | {"unix_s": now_s - 3600 * (999 - n), "tenant": f"t{n % 499}"}
        for n in range(1000)
    ]
    stored.save_audit_entries(site.engine, entries)
    assert [entry.sequence for entry in admin.audit.list(limit=5000)] == [*range(1000, 0, -1)]
    assert [entry.sequence for entry in admin.audit.list(tenant="t0")] == [999, 500, 1]
    assert len(admin.audit.list(last="10h")) == 10
    forgotten = [stored.forget_audit_entries(site.engine, now_s - 1, 600) for _ in range(3)]
    assert forgotten == [600, 399, 0] and len(admin.audit.list()) == 1


def test_a_request_id_ties_the_reply_the_log_and_the_audit_entry(site, admin):
    merging = [structlog.contextvars.merge_contextvars]
    with structlog.testing.capture_logs(merging) as lines, pytest.raises(MyriadError) as raised:
        admin.cancel("job-7")
    (entry,) = admin.audit.list()
    assert (entry.subject, entry.outcome) == ("job-7", "INTERNAL")
    assert entry.request_id in str(raised.value) and "private" not in str(raised.value)
    assert [(line["event"], line["request_id"], line["caller"]) for line in lines] == [
        ("rpc_failed", entry.request_id, "admin"),
        ("call", entry.request_id, "admin"),
    ]
    assert json.dumps(lines[1])


def test_every_grpc_reply_has_its_own_request_id(site):
    token, request = (
        [("authorization", f"Bearer {site.admin_token}")],
        access_pb2.GetCallerRequest(),
    )
    with grpc.insecure_channel(site.ports.address, CHANNEL_OPTIONS) as channel:
        ask = access_pb2_grpc.AccessServiceStub(channel).GetCaller
        replies = [ask.future(request, metadata=metadata) for metadata in (token, token, [])]
        assert len({dict(each.trailing_metadata())["x-request-id"] for each in replies}) == 3
