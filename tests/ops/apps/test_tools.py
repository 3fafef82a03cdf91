"""Tools in deployed apps: their rights, real MCP servers, and a server that is killed."""

import os
import subprocess
import sys
import threading

import pytest

from myriad import InvalidInput, MyriadError, PermissionDenied
from myriad_toolkit import AgentBuilder, AppBuilder
from tests import plugins, servers
from tests.apps import call, last_text
from tests.servers import eventually
from tests.toolkit.tools import library_server, shop
from tests.toolkit.tools.boxes import has_ended
from tests.toolkit.tools.sites import running_site


@pytest.fixture
def allow(admin):
    def apply(commands=("default",), hosts=()):
        admin.apply_cluster(servers.MIXED | {"allow_commands": commands, "allow_hosts": hosts})

    yield apply
    apply()


def calling(name, **entry):
    """An app that is one call, with no arguments."""
    return AppBuilder("direct").toolset(name, **entry).tool("result", name)


def test_a_python_tool_has_the_rights_of_a_user_of_its_tenant(admin, model, allow, tmp_path):
    (tmp_path / "app.yaml").write_text(
        "name: nosy\ntools: {own: {python: own.py}}\nblocks: {seen: {type: tool, tool: look}}"
    )
    (tmp_path / "own.py").write_text(
        "import myriad\n"
        "def look():\n"
        "    with myriad.Client() as client:\n"
        "        try:\n"
        "            client.tokens.create('vision', 'user')\n"
        "        except myriad.PermissionDenied:\n"
        "            return [job.name for job in client.jobs(state='running')]\n"
    )
    for tenant in ("default", "vision"):
        admin.submit(servers.gang(name=f"of-{tenant}", tenant=tenant))
    eventually(lambda: len(admin.jobs(state="running")) == 2)
    allow(commands=["vision"])
    admin.apps.deploy(tmp_path, tenant="vision")
    assert admin.apps.run("nosy", text="", tenant="vision").output == ["of-vision"]

    allow(commands=["default"])
    with pytest.raises(MyriadError, match="allow-commands vision"):
        admin.apps.run("nosy", text="", tenant="vision")
    with pytest.raises(PermissionDenied, match="allow-commands vision"):
        admin.apps.deploy(tmp_path, tenant="vision")


def test_an_http_tool_needs_its_host_to_be_allowed_and_nothing_more(admin, allow):
    with running_site() as site:
        app = calling("ping", http=f"{site.url}/ping")
        with pytest.raises(PermissionDenied, match=f"allow-host {site.host}"):
            admin.apps.deploy(app)
        allow(commands=(), hosts=[site.host])
        admin.apps.deploy(app)
        assert admin.apps.run("direct", text="").output["target"] == "/ping"
        allow()
        with pytest.raises(MyriadError, match="allow-host"):
            admin.apps.run("direct", text="")
    assert len(site.heard) == 1


def test_a_tool_block_is_checked_against_its_functions_types(admin):
    with pytest.raises(InvalidInput, match="'number' should be an integer, but is text"):
        admin.apps.deploy(AppBuilder("typed").tool("found", shop.order, {"number": "{{ text }}"}))


def test_an_agent_calls_a_remote_mcp_server(admin, model, allow):
    with library_server.over_http() as url:
        agent = AgentBuilder("librarian", "scripted").toolset("books", mcp=url)
        with pytest.raises(PermissionDenied, match="allow-host"):
            admin.apps.deploy(agent)
        allow(commands=(), hosts=["127.0.0.1"])
        admin.apps.deploy(agent)
        model.will_say(call("shelf", title="Emma"), call("loans_add", title="Emma"), "Enjoy it.")

        run = admin.apps.run("librarian", text="Lend me Emma")
        assert (run.state, last_text(model.heard[1])) == ("waiting", "4")
        admin.apps.approve(run.id)

        assert admin.apps.wait(run.id).output == "Enjoy it."
    assert '"lent": "Emma"' in last_text(model.heard[2])


SCRIPT = """
import myriad
from myriad_toolkit import AgentBuilder

def double(number: int) -> int:
    return 2 * number

agent = AgentBuilder("doubler", "scripted").tool(double)
if {condition}:
    myriad.Client().apps.deploy(agent)
"""


def test_a_script_may_hold_its_own_tools_if_it_deploys_only_as_main(admin, model, server, tmp_path):
    def deploy(condition):
        (tmp_path / "script.py").write_text(SCRIPT.format(condition=condition))
        environment = os.environ | {"MYRIAD_HOME": str(server.home.root)}
        command = [sys.executable, "script.py"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True).stderr

    assert b"Deploy under `if __name__" in deploy("True")
    assert deploy("__name__ == '__main__'") == b""
    model.will_say(call("double", number=21), "Done")
    assert admin.apps.run("doubler", text="x").steps[2].output == 42


def test_an_agent_resumes_after_a_kill_which_none_of_its_processes_survive(
    model, tmp_path, monkeypatch
):
    source = "import os\ndef plugin_id() -> int: return os.getpid()"
    plugins.install(tmp_path / "site", "myriad.tools", "partner", source, "plugin_id")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), os.pathsep)
    ledger, restarted = str(tmp_path / "ledger"), threading.Event()
    agent = AgentBuilder("steady", "scripted").tool(shop.note, shop.refund)
    agent.toolset("partner", plugin="partner").toolset(
        "books", mcp=["python", library_server.__file__]
    )

    def reply(request):
        if len(request["messages"]) > 1:
            return restarted.wait(300) and "All done."
        if last_text(request) == "refund":
            return call("refund", number=1, ledger=ledger)
        return [call("note", ledger=ledger, text="once"), call("plugin_id"), call("process_id")]

    model.reply = reply
    cluster = servers.MIXED | {"allow_commands": ["default"]}
    with servers.start(tmp_path, cluster, actors=1) as server, server.client() as client:
        model.register(client)
        client.apps.deploy(agent)
        waiting, halfway = (
            client.apps.run("steady", text="refund"),
            client.apps.start("steady", text="go"),
        )
        eventually(lambda: len(model.heard) == 3)
        before = [step for step in client.apps.trace(halfway.id).steps if step.type == "tool"]
        server.process.kill()
    eventually(lambda: all(has_ended(step.output) for step in before[1:]))

    restarted.set()
    with servers.start(tmp_path, cluster, actors=1) as server, server.client() as client:
        resumed = client.apps.wait(halfway.id)
        client.apps.approve(waiting.id)
        assert client.apps.wait(waiting.id).output == resumed.output == "All done."
    assert [step for step in resumed.steps if step.type == "tool"] == before
    assert (tmp_path / "ledger").read_text() == "once\nrefund 1\n"
    assert len(model.heard) == 5  # Only the call that the kill cut off was made again.
    assert resumed.usage.input_tokens == 2 * 5
