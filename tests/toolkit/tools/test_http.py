"""HTTP tools, against services that the tests start on loopback."""

import json
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myriad.errors import Conflict, InvalidInput, MyriadError, PermissionDenied, Unavailable
from myriad.urls import require_allowed
from myriad.validation import validate
from myriad_toolkit.tools import urls
from myriad_toolkit.tools.spec import ToolSpec
from tests.toolkit.tools.boxes import keep_secret, opened
from tests.toolkit.tools.sites import running_site


@pytest.fixture
def site():
    with running_site() as started:
        yield started


def test_arguments_go_into_the_path_and_the_query_as_data(site, tmp_path):
    parameters = {"tags?": "list[string]", "all?": "boolean"}
    entry = {"http": site.url + "/orders/{id}?view=short", "parameters": parameters}
    with opened(tmp_path, find=entry) as box:
        heard = box.call("find", id="a/b?c#d ${KEY}\r\nX: y", tags=["x&y=1", "茶"], all=True)
        assert heard["target"] == (
            "/orders/a%2Fb%3Fc%23d%20%24%7BKEY%7D%0D%0AX%3A%20y"
            "?view=short&tags=x%26y%3D1&tags=%E8%8C%B6&all=true"
        )
        assert box.tools["find"].parameters["required"] == ["id"]
        assert not box.tools["find"].changes_things
        for leaving in ("..", "", "a/../b"):
            with pytest.raises(InvalidInput, match="cannot be part of a path"):
                box.call("find", id=leaving)
    assert len(site.heard) == 1


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(), st.text())
def test_no_argument_leaves_its_place(segment, value):
    with suppress(InvalidInput):
        filled = urls.filled("https://shop.test/a/{x}/b?q={y}&z=1", {"x": segment, "y": value})
        parts = urlsplit(str(httpx.URL(filled)))
        assert parts.netloc == "shop.test"
        assert [*map(unquote, parts.path.split("/"))] == ["", "a", segment, "b"]
        assert parse_qsl(parts.query, keep_blank_values=True) == [("q", value), ("z", "1")]


def test_a_post_changes_things_and_has_a_json_body_and_a_steady_key(site, tmp_path):
    entry = {"http": site.url + "/{id}", "method": "post", "parameters": {"note": "string"}}
    with opened(tmp_path, save=entry) as box:
        first, again, other = (box.call("save", step, id="7", note="Hi") for step in "aab")
    assert box.tools["save"].changes_things
    assert (first["method"], first["target"], first["body"]) == ("POST", "/7", {"note": "Hi"})
    assert first["headers"]["idempotency-key"] != other["headers"]["idempotency-key"]
    assert first == again


def test_secrets_reach_the_service_and_never_come_back(site, tmp_path, monkeypatch):
    entry = {"http": site.url + "/?key=${KEY}", "headers": {"Authorization": "Bearer ${KEY}"}}
    with opened(tmp_path, find=entry) as box:
        with pytest.raises(Conflict, match="secrets/acme/KEY"):
            box.discover()
        keep_secret(tmp_path, monkeypatch, "KEY", "open+sesame/1")
        assert "sesame" not in str(box.call("find"))
        assert site.heard[0]["headers"]["authorization"] == "Bearer open+sesame/1"
        site.reply = 401, {}, b"open+sesame/1 is wrong"
        with pytest.raises(MyriadError, match=r"answered 401: \$\{KEY\} is wrong"):
            box.call("find")


def test_only_allowed_hosts_are_reached_and_redirects_are_not_followed(site, tmp_path):
    with running_site() as other, opened(tmp_path, find={"http": site.url}) as box:
        box.hosts = (site.host,)
        site.reply = 307, {"location": other.url}, b""
        with pytest.raises(MyriadError, match="a redirect"):
            box.call("find")
        box.hosts = (other.host,)
        with pytest.raises(PermissionDenied, match=f"allow-host {site.host}"):
            box.call("find")
    assert (len(site.heard), other.heard) == (1, [])


@pytest.mark.parametrize(
    ("pattern", "url", "is_allowed"),
    [
        ("shop.test", "HTTPS://Shop.Test:8443/a", True),
        ("shop.test:443", "https://shop.test", True),
        ("shop.test:443", "http://shop.test", False),
        ("shop.test", "https://api.shop.test", False),
        ("shop.test", "https://shop.test.other.test", False),
        ("*.shop.test", "https://a.b.shop.test", True),
        ("*.shop.test", "https://workshop.test", False),
        ("[::1]:80", "http://[::1]/", True),
    ],
)
def test_patterns_of_hosts(pattern, url, is_allowed):
    if is_allowed:
        assert require_allowed(url, [pattern]) is None
    else:
        with pytest.raises(PermissionDenied):
            require_allowed(url, [pattern])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"http": "https://{host}/a"}, "only after the host"),
        ({"http": "https://shop.test{path}"}, "only after the host"),
        ({"http": "https://shop.test@other.test/"}, "should be a URL"),
        ({"http": "https://shop.test:99999/"}, "Port out of range"),
        ({"mcp": "file:///a"}, "should be a URL"),
        ({"mcp": "https://shop.test --flag"}, "a URL alone"),
        ({"mcp": "https://shop.test/{id}"}, "a URL alone"),
        ({"http": "https://shop.test", "headers": {"Host": "a"}}, "not a header"),
        ({"http": "https://shop.test", "headers": {"A": "b\r\nC: d"}}, "one line"),
        ({"http": "https://shop.test", "headers": {"A": "{id}"}}, "only in the URL"),
        ({"plugin": "a", "env": {"A": "b"}}, "Python tools and local MCP servers only"),
        ({"python": "a.py", "mcp": "b"}, "exactly one"),
        ({"python": "a.py", "method": "POST"}, "`http` tools only"),
    ],
)
def test_wrong_entries_are_refused(fields, message):
    with pytest.raises(InvalidInput, match=message):
        validate(ToolSpec, fields)


def test_only_names_the_one_tool_of_an_http_entry(site, tmp_path):
    with (
        opened(tmp_path, find={"http": site.url, "only": "other"}) as box,
        pytest.raises(InvalidInput, match="no tool 'other'"),
    ):
        box.discover()


@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [
        ((503, {}, b"Later"), Unavailable, "answered 503: Later"),
        ((200, {}, b"x" * 2**21), MyriadError, "larger than 1 MiB"),
        ((200, {"content-encoding": "gzip"}, b"x"), MyriadError, "compressed"),
        ((200, {}, b"<html>"), InvalidInput, "should be an object"),
        ((200, {}, b'{"state": 1}'), InvalidInput, "state: should be text, not 1"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_replies_are_explained(site, tmp_path, reply, error, message):
    site.reply = reply
    with (
        opened(tmp_path, find={"http": site.url, "returns": {"state": "string"}}) as box,
        pytest.raises(error, match=message),
    ):
        box.call("find")


def test_a_reply_keeps_only_the_fields_that_returns_lists(site, tmp_path):
    site.reply = 200, {}, b'{"lines": [{"item": "tea", "sku": 1}], "owner": "x"}'
    with opened(
        tmp_path, find={"http": site.url, "returns": {"lines": [{"item": "string"}]}}
    ) as box:
        assert box.call("find") == {"lines": [{"item": "tea"}]}


def test_a_reply_that_contains_its_own_type_is_trimmed_at_every_level(site, tmp_path):
    def thread(**more):
        post = {"replies": []} | more
        for _ in range(9):
            post = {"replies": [post]} | more
        return post

    replies = {"items": {"$ref": "#/$defs/post"}}
    post = {"properties": {"replies": replies}, "additionalProperties": False}
    returns = {"schema": {"$ref": "#/$defs/post", "$defs": {"post": post}}}
    site.reply = 200, {"content-type": "application/json"}, json.dumps(thread(by="x")).encode()
    with opened(tmp_path, find={"http": site.url, "returns": returns}) as box:
        assert box.call("find") == thread()


def test_text_is_read_in_its_own_encoding(site, tmp_path):
    site.reply = 200, {"content-type": "text/plain; charset=gbk"}, "绿茶".encode("gbk")
    with opened(tmp_path, find={"http": site.url}) as box:
        assert box.call("find") == "绿茶"
