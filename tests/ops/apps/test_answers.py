"""What a run says of itself is true, at every endpoint: its answer, its sources and its tokens."""

import json
import threading

import openai
import pytest

from myriad import Conflict
from myriad_toolkit import AgentBuilder
from tests import servers
from tests.apps import CutOff, app, ask, case, echo, last_text, template
from tests.endpoints import add_handbook, events, http, key_of, over_mcp, page_of, pausing, token
from tests.manual import ROOT

ASIDE = app("aside", note=ask("INTERNAL {{ text }}"), reply=ask(when="text == 'please'"))
CHECK = {"type": "approval", "question": "Send it?"}


def retrieve(query, **fields):
    return {"type": "retrieve", "knowledge": "handbook", "query": query, "limit": 1} | fields


@pytest.fixture
def gpt(admin):
    url = f"{admin.cluster().http_url}/v1"
    with openai.OpenAI(base_url=url, api_key=token(admin, "user")) as client:
        yield lambda name, **options: client.chat.completions.create(
            model=f"app/{name}", messages=[{"role": "user", "content": "hi"}], **options
        )


@pytest.fixture
def cli(server):
    return lambda *arguments: servers.myriad(server.home.root, "app", *arguments)


def over_link(deployed, **body):
    with http(page_of(deployed), key_of(deployed)) as link:
        return link.post("runs", json={"inputs": {"text": "hi"}} | body)


def as_tool(deployed):
    def use(client):
        return client.call_tool(deployed.name, {"text": "hi"})

    return over_mcp(f"{page_of(deployed)}/mcp", key_of(deployed), use)


def test_a_rejection_is_told_and_no_other_blocks_text_is(admin, model, cli):
    deployed = admin.apps.deploy(case("review"))
    refused, allowed = (over_link(deployed).json()["id"] for _ in range(2))

    rejecting = cli("reject", refused, "--comment=Fraud.")
    admin.apps.approve(allowed)

    assert (rejecting.stdout, rejecting.stderr) == ("", "admin rejected check. Fraud.\n")
    with http(page_of(deployed), key_of(deployed)) as link:
        told = link.get(f"runs/{refused}").json()
    assert (told["state"], told["reason"]) == ("rejected", "A person rejected it.")
    assert "INTERNAL" not in json.dumps(told)
    assert admin.apps.wait(allowed).text == "You said: Reply to hi"


@pytest.mark.parametrize(
    "spec",
    [
        app(fields={"output": "{{ text if check }}"}, check=CHECK),
        app(check=CHECK, reply=template("{% if check %}Sent{% endif %}")),
        app(check=CHECK, note=ask(when="not check"), reply=ask(after="check")),
        app(check=CHECK, pay=ask(after="check"), reply=template("Paid")),
        app(fields={"output": {"reply": "{{ text if check }}"}}, check=CHECK),
        app(each={"type": "map", "over": [1], "blocks": {"a": CHECK, "b": ask(after="a")}}),
    ],
)
def test_a_rejection_that_the_answer_does_not_tell_rejects_the_run(admin, model, spec):
    admin.apps.deploy(spec)
    run = admin.apps.wait(admin.apps.reject(admin.apps.run("demo", text="hi").id).id)
    assert (run.state, run.text) == ("rejected", "")


def test_a_skipped_answer_is_replaced_at_no_endpoint(admin, model, gpt, cli):
    deployed = admin.apps.deploy(ASIDE)
    streamed = list(events(over_link(deployed, stream=True)))
    ended, tool, command = streamed[-1]["run"], as_tool(deployed), cli("run", "aside", "hi")

    assert (ended["output"], ended["reason"]) == (None, "Its output was skipped.")
    assert tool.content[0].text == command.stderr.strip() == "Its output was skipped."
    everything = [streamed, tool, command.stdout, gpt("aside"), list(gpt("aside", stream=True))]
    assert "INTERNAL" not in str(everything)


def test_a_maps_item_is_not_replaced_either(admin, model):
    inner = {"note": ask("INTERNAL"), "reply": template("{{ item }}", when="item != 'b'")}
    admin.apps.deploy(app(each={"type": "map", "over": ["a", "b"], "blocks": inner}))
    assert admin.apps.run("demo", text="").output == ["a"]


def test_a_decision_that_is_sent_twice_decides_one_approval(admin, cli):
    deployed = admin.apps.deploy(case("two_approvals"))
    run = admin.apps.run("twoapp", text="40")
    assert "Finance: pay 40?" in cli("approve", run.id).stdout

    assert "second" in cli("approve", run.id).stderr
    with pytest.raises(Conflict, match="admin has already approved first"):
        admin.apps.approve(run.id, step="first")
    with http(page_of(deployed), token(admin, "user")) as api:
        assert api.post(f"runs/{run.id}/decide", json={"approve": True}).is_client_error
    assert admin.apps.get_run(run.id).reason == "Waits for approval of second."


def test_marks_keep_their_passages_across_blocks_and_a_wait(admin, model, tmp_path):
    add_handbook(admin, tmp_path)
    blocks = {
        "refunds": retrieve("card"),
        "first": ask(sources="{{ refunds }}"),
        "check": CHECK | {"after": "first"},
        "parcels": retrieve("Leipzig", after="check"),
        "second": ask(sources="{{ parcels }}", returns={"said": "string"}),
        "both": template("{{ text }} {{ first }} {{ second.said }}"),
    }
    admin.apps.deploy(app(**blocks))
    model.will_say("Soon [2].", '{"said": "By van [2]."}')

    run = admin.apps.wait(admin.apps.approve(admin.apps.run("demo", text="Rule [1]?").id).id)

    assert run.text == "Rule [1]? Soon [2]. By van [3]."
    cited = {each.number: each.source for each in run.citations if each.cited}
    assert cited == {2: "handbook/refunds.md", 3: "handbook/shipping.md"}


def test_an_internal_blocks_passages_are_not_shown_with_the_answer(admin, model, tmp_path):
    add_handbook(admin, tmp_path)
    blocks = {"found": retrieve("refunds"), "note": ask(sources="{{ found }}"), "reply": ask()}
    assert over_link(admin.apps.deploy(app(**blocks))).json()["citations"] == []


def test_a_reply_that_was_cut_off_says_so_at_every_endpoint(admin, model, gpt, cli):
    deployed = admin.apps.deploy(app("brief", draft=ask(), reply=template("> {{ draft }}")))
    model.reply = lambda request: CutOff("Once upon a")

    run = admin.apps.run("brief", text="hi")

    assert (run.cut_off, [step.cut_off for step in run.steps]) == ("length", ["length", ""])
    assert over_link(deployed).json()["cut_off"] == "length"
    assert gpt("brief").choices[0].finish_reason == "length"
    assert as_tool(deployed).content[1].text.startswith("Cut off")
    assert cli("run", "brief", "hi").stderr.startswith("Cut off")
    assert "Cut off" in cli("trace", run.id).stdout
    admin.apps.deploy(AgentBuilder("brief", "scripted"))
    assert admin.apps.run("brief", text="hi").cut_off == "length"


def test_an_answer_is_whole_though_a_reply_that_it_does_not_rest_on_was_cut_off(admin, model):
    model.reply = lambda request: CutOff("a") if last_text(request) == "aside" else echo(request)
    label = ask("aside", returns=["a", "b"])
    admin.apps.deploy(app(note=ask("aside"), label=label, reply=ask("{{ label }}", after="note")))
    run = admin.apps.run("demo", text="hi")
    assert (run.cut_off, [step.path for step in run.steps if step.cut_off]) == ("", ["note"])


def test_the_trace_has_the_input_of_templates_branches_and_maps(admin, cli):
    blocks = {
        "size": {"type": "branch", "cases": {"long": "text | length > 9"}},
        "never": template("-", when="size == 'long'"),
        "each": {
            "type": "map",
            "over": "{{ text | split }}",
            "blocks": {"loud": template("{{ never or item | upper }}")},
        },
    }
    admin.apps.deploy(app(**blocks))
    run = admin.apps.run("demo", text="quince")
    assert {step.path: step.input for step in run.steps} == {
        "size": {"text": "quince"},
        "never": None,
        "each": {"over": ["quince"]},
        "each/0/loud": {"never": None, "item": "quince"},
    }
    assert '{"over": ["quince"]}' in cli("trace", run.id).stdout


def test_inputs_in_the_trace_do_not_use_up_the_room_for_results(admin):
    each = {"type": "map", "over": [0] * 900, "blocks": {"size": template("{{ text | length }}")}}
    admin.apps.deploy(app(each=each))
    assert admin.apps.run("demo", text="x" * 20_000).output == [20_000] * 900


@pytest.mark.parametrize("is_output", [True, False])
def test_a_stopped_run_counts_the_call_that_was_under_way(admin, model, is_output):
    prices = {"prices": {"scripted": {"input_price": 1, "output_price": 1}}}
    after = {} if is_output else {"reply": template("{{ draft }}!")}
    admin.apps.deploy(app("halted", prices, draft=ask(), **after))
    model.reply = pausing("four " * 8, "never", go_on := threading.Event())
    run = admin.apps.start("halted", text="word " * 80)
    servers.eventually(
        lambda: model.heard and (not is_output or admin.apps.get_run(run.id).usage.output_tokens)
    )

    stopped = admin.apps.cancel(run.id)

    go_on.set()
    assert (stopped.usage.input_tokens, stopped.usage.output_tokens) == (101, 10 * is_output)
    assert stopped.usage.cost and stopped.steps[0].usage_estimated
    assert admin.apps.runs("halted")[0].usage == stopped.usage


def test_a_refused_call_counts_nothing(admin, model):
    admin.apps.deploy(app(answer=ask(retries=1)))
    model.will_say(500, "Fine")
    (step,) = admin.apps.run("demo", text="hi").steps
    assert (step.usage.input_tokens, step.usage_estimated) == (5, False)


@pytest.mark.parametrize("made_by", ["template", "sentence", "agent"])
def test_the_search_and_the_model_both_use_the_conversation(admin, model, cli, tmp_path, made_by):
    admin.knowledge.add("docs", ROOT / "examples/ask/handbook", vectors=False)
    if made_by == "agent":
        admin.apps.deploy(AgentBuilder("asks", "scripted").knowledge("docs", passages=3))
    else:
        how = "--template=ask" if made_by == "template" else "Answer questions from our documents"
        cli("new", tmp_path / "asks", how, "--model=scripted")
        admin.apps.deploy(tmp_path / "asks")
    model.will_say("Old Mill opens at 08:00.", "At six.", "Yes.", "28.")
    questions = {
        "When does the Old Mill office open?": "Old Mill",
        "And when does it close?": "Old Mill",
        "Is there parking?": "Old Mill",
        "How many days of leave do I get?": "28 days",
    }

    for question, wanted in questions.items():
        run = admin.apps.run("asks", {"text": question}, conversation=made_by)
        assert wanted in run.citations[0].text, question

    first, *later = (each["content"] for each in model.heard[1]["messages"][-3:])
    assert "closes: 18:00" in first and first.endswith("When does the Old Mill office open?")
    assert later == ["Old Mill opens at 08:00.", "And when does it close?"]


def test_a_follow_up_finds_its_passage_though_others_have_more_of_its_words(admin, tmp_path):
    files = {f"{n}.md": f"When does ticket {n} close? It does when it closes." for n in range(30)}
    add_handbook(admin, tmp_path, files | {"mill.md": "Old Mill: from 08:00 until 18:00."})
    deployed = admin.apps.deploy(app(found=retrieve("{{ text }}", limit=3, memory=1)))
    history = [{"asked": "Which office has parking?", "answered": "The Old Mill."}]
    found = over_link(deployed, inputs="When does it close?", history=history).json()["output"]
    assert "handbook/mill.md" in [each["source"] for each in found]
