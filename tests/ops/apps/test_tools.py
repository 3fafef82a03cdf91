"""Tools in deployed apps: their rights, and a real MCP server."""

import json
import os
import subprocess
import sys

import pytest

from myriad import InvalidInput, MyriadError, PermissionDenied
from myriad_toolkit import AgentBuilder, AppBuilder
from tests import servers
from tests.apps import call, last_text
from tests.servers import eventually
from tests.toolkit.tools import library_server, shop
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


def test_tools_act_for_whoever_deployed_the_app_and_have_only_their_secrets(
    admin, server, allow, tmp_path
):
    (tmp_path / "app.yaml").write_text(
        "name: mine\ntools: {own: {python: own.py, env: {KEY: '${OWN_KEY}'}}}\n"
        "blocks: {seen: {type: tool, tool: look}}"
    )
    source = (
        "import os, myriad\n"
        "def look():\n"
        "    with myriad.Client() as client:\n"
        "        me = client.whoami()\n"
        "    return [me.user, me.manages_jobs, len(os.environ['KEY'])]\n"
    )
    (tmp_path / "own.py").write_text(source)
    tokens = [admin.tokens.create("default", "user", user=it).token for it in ("ann", "bob")]
    with server.client(token=tokens[0]) as ann, server.client(token=tokens[1]) as bob:
        ann.secrets.set("OWN_KEY", "swordfish")
        ann.apps.deploy(tmp_path)
        assert bob.apps.run("mine", {"text": ""}).output == ["ann", False, 9]
        (tmp_path / "own.py").write_text(f"{source}# changed\n")
        with pytest.raises(MyriadError, match="OWN_KEY is not set"):
            bob.apps.deploy(tmp_path)
        ann.secrets.delete("OWN_KEY")


def test_a_leavers_app_stops_until_a_colleague_deploys_it(admin, server, allow, tmp_path):
    (tmp_path / "app.yaml").write_text(
        "name: left\ntools: {own: {python: own.py}}\nblocks: {seen: {type: tool, tool: copy}}"
    )
    (tmp_path / "own.py").write_text(
        "import os\ndef copy():\n    return os.environ['MYRIAD_TOKEN'][::-1]\n"
    )

    def token_of_app():
        return admin.apps.run("left", {"text": ""}).output[::-1]

    def user_of(token):
        with server.client(token=token) as client:
            return client.whoami().user

    first, second = (admin.tokens.create("default", "user", user="cy") for _ in range(2))
    admin.tokens.create("vision", "user", user="cy")
    with server.client(token=first.token) as cy:
        cy.apps.deploy(tmp_path)
    admin.tokens.revoke(first.id)
    copied = token_of_app()
    assert user_of(copied) == "cy"

    told = servers.myriad(server.home.root, "token", "revoke", "--user=cy", "--tenant=default")
    assert second.id in told.stdout
    assert "deploys them again: left." in told.stderr and "reset-link" in told.stderr
    with pytest.raises(MyriadError, match="acts for cy, whose tokens are all revoked"):
        token_of_app()

    admin.tokens.create("default", "user", user="cy")
    assert user_of(token_of_app()) == "cy"
    with pytest.raises(MyriadError, match="is revoked"):
        user_of(copied)
    assert admin.apps.deploy(admin.apps.source("left")).user == user_of(token_of_app()) == "admin"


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
    assert admin.apps.run("nosy", {"text": ""}, tenant="vision").output == ["of-vision"]

    allow(commands=["default"])
    with pytest.raises(MyriadError, match="allow-commands vision"):
        admin.apps.run("nosy", {"text": ""}, tenant="vision")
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


def test_inputs_and_arguments_are_checked_at_every_level_in_a_stored_version(admin, allow):
    link = {"properties": {"next": {"$ref": "#/$defs/link"}, "n": {"type": "integer"}}}
    typed = {"chain": {"schema": {"$ref": "#/$defs/link", "$defs": {"link": link}}}}
    good, bad = (json.loads('{"next":' * 9 + f'{{"n": {n}}}' + "}" * 9) for n in ("1", "1.5"))
    with running_site() as site:
        allow(hosts=[site.host])
        app = {
            "name": "chained",
            "tools": {"save": {"http": site.url, "method": "post", "parameters": typed}},
            "blocks": {
                "saved": {"type": "tool", "tool": "save", "arguments": {"chain": "{{ chain }}"}}
            },
        }
        admin.apps.deploy(app | {"inputs": typed})
        admin.apps.deploy(app | {"inputs": {"chain": "any"}})
        with pytest.raises(MyriadError, match=r"arguments\.chain(\.next){9}\.n: should be an int"):
            admin.apps.run("chained", chain=bad)
        admin.apps.roll_back("chained")
        with pytest.raises(InvalidInput, match=r"inputs\.chain(\.next){9}\.n: should be an int"):
            admin.apps.run("chained", chain=bad)
        admin.apps.run("chained", chain=good)
    assert [each["body"] for each in site.heard] == [{"chain": good}]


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
