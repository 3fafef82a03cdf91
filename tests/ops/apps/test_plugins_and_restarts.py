"""A server of its own, which has plug-ins, and is killed and then stopped in the midst of work."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import openai
import pytest

from myriad import InvalidInput, MyriadError, NotFound
from myriad_toolkit import AgentBuilder
from tests import plugins, servers
from tests.apps import app, ask, call, last_text, scripted_model
from tests.endpoints import token
from tests.manual import examples
from tests.servers import eventually
from tests.toolkit.knowledge.documents import write
from tests.toolkit.tools import library_server, shop
from tests.toolkit.tools.boxes import has_ended

PROVIDERS = """
from myriad import Overloaded
from myriad.replies import ToolCall
from myriad_toolkit import ModelProvider, Reasoning, ReplyEnd


class Acme(ModelProvider):
    def models(self, tenant):
        chats = dict.fromkeys(["shout", "calls", "leaks", "busy", "garbles", "thinks"], "chat")
        return chats | {"lengths": "embedding"} if tenant == "default" else {}

    async def chat(self, model, request, tenant):
        if model == "leaks":
            raise RuntimeError("the key is open-sesame")
        if model == "busy":
            raise Overloaded("Acme is busy.")
        if model == "garbles":
            yield 42
        if model == "thinks":
            *earlier, _ = request["messages"]
            yield Reasoning("Hm")
            yield Reasoning("m.")
            yield " ".join(each["reasoning_content"] + each["seal"] for each in earlier)
            yield ReplyEnd(extra_fields={"seal": str(request["tools"][0]["function"]["strict"])})
            return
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
PROVIDER_CLASSES = {"acme": "Acme", "sulky": "Sulky", "missing": "Missing", "app": "Acme"}


CAREFUL = """
from myriad_toolkit import Block


class Careful(Block):
    def check(self, scope):
        scope.use_model("scripted")
        return {"type": "string"}

    async def run(self, context):
        async def draft(inner):
            inner.note_input("a memo")
            return (await inner.chat("scripted", "memo")).text

        text = await context.step("draft", "model", draft)
        decision = context.approval("ok", "Send it?", text)
        context.say(said := f"{text}: {decision.approved}, by {decision.by}")
        return said
"""
HALFWAY = app(
    "halfway",
    safe={"type": "redact", "text": "{{ text }}"},
    each={"type": "map", "over": ["{{ safe }}", "slow"], "blocks": {"said": ask("{{ item }}")}},
    joined=ask("{{ each | join(' and ') }}"),
)
GUARDED = app(
    "guarded",
    draft=ask(),
    check={"type": "approval", "question": "Send it?", "after": "draft"},
    sent=ask("{{ draft }} by {{ check.by }}"),
)


def install_plugins(site):
    for name, attribute in PROVIDER_CLASSES.items():
        plugins.install(site, "myriad.providers", name, PROVIDERS, attribute)
    plugins.install(site, "myriad.blocks", "redact", examples("agents.md", "python")[2], "Redact")
    plugins.install(site, "myriad.blocks", "careful", CAREFUL, "Careful")
    plugins.install(site, "myriad.blocks", "broken", "import nothing_here", "Block")
    source = "import os\ndef plugin_id() -> int: return os.getpid()"
    plugins.install(site, "myriad.tools", "partner", source, "plugin_id")
    return str(site)


def script(ledger, may_finish):
    """`slow`, and an agent's answers, wait for `may_finish`."""

    def reply(request):
        text, is_answer = last_text(request), request["messages"][-1]["role"] == "tool"
        if text == "slow" or is_answer:
            assert may_finish.wait(600)
        if text == "refund":
            return call("refund", number=1, ledger=ledger)
        if text == "go":
            return [call("note", ledger=ledger, text="once"), call("plugin_id"), call("process_id")]
        return "All done." if is_answer else text.upper()

    return reply


def asked(model):
    """How often each question has reached the model."""
    return Counter(
        (last_text({"messages": each["messages"][:1]}), len(each["messages"]) > 1)
        for each in model.heard
    )


def begin_work(client, model):
    agent = AgentBuilder("steady", "scripted").tool(shop.note, shop.refund)
    agent.toolset("partner", plugin="partner")
    agent.toolset("books", mcp=["python", library_server.__file__])
    model.register(client)
    for each in (GUARDED, app("memo", sent={"type": "careful"}), agent):
        client.apps.deploy(each)
    work = SimpleNamespace(
        link=client.apps.deploy(HALFWAY).url.partition("#")[2],
        letter=client.apps.run("guarded", text="letter"),
        memo=client.apps.run("memo", text=""),
        refund=client.apps.run("steady", text="refund"),
        workflow=client.apps.start("halfway", text="pin 1234"),
        agent=client.apps.start("steady", text="go"),
    )
    eventually(lambda: asked(model)["slow", False] and asked(model)["go", True])
    eventually(
        lambda: "PIN ••••" in [s.output for s in client.apps.get_run(work.workflow.id).steps]
    )
    work.tool_steps = tool_steps(client.apps.get_run(work.agent.id))
    return work


def tool_steps(run):
    return [step for step in run.steps if step.type == "tool"]


def kill_during_an_add(server, docs):
    log = server.home.knowledge_folder / "default@kb.db-wal"
    with server.client(retry_s=0) as client, ThreadPoolExecutor(1) as pool:
        client.knowledge.add(
            "kb", write(docs, {"a.md": "apple", "b.jsonl": '"banana"'}), vectors=False
        )
        write(docs, {"a.md": "apricot", "b.jsonl": '"cherry"\n' * 400_000, "c.md": "damson"})
        adding = pool.submit(client.knowledge.add, "kb", docs, vectors=False)
        eventually(lambda: size_bytes(log) > 10**6)  # Part of b.jsonl is on the disk.
        server.process.kill()
        with pytest.raises(MyriadError):
            adding.result()


def size_bytes(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """What was begun on the first of three servers on one home. The third is still up."""
    folder, may_finish = tmp_path_factory.mktemp("restarts"), threading.Event()
    cluster = servers.MIXED | servers.UNSANDBOXED
    with pytest.MonkeyPatch.context() as patch, scripted_model() as model:
        patch.setenv("PYTHONPATH", install_plugins(folder / "site"), prepend=os.pathsep)
        model.reply = script(str(folder / "ledger"), may_finish)
        with servers.start(folder, cluster) as server, server.client() as client:
            begun = begin_work(client, model)
            kill_during_an_add(server, folder / "docs")
        with servers.start(folder, cluster) as server, server.client():
            eventually(lambda: asked(model)["slow", False] == asked(model)["go", True] == 2)
        may_finish.set()
        with servers.start(folder, cluster) as server:
            yield SimpleNamespace(**vars(begun), server=server, model=model, folder=folder)
    assert not servers.logged(server, "run_crashed")


@pytest.fixture(scope="module")
def server(work):
    return work.server


@pytest.fixture(scope="module")
def admin(server):
    with server.client() as client:
        yield client


def test_a_workflow_resumes_without_repeating_a_finished_step(admin, work):
    resumed = admin.apps.wait(work.workflow.id)

    assert (resumed.output, resumed.usage.input_tokens) == ("PIN •••• AND SLOW", 3 * 5)
    assert [asked(work.model)[text, False] for text in ("pin ••••", "slow")] == [1, 3]
    assert admin.apps.get("halfway").url.endswith(work.link)


def test_a_run_that_waited_for_approval_still_does(admin, work):
    assert admin.apps.get_run(work.letter.id) == work.letter
    admin.apps.approve(work.letter.id)
    assert admin.apps.wait(work.letter.id).output == "LETTER BY ADMIN"
    assert asked(work.model)["letter", False] == 1


def test_agents_resume_and_no_tools_process_has_survived(admin, work):
    resumed = admin.apps.wait(work.agent.id)
    admin.apps.approve(work.refund.id)

    assert admin.apps.wait(work.refund.id).output == resumed.output == "All done."
    assert (tool_steps(resumed), resumed.usage.input_tokens) == (work.tool_steps, 2 * 5)
    assert (work.folder / "ledger").read_text() == "once\nrefund 1\n"
    assert [asked(work.model)[text, False] for text in ("go", "refund")] == [1, 1]
    eventually(lambda: all(has_ended(step.output) for step in work.tool_steps[1:]))


def test_an_add_that_was_cut_off_lost_nothing_and_the_next_finishes(admin, work):
    def texts():
        found = admin.knowledge.search("kb", "apple apricot banana cherry damson")
        return sorted(passage.text for passage in found)

    assert texts() == ["apricot", "banana"]
    docs = write(work.folder / "docs", {"b.jsonl": '"cherry"'})
    again = admin.knowledge.add("kb", docs, vectors=False)
    assert (again.unchanged, again.updated) == (["docs/a.md"], ["docs/b.jsonl"])
    assert texts() == ["apricot", "cherry", "damson"]


def test_a_plug_ins_block_has_steps_and_approvals_of_its_own(admin, work):
    admin.apps.reject(work.memo.id)

    run = admin.apps.wait(work.memo.id)
    assert (run.output, asked(work.model)["memo", False]) == ("MEMO: False, by admin", 1)
    assert [(step.path, step.input) for step in run.steps[1:]] == [
        ("sent/draft", "a memo"),
        ("sent/ok", "MEMO"),
    ]


def test_a_block_that_does_not_load_is_explained(admin):
    with pytest.raises(InvalidInput, match=r"broken .* does not load: ModuleNotFoundError"):
        admin.apps.deploy(app(only={"type": "broken"}))


def test_a_providers_models_answer_at_the_gateway_and_in_apps(admin):
    assert [piece.text for piece in admin.chat("acme/shout", "hi", stream=True)] == ["H", "I", ""]
    admin.apps.deploy(app("loud", answer=ask(model="acme/shout")))

    run = admin.apps.run("loud", text="hello")

    assert (run.output, run.usage.output_tokens, run.usage.cost) == ("HELLO", 4, 0.5)


def test_openais_client_gets_a_providers_tool_calls_and_embeddings(admin):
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


def test_a_provider_shows_its_reasoning_and_gets_it_back(admin):
    asked, tools = {"role": "user", "content": "Well?"}, [{"name": "now", "strict": True}]
    first = admin.chat("acme/thinks", [asked], tools=tools)
    assert admin.chat("acme/thinks", [first.message, asked], tools=tools).text == "Hmm.True"


def test_a_provider_decides_which_tenant_has_which_models(admin, server):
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
def test_only_the_errors_that_a_provider_means_for_callers_reach_them(admin, model, words):
    with pytest.raises(MyriadError, match=words) as caught:
        admin.chat(model, "hi")
    assert "open-sesame" not in str(caught.value)


def test_a_broken_provider_is_logged_and_the_others_work(admin, server):
    assert {line["plugin"] for line in servers.logged(server, "plugin_broken")} == {
        "missing",
        "app",
    }
    sources = {each.name: each.source for each in admin.endpoints()}
    assert sources["acme/shout"] == "plugin" and "app/shout" not in sources
