"""Workflows on a real server, with a scripted model behind its gateway."""

import asyncio
import json
import threading

import pytest

import myriad
from myriad import InvalidInput, MyriadError, NotFound
from tests.apps import app, ask, echo, last_text, scripted_model, template
from tests.endpoints import pausing
from tests.servers import MIXED, eventually


def states(run):
    return {step.path: step.state for step in run.steps}


def test_a_run_has_its_output_and_a_trace_with_time_tokens_and_cost(admin, model):
    prices = {"prices": {"scripted": {"input_price": 1000, "output_price": 2000}}}
    admin.apps.deploy(app("loud", prices, first=ask(), second=ask("{{ first | upper }}")))

    run = admin.apps.run("loud", text="hi")

    assert (run.state, run.output) == ("succeeded", "You said: YOU SAID: HI")
    assert (run.usage.input_tokens, run.usage.output_tokens) == (10, 4)
    assert run.usage.cost == pytest.approx(2 * (0.005 + 0.004))
    first, second = run.steps
    assert run.start_unix_s <= first.start_unix_s < first.end_unix_s <= second.start_unix_s
    assert first.input["messages"] == [{"role": "user", "content": "hi"}]
    assert admin.apps.runs("loud")[0].usage == run.usage


def test_what_users_say_stays_data(admin, model):
    admin.apps.deploy(app("twice", first=template("{{ text }}!"), second=template("{{ first }}?")))
    hostile = "{{ 7 * 7 }} {% for x in text %} \"'; \u4e2d\u6587"
    assert admin.apps.run("twice", text=hostile).output == f"{hostile}!?"


def test_independent_blocks_run_side_by_side(admin, model):
    all_asked = threading.Barrier(3, timeout=60)
    model.reply = lambda request: (all_asked.wait(), last_text(request))[1]
    blocks = {name: ask(name) for name in "abc"}
    admin.apps.deploy(app("wide", {"output": ["{{ a }}", "{{ b }}", "{{ c }}"]}, **blocks))
    assert admin.apps.run("wide", text="").output == ["a", "b", "c"]


def test_a_branch_skips_the_other_side_and_all_that_needs_it(admin, model):
    admin.apps.deploy(
        app(
            "sorter",
            {"inputs": {"amount": "integer"}},
            size={"type": "branch", "cases": {"large": "amount > 100"}, "otherwise": "small"},
            review=ask("Review {{ amount }}", when="size == 'large'"),
            summary=template("Reviewed: {{ review }}"),
            paid=template({"paid": "{{ amount }}"}, when="size == 'small'"),
        )
    )
    small = admin.apps.run("sorter", amount=5)
    assert small.output == {"paid": 5}
    assert (states(small)["review"], states(small)["summary"]) == ("skipped", "skipped")
    assert not model.heard
    assert admin.apps.run("sorter", amount=500).output == "Reviewed: You said: Review 500"


def test_a_map_keeps_order_and_leaves_out_skipped_items(admin, model):
    inner = {"said": ask("{{ prefix }}{{ word }}", when="word != 'no'")}
    each = {"type": "map", "over": "{{ text | split }}", "each": "word", "blocks": inner}
    admin.apps.deploy(app("words", each=each, prefix=template("#")))
    run = admin.apps.run("words", text="a no b c")
    assert run.output == ["You said: #a", "You said: #b", "You said: #c"]
    assert states(run)["each/1/said"] == "skipped"


def test_maps_that_need_too_many_steps_fail_before_a_model_is_asked(admin, model):
    def each(name, **blocks):
        over = {"over": "{{ text | split }}", "each": name, "parallel": 32}
        return {"type": "map", "blocks": blocks} | over

    admin.apps.deploy(app("cube", a=each("x", b=each("y", c=each("z", said=ask())))))
    with pytest.raises(MyriadError, match="at most 5,000 steps"):
        admin.apps.run("cube", text="word " * 1000)
    assert not model.heard


def test_retries_and_time_outs(admin, model):
    admin.apps.deploy(app("stubborn", answer=ask(retries=2)))
    model.will_say(500, 500, "At last")
    run = admin.apps.run("stubborn", text="x")
    assert (run.output, run.steps[0].attempts) == ("At last", 3)

    # A model of its own, since the request may arrive after this test has ended.
    with scripted_model() as slow:
        slow.reply = pausing("", "Late", never := threading.Event())
        slow.register(admin, "slow")
        blocks = {"slow": ask(model="slow", timeout="0.2s"), "idle": template("{{ slow }}")}
        admin.apps.deploy(app("hasty", **blocks))
        with pytest.raises(MyriadError, match="slow: It took over"):
            admin.apps.run("hasty", text="x")
        never.set()
    assert states(admin.apps.get_run(admin.apps.runs("hasty")[0].id)) == {"slow": "failed"}


def test_typed_answers(admin, model):
    admin.apps.deploy(
        app(
            "typed",
            label=ask(returns=["card_lost", "refund"]),
            facts=ask("{{ label }}", returns={"amount": "number", "urgent?": "boolean"}),
            double=template("{{ facts.amount * 2 if not facts.urgent else 0 }}"),
        )
    )
    model.will_say("Card_Lost.", '{"amount": 4}')
    assert admin.apps.run("typed", text="x").output == 8

    model.will_say("Let me think", '{"answer": "refund"}', '{"amount": "four"}')
    with pytest.raises(MyriadError, match="broke `returns`"):
        admin.apps.run("typed", text="x")


def test_answers_cite_their_passages(admin, model, tmp_path):
    (tmp_path / "leave.md").write_text("# Leave\n\nStaff get thirty days of paid leave a year.")
    (tmp_path / "desks.md").write_text("# Desks\n\nStaff may leave a laptop on any desk.")
    admin.knowledge.add("staff", tmp_path, vectors=False)
    found = {"type": "retrieve", "knowledge": "staff", "query": "{{ text }}"}
    admin.apps.deploy(app("hr", found=found, answer=ask(sources="{{ found }}")))
    model.will_say("You get thirty days of paid leave. Enjoy the sunshine outside!")

    run = admin.apps.run("hr", text="How many days of paid leave?")

    assert run.text == "You get thirty days of paid leave. [1] Enjoy the sunshine outside!"
    assert [(c.source.rpartition("/")[2], c.cited) for c in run.citations] == [
        ("leave.md", True),
        ("desks.md", False),
    ]


def test_only_the_output_is_streamed(admin, model):
    go_on = threading.Event()

    def slowly(request):
        yield "One"
        assert last_text(request) == "draft" or go_on.wait(60)
        yield " two"

    model.reply = slowly
    admin.apps.deploy(app("streams", draft=ask("draft"), final=ask("{{ draft }}")))
    texts = []
    for event in admin.apps.watch(admin.apps.start("streams", text="").id):
        if event.text:
            texts.append(event.text)
            go_on.set()
    assert texts == ["One", " two"]
    assert event.run.text == "One two"


def test_a_conversation_is_remembered_apart_from_others(admin, model):
    admin.apps.deploy(app("chat", answer=ask(memory=1)))
    for text, conversation in (("a", "one"), ("b", "two"), ("c", "one"), ("d", "one")):
        admin.apps.run("chat", {"text": text}, conversation=conversation)
    assert [m["content"] for m in model.heard[-1]["messages"]] == ["c", "You said: c", "d"]
    assert len(model.heard[1]["messages"]) == 1


GUARDED = {
    "draft": ask(),
    "check": {"type": "approval", "question": "Send it?", "details": "{{ draft }}"},
    "sent": template("{{ draft }} ({{ check.by }}: {{ check.comment }})"),
}


def test_approval_holds_back_what_needs_it_and_nothing_else(admin, model):
    admin.apps.deploy(app("mail", aside=template("free"), **GUARDED))
    run = admin.apps.run("mail", text="hi")
    assert (run.state, run.text) == ("waiting", "")
    assert states(run) == {"aside": "succeeded", "draft": "succeeded", "check": "waiting"}
    assert (run.steps[-1].reason, run.steps[-1].input) == ("Send it?", "You said: hi")

    admin.apps.approve(run.id, comment="fine")

    assert admin.apps.wait(run.id).output == "You said: hi (admin: fine)"
    assert len(model.heard) == 1
    with pytest.raises(myriad.Conflict, match="waits for no approval"):
        admin.apps.reject(run.id)


def test_a_rejected_draft_is_not_the_output(admin, model):
    admin.apps.deploy(app("post", **GUARDED))
    run = admin.apps.run("post", text="hi")
    admin.apps.reject(run.id, comment="Too curt.")
    run = admin.apps.wait(run.id)
    assert (run.state, run.output) == ("rejected", None)
    assert run.reason == "admin rejected check. Too curt."


def test_a_decision_made_while_other_blocks_work_is_not_lost(admin, model):
    decided = threading.Event()
    model.reply = lambda request: (decided.wait(60), "slow")[1]
    inner = {"ok": {"type": "approval", "question": "{{ item }}?"}}
    admin.apps.deploy(
        app(
            "busy",
            {"output": "{{ slow }} {{ each | length }}"},
            slow=ask(),
            each={"type": "map", "over": ["a", "b"], "blocks": inner},
        )
    )
    run = admin.apps.start("busy", text="x")
    eventually(lambda: sum(s.awaits_decision for s in admin.apps.get_run(run.id).steps) == 2)
    with pytest.raises(myriad.Conflict, match="each/0/ok, each/1/ok"):
        admin.apps.approve(run.id)
    admin.apps.approve(run.id, step="each/0/ok")
    with pytest.raises(myriad.Conflict, match="each/1/ok"):
        admin.apps.approve(run.id)  # As a second person would, who meant the first question too.
    admin.apps.reject(run.id, step="each/1/ok")
    decided.set()
    assert admin.apps.wait(run.id).output == "slow 1"


def test_what_is_behind_an_approval_goes_on_while_other_blocks_work(admin, model):
    model.reply = pausing("Slow", "ly", go_on := threading.Event())
    inner = {
        "ok": {"type": "approval", "question": "?"},
        "done": template("{{ item }}", after="ok"),
    }
    each = {"type": "map", "over": ["a", "b"], "blocks": inner, "parallel": 1}
    admin.apps.deploy(app("eager", slow=ask(), each=each, joined=template("{{ each | join }}")))
    run = admin.apps.start("eager", text="x").id

    def reaches(path, state):
        eventually(lambda: states(admin.apps.get_run(run)).get(path) == state)

    for item in (1, 0):
        reaches(f"each/{item}/ok", "waiting")
        admin.apps.approve(run, step=f"each/{item}/ok")
        reaches(f"each/{item}/done", "succeeded")
    reaches("joined", "succeeded")
    assert states(admin.apps.get_run(run))["slow"] == "running"
    go_on.set()
    ended = admin.apps.wait(run)
    assert (ended.output, {step.attempts for step in ended.steps}) == ("ab", {1})


def test_keywords_are_inputs_and_options_follow_a_mapping(admin):
    names = {"conversation": "a", "tenant": "vision", "timeout_s": "c", "app": "d", "inputs": "e"}
    said = template(" ".join(f"{{{{ {name} }}}}" for name in names))
    admin.apps.deploy(app("clash", {"inputs": dict.fromkeys(names, "string")}, said=said))

    assert admin.apps.run("clash", **names).output == "a vision c d e"
    assert admin.apps.run("clash", names, conversation="ours").conversation == "ours"
    with pytest.raises(InvalidInput, match="Did you mean 'conversation'"):
        admin.apps.run("clash", names, convesation="ours")
    admin.apps.deploy(app("clash", said=template("{{ text }}")))
    with pytest.raises(InvalidInput, match="An option goes beside the inputs"):
        admin.apps.start("clash", text="x", conversation="ours")


def test_knowledge_bases_and_uploads_share_a_tenants_storage(admin, tmp_path):
    tenants = [*MIXED["tenants"], {"name": "small", "quota": 0, "storage": "1MB"}]
    admin.apply_cluster(MIXED | {"tenants": tenants})
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("".join(f"{name} {n:x}.\n" for n in range(35_000)))
    (rows := tmp_path / "rows.jsonl").write_text('{"text": "a", "label": "b"}\n' * 20_000)

    def add(name):
        return admin.knowledge.add("big", tmp_path / name, vectors=False, tenant="small")

    add("a.txt")
    for refused in (lambda: add("b.txt"), lambda: admin.datasets.add(rows, tenant="small")):
        with pytest.raises(myriad.Overloaded, match="raise its `storage`"):
            refused()
    assert add("a.txt").unchanged == ["a.txt"]
    admin.knowledge.delete_documents("big", "a.txt", tenant="small")
    assert add("b.txt").added == ["b.txt"]
    admin.knowledge.delete("big", tenant="small")


def test_cancelling_and_deleting_end_runs_and_their_watchers(admin, model):
    never = threading.Event()
    model.reply = lambda request: (never.wait(60), "Late")[1]
    admin.apps.deploy(app("stuck"))
    first, second = (admin.apps.start("stuck", text="x") for _ in range(2))
    eventually(lambda: len(model.heard) == 2)
    assert states(admin.apps.cancel(first.id)) == {"answer": "cancelled"}
    assert admin.apps.wait(first.id).state == "cancelled"

    events = admin.apps.watch(second.id)
    next(events)
    admin.apps.delete("stuck")
    with pytest.raises(NotFound):
        list(events)
    never.set()


def test_versions_and_rollback(admin, model):
    first = admin.apps.deploy(app("greeter", say=template("one")))
    assert admin.apps.deploy(app("greeter", say=template("one"))).version == 1
    admin.apps.deploy(app("greeter", **GUARDED))
    waiting = admin.apps.run("greeter", text="x")

    back = admin.apps.roll_back("greeter")

    assert [(v.version, v.live) for v in back.versions] == [(2, False), (1, True)]
    assert (back.url, admin.apps.run("greeter", text="x").output) == (first.url, "one")
    admin.apps.approve(waiting.id)
    assert admin.apps.wait(waiting.id).output == "You said: x (admin: )"
    with pytest.raises(myriad.Conflict, match="no earlier version"):
        admin.apps.roll_back("greeter")
    assert admin.apps.deploy(app("greeter", say=template("three"))).version == 3
    assert admin.apps.roll_back("greeter").version == 1
    assert admin.apps.source("greeter", version=2).spec == app("greeter", **GUARDED)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"a": ask(model="scriptd")}, "blocks.a.model: .*scripted"),
        ({"a": {"type": "retrieve", "knowledge": "none", "query": "x"}}, "blocks.a.knowledge: "),
        ({"a": {"type": "tool", "tool": "none"}}, "blocks.a.tool: unknown tool"),
    ],
)
def test_unknown_names_are_refused_and_the_live_version_stays(admin, model, blocks, message):
    admin.apps.deploy(app("steady"))
    with pytest.raises((InvalidInput, NotFound), match=message):
        admin.apps.deploy(app("steady", **blocks))
    assert len(admin.apps.get("steady").versions) == 1


def test_inputs_are_checked_before_a_run_is_stored(admin, model):
    inputs = {"inputs": {"count": "integer", "note?": "string"}}
    admin.apps.deploy(app("strict", inputs, say=template("{{ count }}{{ note | default('-') }}")))
    for given, message in (
        ({}, "needs the input 'count'"),
        ({"count": "3"}, "inputs.count"),
        ({"count": 3, "nots": ""}, "Did you mean 'note'"),
        ({"count": 3, "note": "x" * 2**20}, "at most 1 MiB"),
    ):
        with pytest.raises(InvalidInput, match=message):
            admin.apps.run("strict", given)
    assert not admin.apps.runs("strict")
    assert admin.apps.run("strict", count=2**60, note=None).output == f"{2**60}-"


def test_data_that_could_not_be_read_back_is_never_stored(admin):
    wrapped = template([[["{{ data }}"]]])
    admin.apps.deploy(app("deep", {"inputs": {"data": "any"}}, wrapped=wrapped))
    for depth, refusal in ((199, "inputs: .* nest 64 deep"), (63, "wrapped: .* nest 64 deep")):
        with pytest.raises(MyriadError, match=refusal):
            admin.apps.run("deep", data=json.loads("[" * depth + "]" * depth))


def test_an_app_has_only_its_tenants_rights(admin, model, server):
    admin.apps.deploy(app("ours"))
    run = admin.apps.run("ours", text="x")
    with pytest.raises(NotFound, match=r"blocks\.answer\.model"):
        admin.apps.deploy(app("theirs"), tenant="vision")
    with server.client(token=admin.tokens.create("vision", "user").token) as other:
        assert not other.apps.list()
        for attempt in (other.apps.get_run, other.apps.cancel, other.apps.approve):
            with pytest.raises(NotFound):
                attempt(run.id)
    with server.client(token=admin.tokens.create("default", "viewer").token) as viewer:
        assert "key=" not in viewer.apps.get("ours").url


def test_runs_are_listed_in_pages(admin, model):
    admin.apps.deploy(app("many", say=template("{{ text }}")))
    for number in range(5):
        admin.apps.run("many", text=str(number) * 600_000)
    assert [run.text[0] for run in admin.apps.runs("many", limit=4)] == list("4321")
    assert not admin.apps.runs("many", state="Waiting")


def test_the_asyncio_client(admin, model, server):
    async def use():
        address, token = server.home.address_file.read_text(), server.home.token_file.read_text()
        async with myriad.AsyncClient(address, token) as client:
            await client.apps.deploy(app("awaited"))
            return await asyncio.gather(*(client.apps.run("awaited", text=t) for t in "ab"))

    model.reply = echo
    assert [run.text for run in asyncio.run(use())] == ["You said: a", "You said: b"]
