"""Apps as tools, through the official MCP client."""

import pytest
from mcp import MCPError

from tests.apps import app, ask
from tests.endpoints import APPROVED, CITING, add_handbook, http, key_of, over_mcp, page_of, token


@pytest.fixture(scope="module")
def greeter(admin):
    fields = {"description": "Greets.", "inputs": {"name": "string", "times?": "integer"}}
    return admin.apps.deploy(app("greeter", fields, answer=ask("Hello {{ name }}")))


def call(deployed, arguments, **options):
    def use(client):
        return client.call_tool(deployed.name, arguments, **options)

    return over_mcp(f"{page_of(deployed)}/mcp", key_of(deployed), use)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_lists_and_calls_a_deployed_app(admin, greeter, model, mode):
    steps = []

    async def note(progress, total, message):
        steps.append(message)

    async def use(client):
        listed = await client.list_tools()
        return listed, await client.call_tool("greeter", {"name": "Ada"}, progress_callback=note)

    listed, result = over_mcp(f"{page_of(greeter)}/mcp", key_of(greeter), use, mode=mode)

    (tool,) = listed.tools
    assert (tool.name, tool.description) == ("greeter", "Greets.")
    assert tool.input_schema["required"] == ["name"]
    assert (result.is_error, result.content[0].text) == (False, "You said: Hello Ada")
    assert admin.apps.get_run(result.structured_content["id"]).output == "You said: Hello Ada"
    assert steps == ["answer"]


def test_a_result_has_its_citations(admin, model, tmp_path):
    add_handbook(admin, tmp_path)
    model.will_say("Refunds arrive within five days.")

    result = call(admin.apps.deploy(CITING), {"text": "When do refunds arrive?"})

    assert "refunds.md" in result.content[0].text
    first = result.structured_content["citations"][0]
    assert first["cited"] and "on the card that paid" in first["text"]


def test_what_goes_wrong_is_a_result_that_the_calling_model_can_read(admin, greeter, model):
    model.reply = lambda request: 400
    for deployed, arguments, words in [
        (greeter, {"nmae": "Ada"}, "'name'"),
        (greeter, None, "needs the input 'name'"),
        (greeter, {"name": "Ada", "times": "twice"}, "times"),
        (greeter, {"name": "Ada"}, "failed"),
        (admin.apps.deploy(APPROVED), {"text": "it"}, "approval"),
    ]:
        result = call(deployed, arguments)
        assert result.is_error and words in result.content[0].text


def test_a_token_gets_all_of_its_tenants_apps_and_a_link_only_its_own(admin, greeter):
    admin.apps.deploy(app("other"))
    everything = f"{admin.cluster().http_url}/mcp"

    async def names(client):
        return {tool.name for tool in (await client.list_tools()).tools}

    async def call_other(client):
        with pytest.raises(MCPError, match="Unknown tool 'other'"):
            await client.call_tool("other", {"text": "hi"})

    assert over_mcp(everything, token(admin, "user"), names) >= {"greeter", "other"}
    assert over_mcp(everything, token(admin, "user", "vision"), names) == set()
    over_mcp(f"{page_of(greeter)}/mcp", key_of(greeter), call_other)
    for key, status in ((key_of(greeter), 403), (token(admin, "viewer"), 403), ("wrong", 401)):
        with http(admin.cluster().http_url, key) as client:
            assert client.post("mcp", json={}).status_code == status


@pytest.mark.parametrize("body", [b"", b"not json", b"[]", b'{"method": 3}', b"\xff\xfe"])
def test_a_body_that_is_no_message_is_refused(greeter, body):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    with http(page_of(greeter), key_of(greeter)) as client:
        assert client.post("mcp", content=body, headers=headers).status_code == 400
