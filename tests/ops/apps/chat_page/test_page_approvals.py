"""Approvals on the chat page, in Chromium."""

import threading

from playwright.sync_api import expect

from tests.apps import app, ask, case
from tests.endpoints import APPROVED, pausing, token
from tests.ops.apps.chat_page.actions import decide_as, press, say
from tests.servers import eventually


def test_the_answer_appears_once_somebody_else_has_approved(admin, page):
    page.goto(admin.apps.deploy(APPROVED).url)
    say(page, "it")
    expect(page.get_by_text("Decide with a token")).to_be_visible()
    assert "Send it?" not in page.content()

    admin.apps.approve(page.locator(".waiting code").inner_text())

    expect(page.locator(".answer")).to_have_text("Sent it, as admin allowed.")


def test_with_a_token_approvals_are_decided_on_the_page(admin, page):
    second = {"type": "approval", "question": "Really?", "after": "answer"}
    blocks = APPROVED["blocks"] | {"again": second}
    page.goto(admin.apps.deploy(app("twice", {"output": "{{ again.by }}"}, **blocks)).url)
    say(page, "it")
    decide_as(page, secret := token(admin, "user", name="ada"))
    expect(page.locator(".decision")).to_contain_text("Send it?Toit")

    press(page, "Approve")
    expect(page.locator(".question")).to_have_text("Really?")
    page.get_by_label("Comment").fill("Too dear.")
    press(page, "Reject")

    expect(page.locator(".rejected")).to_be_visible()
    assert admin.apps.runs("twice")[0].reason == "ada rejected again. Too dear."
    assert secret not in str(page.context.storage_state())


def test_the_requester_is_told_of_a_rejection_and_reads_nothing_internal(admin, page, model):
    page.goto(admin.apps.deploy(case("review")).url)
    say(page, "Refund me")

    admin.apps.reject(page.locator(".waiting code").inner_text())

    expect(page.locator(".turn")).to_have_text("Refund meRejectedA person rejected it.")
    assert "INTERNAL" not in page.content() + str(page.context.storage_state())


def test_clicks_in_quick_succession_decide_one_approval(admin, page):
    page.clock.install()
    page.goto(admin.apps.deploy(case("two_approvals")).url)
    say(page, "40")
    decide_as(page, token(admin, "user"))
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_enabled()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))

    def second_appears():
        page.clock.run_for(20)
        return page.get_by_text("Finance: pay 40?").count()

    approve.dblclick()
    eventually(second_appears)
    approve.click(force=True)  # Too soon to have read it.
    page.clock.resume()
    expect(approve).to_be_enabled()
    approve.dispatch_event("click", {"detail": 2})  # The end of a very slow double click.

    press(page, "Reject")
    expect(page.locator(".rejected")).to_be_visible()
    steps = admin.apps.get_run(admin.apps.runs("twoapp")[0].id).steps
    assert [step.state for step in steps] == ["succeeded", "rejected", "skipped"]


def test_a_question_that_somebody_else_has_decided_gives_way_to_the_next(admin, page):
    page.goto(admin.apps.deploy(case("two_approvals")).url)
    say(page, "40")
    decide_as(page, token(admin, "user"))
    expect(page.locator(".question")).to_have_text("Manager: OK 40?")
    run = admin.apps.wait(admin.apps.approve(page.locator(".waiting code").inner_text()).id)

    press(page, "Approve")

    expect(page.locator(".waiting")).to_contain_text("admin has already approved first")
    expect(page.locator(".question")).to_have_text("Finance: pay 40?")
    assert admin.apps.get_run(run.id).state == "waiting"


def test_two_tabs_keep_each_others_waiting_turns(admin, page):
    url, other = admin.apps.deploy(APPROVED | {"name": "tabs"}).url, page.context.new_page()
    for tab in (page, other):
        tab.goto(url)
    for count, (tab, text) in enumerate(((page, "one"), (other, "two")), 1):
        say(tab, text)
        expect(tab.locator(".waiting")).to_have_count(count)

    page.reload()
    for run in admin.apps.runs("tabs"):
        admin.apps.approve(run.id)

    for tab in (page, other):
        expect(tab.locator(".answer")).to_contain_text(["Sent one", "Sent two"])
    assert len(admin.apps.runs("tabs")) == 2
    press(other, "New chat")
    expect(page.locator(".turn")).to_have_count(0)


def test_a_new_chat_keeps_a_waiting_turn_and_stops_a_running_one(admin, page, model):
    check = {"type": "approval", "question": "?", "when": "text == 'wait'"}
    reply = ask(when="check or text != 'wait'")
    page.goto(admin.apps.deploy(app("anew", check=check, reply=reply)).url)
    say(page, "wait")
    waiting = page.locator(".waiting code").inner_text()
    model.reply = pausing("One", " two", go_on := threading.Event())
    say(page, "count")
    expect(page.locator(".answer").last).to_have_text("One")

    press(page, "New chat")

    expect(page.locator(".asked")).to_have_text(["wait"])
    go_on.set()
    page.reload()
    admin.apps.approve(waiting)
    expect(page.locator(".answer")).to_have_text(["One two"])
    assert [run.state for run in admin.apps.runs("anew")] == ["cancelled", "succeeded"]


def test_the_pages_own_troubles_neither_lose_a_waiting_turn_nor_file_it_twice(admin, page):
    page.goto(admin.apps.deploy(APPROVED | {"name": "troubled"}).url)
    page.route("**/runs", lambda route: (route.fetch(), route.fulfill(status=500)), times=1)
    say(page, "it")
    press(page, "Try again")
    run_id = page.locator(".waiting code").inner_text()

    page.route("**/cancel", lambda route: route.abort(), times=1)
    press(page, "Withdraw")
    expect(page.locator(".turn")).to_contain_text("It could not be withdrawn")
    expect(page.get_by_text("Try again")).to_have_count(0)

    page.route(f"**/{run_id}", lambda route: route.fulfill(status=500), times=1)
    press(page, "Try again")
    admin.apps.approve(run_id)
    expect(page.locator(".answer")).to_contain_text(["Sent it"])
    assert len(admin.apps.runs("troubled")) == 1
