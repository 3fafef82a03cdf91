import threading

import pytest
from playwright.sync_api import expect

from myriad_toolkit import AgentBuilder
from tests.apps import CutOff, app, ask, case, scripted_model, template
from tests.endpoints import pausing
from tests.ops.console.tabs import MARKUP

ACCOUNT = 2**63 + 1
PAYING = {
    "each": {"type": "map", "over": ["a", "b"], "blocks": {"said": ask("{{ item }}")}},
    "aside": {"type": "template", "template": "never", "when": "account == 0"},
    "draft": ask(),
    "check": {"type": "approval", "question": "Pay?", "details": ["{{ account }}", "{{ draft }}"]},
    "paid": {"type": "template", "template": "Paid, {{ check.comment }}"},
}


@pytest.fixture
def model(admin):
    with scripted_model() as started:
        started.register(admin)
        yield started
        for each in admin.apps.list():
            admin.apps.delete(each.name)


def test_a_run_is_traced_and_approved_with_all_that_it_asks_in_view(admin, model, visit):
    admin.apps.deploy(app("pay", {"inputs": {"text": "string", "account": "integer"}}, **PAYING))
    run = admin.apps.run("pay", text=MARKUP, account=ACCOUNT)
    tab = visit("apps")
    tab.row(MARKUP).get_by_role("link", name=run.id).click()

    asked = tab.card("check waits for a person")
    expect(asked).to_contain_text(f"You said: {MARKUP}")
    expect(asked).to_contain_text(str(ACCOUNT))
    expect(tab.card("Input")).to_contain_text(MARKUP)
    graph = tab.card("Workflow")
    drawn = {"succeeded": ["each", "said", "draft"], "skipped": ["aside"], "waiting": ["check"]}
    for state, names in (drawn | {"unreached": ["paid"]}).items():
        expect(graph.locator(f".block.{state} b")).to_have_text(names)
    expect(graph.locator("path")).to_have_count(3)
    steps = tab.card("Trace").locator("summary b")
    expect(steps).to_have_text(["aside", "each", "0/said", "1/said", "draft", "check"])
    steps.nth(3).click()
    expect(tab.card("Trace").get_by_text("You said: b", exact=True)).to_be_visible()

    tab.press("Approve")
    expect(tab.page.get_by_role("dialog")).to_contain_text(str(ACCOUNT))
    tab.page.get_by_label("Comment").fill("gladly")
    tab.confirm("Approve")
    expect(tab.card("Output")).to_contain_text("Paid, gladly")
    expect(tab.tile("Tokens")).to_have_text("21")


def test_a_double_click_decides_the_one_approval_that_its_dialog_shows(admin, model, visit):
    admin.apps.deploy(case("two_approvals"))
    run = admin.apps.run("twoapp", text="40")
    tab = visit(f"apps/twoapp/{run.id}")
    tab.card("first waits for a person").get_by_role("button", name="Approve").dblclick()
    dialog = tab.page.get_by_role("dialog")
    expect(dialog).to_contain_text("Manager: OK 40?")

    dialog.get_by_role("button", name="Approve").dblclick()

    expect(tab.card("second waits for a person")).to_contain_text("Finance: pay 40?")
    expect(dialog).to_have_count(0)
    assert [step.state for step in admin.apps.get_run(run.id).steps] == ["succeeded", "waiting"]


def test_the_trace_shows_exact_inputs_and_what_was_cut_off(admin, model, visit):
    blocks = {"draft": ask("{{ account }}"), "reply": template(["{{ account }}", "{{ draft }}"])}
    admin.apps.deploy(app("brief", {"inputs": {"account": "integer"}}, **blocks))
    model.will_say(CutOff("Once upon a"))
    tab = visit("apps")
    run = admin.apps.run("brief", account=-ACCOUNT)
    tab.row(str(-ACCOUNT)).get_by_role("link", name=run.id).click()

    steps = tab.card("Trace").locator("details")
    expect(steps.locator(".status")).to_have_text(["Cut off", "Succeeded"])
    steps.last.locator("summary").click()
    expect(steps.last.locator("pre").first).to_contain_text(f'"account": {-ACCOUNT}')
    expect(tab.card("Input")).to_contain_text(str(-ACCOUNT))
    expect(tab.card("Output")).to_contain_text("Cut off")


def test_a_stopped_run_shows_its_tokens_as_estimated(admin, model, visit):
    model.reply = pausing("One", " two", go_on := threading.Event())
    admin.apps.deploy(app("halted"))
    tab = visit(f"apps/halted/{admin.apps.start('halted', text='Count to two').id}")
    expect(tab.tile("Tokens")).to_have_text("5")
    tab.press("Cancel run")
    tab.confirm("Cancel the run")
    tab.shows("Cancelled by admin")
    tab.shows("Partly estimated: 4 in, 1 out")
    expect(tab.go("apps/halted").row("Count to two")).to_contain_text("about 5")
    go_on.set()


def test_an_agents_trace_has_its_turns(admin, model, visit):
    admin.apps.deploy(AgentBuilder("clerk", "scripted").instructions("Be kind."))
    tab = visit(f"apps/clerk/{admin.apps.run('clerk', text='Hello').id}")
    expect(tab.card("Workflow").locator(".block.succeeded")).to_contain_text("agent")
    expect(tab.card("Trace").locator("summary b")).to_have_text(["answer", "1-clerk"])


def test_an_earlier_version_is_drawn_and_made_live(admin, model, visit):
    admin.apps.deploy(app("notes", first=ask()))
    admin.apps.deploy(app("notes", {"description": MARKUP}, second=ask()))
    tab = visit("apps/notes")
    tab.shows(MARKUP)
    tab.page.get_by_role("link", name="Version 1").click()
    expect(tab.card("Workflow").locator("b")).to_have_text(["first"])
    tab.press("Make live")
    tab.confirm("Make it live")
    expect(tab.row("Version 1")).to_contain_text("Live")
    assert admin.apps.get("notes").version == 1


def test_endpoints_routes_and_their_tokens(admin, model, visit):
    admin.routes.apply({"name": "helper", "models": [{"name": "scripted", "call_price": 2}]})
    admin.chat("helper", "Hello")
    tab = visit("models")
    tab.row("helper").get_by_role("link", name="Route").click()
    expect(tab.card("helper").get_by_role("cell").last).to_have_text("$2.00")
    tab.go("usage")
    cells = tab.row("helper").get_by_role("cell")
    expect(cells).to_have_text(["default", "helper", "1", "5", "2", "$2.00"])
    admin.routes.delete("helper")

    serving = admin.submit({"kind": "serve", "name": "helpdesk", "model": "scripted"})
    expect(tab.go("models").row("helpdesk")).to_contain_text("1 of 1 ready")
    tab.page.get_by_role("link", name=serving.id).click()
    expect(tab.tile("Replicas ready")).to_have_text("1")


def test_documents_are_listed_and_searched(admin, visit, tmp_path):
    (tmp_path / "leave.txt").write_text(f"Staff get thirty days of leave. {MARKUP}")
    (tmp_path / "broken.pdf").write_text("No PDF")
    admin.knowledge.add("staff", tmp_path, vectors=False)
    tab = visit("knowledge")
    tab.page.get_by_role("link", name="staff").click()
    expect(tab.row("broken.pdf")).to_contain_text("Skipped")
    tab.page.get_by_label("Question").fill("How much leave?")
    tab.press("Search")
    expect(tab.card("Search")).to_contain_text(f"thirty days of leave. {MARKUP}")
    admin.knowledge.delete("staff")
