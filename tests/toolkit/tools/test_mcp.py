"""Real MCP servers, which the tests start."""

from pathlib import Path

import pytest

from myriad.errors import MyriadError, Unavailable
from tests.toolkit.tools import library_server
from tests.toolkit.tools.boxes import has_ended, keep_secret, opened, working_in
from tests.toolkit.tools.sites import running_site


def test_a_local_server(tmp_path):
    entry = {"mcp": ["python", "server.py"], "env": {"BRANCH": "north"}}
    files = {"server.py": Path(library_server.__file__).read_text()}
    with opened(tmp_path, files, books=entry) as box:
        changing = {name: tool.changes_things for name, tool in box.discover().items()}
        assert changing == {"shelf": False, "loans_add": True, "process_id": False}
        assert box.tools["shelf"].returns["type"] == "integer"
        assert box.call("shelf", title="Emma") == 4
        assert box.call("loans_add", title="Emma") == {"lent": "Emma", "branch": "north"}
        with pytest.raises(MyriadError, match="A title is needed"):
            box.call("shelf", title="")

        next(each for each in working_in(tmp_path) if "server.py" in each.cmdline()).kill()
        with pytest.raises(Unavailable, match="does not answer"):
            box.call("process_id")
        assert box.call("shelf", title="Emma") == 4
        second = working_in(tmp_path)
    assert second and all(map(has_ended, second))


def test_a_command_that_is_no_server_is_explained(tmp_path):
    with (
        opened(tmp_path, books={"mcp": "no-such-program --stdio"}) as box,
        pytest.raises(Unavailable, match="Cannot run no-such-program"),
    ):
        box.discover()


def test_a_remote_server_gets_its_headers_and_cannot_redirect(tmp_path, monkeypatch):
    keep_secret(tmp_path, monkeypatch, "KEY", "open-sesame")
    with running_site() as site, running_site() as other:
        site.reply = 307, {"location": other.url}, b""
        entry = {"mcp": site.url, "headers": {"Authorization": "Bearer ${KEY}"}}
        with opened(tmp_path, books=entry) as box, pytest.raises(Unavailable) as refusal:
            box.discover()
    assert site.heard[0]["headers"]["authorization"] == "Bearer open-sesame"
    assert not other.heard
    assert "redirect" in str(refusal.value).lower()
