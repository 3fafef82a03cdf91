"""Models that another package adds, through a real entry point."""

import os

import openai
import pytest

from myriad import MyriadError, NotFound
from tests import plugins, servers
from tests.apps import app, ask
from tests.surfaces import token

PACKAGE = """
from myriad import Overloaded
from myriad.replies import ToolCall
from myriad_toolkit import ModelProvider, ReplyEnd


class Acme(ModelProvider):
    def models(self, tenant):
        chats = dict.fromkeys(["shout", "calls", "leaks", "busy", "garbles"], "chat")
        return chats | {"lengths": "embedding"} if tenant == "default" else {}

    async def chat(self, model, request, tenant):
        if model == "leaks":
            raise RuntimeError("the key is open-sesame")
        if model == "busy":
            raise Overloaded("Acme is busy.")
        if model == "garbles":
            yield 42
        if model == "calls":
            name = request["tools"][0]["function"]["name"]
            yield ToolCall(id="1", name=name, arguments="{}", index=0)
            return
        for letter in request["messages"][-1]["content"]:
            yield letter.upper()
        yield ReplyEnd(input_tokens=3, output_tokens=4, cost=0.5)

    async def embed(self, model, texts, tenant):
        return [[len(text), 1] for text in texts]


class Sulky(ModelProvider):
    def models(self, tenant):
        raise ConnectionError
"""
ENTRY_POINTS = {"acme": "Acme", "sulky": "Sulky", "missing": "Missing", "app": "Acme"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, attribute in ENTRY_POINTS.items():
        plugins.install(site, "myriad.providers", name, PACKAGE, attribute)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        started = servers.start(tmp_path_factory.mktemp("server"), actors=1)
    with started:
        yield started


def test_its_models_answer_at_the_gateway_and_in_apps(admin):
    assert [piece.text for piece in admin.chat("acme/shout", "hi", stream=True)] == ["H", "I", ""]
    admin.apps.deploy(app("loud", answer=ask(model="acme/shout")))

    run = admin.apps.run("loud", text="hello")

    assert (run.output, run.usage.output_tokens, run.usage.cost) == ("HELLO", 4, 0.5)


def test_openais_client_gets_its_tool_calls_and_embeddings(admin):
    tools = [{"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}]
    url, messages = f"{admin.cluster().http_url}/v1", [{"role": "user", "content": "When?"}]
    with openai.OpenAI(base_url=url, api_key=token(admin, "user")) as gpt:
        reply = gpt.chat.completions.create(model="acme/calls", messages=messages, tools=tools)
        embedded = gpt.embeddings.create(model="acme/lengths", input=["a", "bcd"])

    (choice,) = reply.choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.name) == (
        "tool_calls",
        "now",
    )
    assert [each.embedding for each in embedded.data] == [[1, 1], [3, 1]]


def test_it_decides_which_tenant_has_which_models(admin, server):
    with server.client(token=token(admin, "user", "vision")) as other, pytest.raises(NotFound):
        other.chat("acme/shout", "hi")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("acme/leaks", "acme failed with RuntimeError"),
        ("acme/garbles", "acme failed with TypeError"),
        ("acme/busy", "Acme is busy."),
        ("sulky/any", "sulky failed with ConnectionError"),
    ],
)
def test_only_the_errors_that_it_means_for_callers_reach_them(admin, model, words):
    with pytest.raises(MyriadError, match=words) as caught:
        admin.chat(model, "hi")
    assert "open-sesame" not in str(caught.value)


def test_a_broken_one_is_logged_and_the_others_work(admin, server):
    assert {line["plugin"] for line in servers.logged(server, "plugin_broken")} == {
        "missing",
        "app",
    }
    sources = {each.name: each.source for each in admin.endpoints()}
    assert sources["acme/shout"] == "plugin" and "app/shout" not in sources
