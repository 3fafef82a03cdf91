"""`myriad knowledge` on a machine that has no embedder, and beside the apps that use a base."""

import hashlib
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from myriad_toolkit import AgentBuilder
from tests import real_models, servers
from tests.apps import app
from tests.toolkit.knowledge.documents import write

HANDBOOK = {
    "leave.md": "Everyone gets thirty days of paid holiday a year.",
    "office.md": "The printer is on the second floor.",
}


@contextmanager
def hub_with(folder):
    """The address of a stand-in for the Hugging Face hub, which has this model's files."""
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/tree/" in self.path:
                sizes = ((name, path.stat().st_size) for name, path in files.items())
                listed = [{"type": "file", "path": n, "size": s, "oid": n} for n, s in sizes]
                body = json.dumps(listed).encode()
            else:
                body = files[self.path.split("/", 5)[5]].read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", folder.name)
            self.send_header(
                "ETag", hashlib.sha256(self.path.split("/", 5)[5].encode()).hexdigest()
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{hub.server_port}"
        hub.shutdown()


@pytest.fixture
def myriad(admin, server, tmp_path):
    def command(*arguments, **environment):
        environment |= {"HF_HUB_CACHE": str(tmp_path / "empty-cache")}
        done = servers.myriad(server.home.root, "knowledge", *arguments, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return command


def test_the_default_embedder_is_fetched_and_offline_keywords_are_used(admin, myriad, tmp_path):
    add = "add", "docs", write(tmp_path / "docs", HANDBOOK), "--tenant", "vision"
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        indexed, notes = myriad(*add, HF_ENDPOINT="http://{}:{}".format(*refusing.getsockname()))
    assert "Retrying" not in notes
    assert "Using keywords only" in notes and (len(indexed["added"]), indexed["embedded"]) == (2, 0)
    assert not admin.knowledge.search("docs", "vacation", tenant="vision")

    with hub_with(real_models.hub_folder(real_models.EMBEDDING)) as address:
        indexed, notes = myriad(*add, HF_ENDPOINT=address, HF_HUB_OFFLINE="0")

    assert "Fetching the default embedder" in notes and "Fetched" in indexed["notice"]
    # A search does without an embedder that is slow to answer.
    found = servers.eventually(lambda: admin.knowledge.search("docs", "vacation", tenant="vision"))
    assert "holiday" in found[0].text


def test_deleting_a_base_names_the_apps_that_search_it(admin, myriad, tmp_path):
    for base in ("rules", "spare", "tips"):
        admin.knowledge.add(base, write(tmp_path / "docs", HANDBOOK), vectors=False)
    find = {"type": "retrieve", "knowledge": "rules", "query": "{{ item }}"}
    admin.apps.deploy(app("desk", each={"type": "map", "over": ["a"], "blocks": {"found": find}}))
    admin.apps.deploy(AgentBuilder("hr", "scripted").knowledge("rules", "tips"))

    last, notes = myriad("delete", "rules")

    assert last["apps"] == ["desk", "hr"] and "fail until it is added again: desk, hr." in notes
    assert admin.knowledge.delete("tips").apps == ("hr",)
    assert admin.knowledge.delete("spare").apps == ()
