import itertools
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import grpc
import pytest

from myriad.client.connection import CHANNEL_OPTIONS
from myriad.client.rpc import Call
from myriad.resources import Role
from myriad.v1 import jobs_pb2
from myriad_kernel.access import Caller, calls, gate
from myriad_kernel.access.rate_limiter import RateLimiter
from myriad_ops.server import http
from tests.ops.access.ports import reason, watch
from tests.servers import eventually

# So slow that the burst is all there is, however long a test takes.
TRICKLE = 0.001


def connected(site):
    url = urlsplit(site.ports.http_url)
    return socket.create_connection((url.hostname, url.port), timeout=60)


def test_each_token_has_one_rate_for_both_ports_and_admins_and_apps_have_none(
    open_ports, monkeypatch
):
    monkeypatch.setattr(gate, "_BURST_S", 20 / TRICKLE)
    site = open_ports(most_calls_per_s=TRICKLE)
    site.ports.gate.find_guests_with({"link": Caller("a", "vision", Role.USER, "app")}.get)
    first, second = (site.client().tokens.create("vision", "user").token for _ in range(2))

    def served(token):
        client = site.http(token)
        return [client.post("/things/a").status_code for _ in range(25)].count(200)

    with site.ports.gate.lend("apps", "vision") as lent:
        tokens = first, second, "link", lent, site.admin_token
        assert list(map(served, tokens)) == [20, 20, 2, 25, 25]
    refusal = site.http(first).post("/things/a")
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    assert reason(site.client(first, retry_s=0).whoami) == "RATE_LIMITED"


def test_the_sdk_waits_for_its_turn(open_ports, monkeypatch):
    turns = itertools.cycle([False, True])
    monkeypatch.setattr(RateLimiter, "spend", lambda its: its.per_s != 30 or next(turns))
    site, outcomes = open_ports(most_calls_per_s=30), []
    user = site.client(site.client().tokens.create("vision", "user").token)
    site.ports.gate.observe(lambda call: outcomes.append(call.outcome))
    assert user.whoami() and watch(user)
    assert outcomes[:3] == ["RATE_LIMITED", "OK", "RATE_LIMITED"]


def test_open_calls_are_limited_and_a_hang_up_frees_its_place(open_ports, monkeypatch):
    monkeypatch.setattr(gate, "_MOST_OPEN_CALLS", 3)
    site, ended = open_ports(most_calls_per_s=1000), []
    user = site.client(site.client().tokens.create("vision", "user").token, retry_s=0)
    site.ports.gate.observe(ended.append)
    streams = [watch(user) for _ in range(3)]
    assert reason(lambda: watch(user)) == "RATE_LIMITED"
    streams.pop().close()
    eventually(lambda: len(ended) == 2)
    assert (ended[1].action, ended[1].outcome, ended[1].streams) == ("WatchJob", "CANCELLED", True)
    assert user.whoami()


def test_large_and_malformed_grpc_requests_are_refused(site, admin):
    def send(raw):
        return reason(lambda: admin._transport.send(Call(path, raw, bool, False)))

    path = "/myriad.v1.JobService/SubmitJob"
    many = jobs_pb2.SubmitJobRequest(spec={"pools": ["a"] * 50_000}).SerializeToString()
    assert send(many) == send(bytes(18 * 2**20)) == "REQUEST_TOO_LARGE"
    assert send(b"\xff\xff") == "INVALID_INPUT"
    assert admin.whoami()


def test_slow_requests_are_dropped(site, monkeypatch):
    monkeypatch.setattr(http, "_HEAD_WALL_S", 0.2)
    with connected(site) as slow:
        slow.sendall(b"GET /page HTTP/1.1\r\nhost: a\r\n")
        assert slow.recv(100) == b""
    monkeypatch.undo()
    monkeypatch.setattr(calls, "_ARRIVAL_WALL_S", 0.2)
    head = f"POST /things/a HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {site.admin_token}\r\n"
    with connected(site) as slow:
        slow.sendall(f"{head}content-length: 9\r\n\r\nabc".encode())
        assert slow.recv(100).startswith(b"HTTP/1.1 408")
    end = threading.Event()
    with grpc.insecure_channel(site.ports.address, CHANNEL_OPTIONS) as channel:
        ask = channel.stream_unary("/myriad.v1.AccessService/GetCaller")
        with pytest.raises(grpc.RpcError, match="must arrive within"):
            ask(iter(end.wait, True), metadata=[("authorization", f"Bearer {site.admin_token}")])
        with pytest.raises(grpc.RpcError, match="has no token"):
            ask(iter(end.wait, True))
    end.set()


def test_huge_headers_and_bodies_are_refused(site):
    with connected(site) as huge, suppress(ConnectionError):
        huge.sendall(b"GET /page HTTP/1.1\r\nhost: a\r\nx: " + b"a" * 2**20 + b"\r\n\r\n")
        assert huge.recv(100).startswith(b"HTTP/1.1 400")
    client = site.http(site.admin_token)
    assert client.post("/things/a", content=bytes(100)).json() == {"bytes": 100}
    assert client.post("/things/a", content=iter([bytes(60)] * 2)).status_code == 413


def test_small_writes_are_not_held_back():
    with (
        http.listen("127.0.0.1", 0, "--http-port") as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_responses_have_safe_headers_and_json_errors(site):
    client = site.http(site.admin_token)
    done, refused, page = client.post("/things/a"), site.http().get("/events"), client.get("/page")
    for response in (done, refused, page):
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["referrer-policy"] == "no-referrer"
        assert ("x-frame-options" in response.headers) == (response is not page)
    assert page.headers["content-security-policy"] == "frame-ancestors *"
    assert done.headers["cache-control"] == "no-store"
    assert refused.headers["www-authenticate"] == "Bearer"
    assert client.get("/absent").json()["error"]["code"] == "unknown_url"
    assert client.get("/things/a").headers["allow"] == "POST"
