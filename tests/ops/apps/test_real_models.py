"""The example over documents, and an agent, on real weights. `benchmarks/` has the rates."""

import json

import pytest
from playwright.sync_api import expect

from myriad_toolkit import AgentBuilder
from tests import real_models, servers
from tests.apps import app, template
from tests.browser import chromium, watched_page
from tests.manual import ROOT
from tests.toolkit.knowledge.documents import pdf, word, write
from tests.toolkit.tools.enquiries import get_weather, order_status

DOCUMENTS = {
    "shipping.md": "# Shipping\n\nParcels leave our warehouse in Leipzig every Tuesday.",
    "cars.pdf": pdf(None, "Vehicles may be left in the basement garage."),
    "leave.docx": word((1, "请假制度"), "病假需要提供医院证明。"),
    "scan.pdf": pdf(None),
}


@pytest.fixture(scope="module")
def myriad(admin, server):
    for hub_id in ("HuggingFaceTB/SmolLM2-360M-Instruct", real_models.EMBEDDING):
        real_models.hub_folder(hub_id)

    def command(*arguments):
        done = servers.myriad(server.home.root, *arguments, "--json", HF_HUB_OFFLINE="1")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return command


@pytest.fixture(scope="module")
def added(myriad, tmp_path_factory):
    return myriad(
        "knowledge", "add", "docs", write(tmp_path_factory.mktemp("own") / "docs", DOCUMENTS)
    )


@pytest.fixture(scope="module")
def deployed(myriad, added):
    return myriad("app", "deploy", ROOT / "examples/ask")[0]


def test_documents_are_found_by_meaning_and_scans_are_named(admin, myriad, added):
    (indexed, notes), question = added, "where can I park my automobile"
    assert (len(indexed["added"]), indexed["embedded"]) == (3, 3)
    assert "Skipped docs/scan.pdf. Scanned" in notes and "only part of docs/cars.pdf" in notes
    # A search does without an embedder that is slow to answer.
    found = servers.eventually(lambda: myriad("knowledge", "search", "docs", question)[0])

    assert (found[0]["source"], found[0]["place"]) == ("docs/cars.pdf", "page 2")
    assert "garage" in found[0]["text"] and found[0]["score"] > found[1]["score"]
    assert admin.knowledge.search("docs", "病假")[0].source == "docs/leave.docx"


def test_two_commands_lead_to_a_page_with_cited_answers(deployed):
    with chromium() as browser, watched_page(browser) as page:
        page.goto(deployed["url"])
        page.get_by_label("Message").fill("Where is the warehouse that parcels leave from?")
        page.keyboard.press("Enter")

        page.locator(".answer a.mark").first.click()

        expect(page.locator(".answer")).to_contain_text("Leipzig")
        expect(page.locator(".source[open] .file")).to_contain_text("shipping.md")
        expect(page.locator(".source[open] blockquote")).to_contain_text("every Tuesday")


def test_the_example_answers_a_follow_up_about_the_same_office(myriad, deployed):
    myriad("knowledge", "add", "docs", ROOT / "examples/ask/handbook")
    with chromium() as browser, watched_page(browser) as page:
        page.goto(deployed["url"])
        for question, hour in (
            ("When does the Old Mill office open?", "8:00"),
            ("And when does it close?", "18:00"),
        ):
            page.get_by_label("Message").fill(question)
            page.keyboard.press("Enter")
            turn = page.locator(".turn", has_text=question)
            expect(turn.locator(".answer[aria-busy=false]")).to_contain_text(hour)
        turn.locator("a.mark").first.click()
        expect(turn.locator(".source[open] blockquote")).to_contain_text("Old Mill")


def test_a_stopped_step_has_the_tokens_that_a_model_served_here_reported(admin, deployed):
    story = {"type": "model", "model": deployed["blocks"][-1]["uses"], "prompt": "{{ text }}"}
    admin.apps.deploy(app("story", draft=story, reply=template("{{ draft }}!")))
    run = admin.apps.start("story", text="Tell a very long story.")
    servers.eventually(lambda: admin.apps.get_run(run.id).usage.output_tokens)

    (step,) = admin.apps.cancel(run.id).steps

    assert (step.state, step.usage_estimated) == ("cancelled", False)
    assert step.usage.input_tokens and step.usage.output_tokens and step.usage.cpu_s


@pytest.fixture
def ask(admin, deployed):
    def run(text, returns=str):
        agent = AgentBuilder("real", deployed["blocks"][-1]["uses"]).tool(get_weather, order_status)
        admin.apps.deploy(agent.returns(returns).limits(max_tokens=30, max_steps=2))
        ended = admin.apps.run("real", text=text)
        return [step.input for step in ended.steps if step.type == "tool"], ended.output

    return run


def test_an_agent_chooses_among_tools_and_gives_a_typed_answer_from_the_result(ask):
    calls, answer = ask("Where is order 77?", {"state": ["lost", "shipped", "unknown"]})
    assert calls == [{"tool": "order_status", "arguments": {"number": 77}}]
    assert answer == {"state": "shipped"}


def test_an_agent_chooses_no_tool_where_none_fits(ask):
    calls, answer = ask("Hi, how are you?")
    assert answer and not calls
