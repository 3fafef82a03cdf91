"""Conversations on the chat page, and its link, in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.apps import app
from tests.endpoints import APPROVED, page_of, pausing
from tests.ops.apps.chat_page.actions import press, say
from tests.servers import eventually


def test_an_answer_appears_as_it_is_written_and_survives_a_reload(page, parrot, model):
    model.reply = pausing("One", " two", go_on := threading.Event())
    page.goto(parrot.url)

    say(page, "Count")

    expect(page.locator(".answer")).to_have_text("One")
    page.reload()
    go_on.set()
    expect(page.locator(".answer")).to_have_text("One two")
    assert len(model.heard) == 1


def test_a_conversation_is_remembered_until_a_new_one_begins(page, parrot, model):
    page.goto(parrot.url)
    for text in ("one", "two"):
        say(page, text)
        expect(page.locator(".answer[aria-busy=false]").last).to_have_text(f"You said: {text}")
    press(page, "New chat")
    say(page, "three")

    expect(page.locator(".answer")).to_have_text(["You said: three"])
    assert [len(each["messages"]) for each in model.heard] == [1, 3, 1]


def test_stop_cancels_the_run_and_keeps_what_was_written(admin, page, parrot, model):
    model.reply = pausing("One", " two", go_on := threading.Event())
    page.goto(parrot.url)
    say(page, "Count")
    expect(page.locator(".answer")).to_have_text("One")

    press(page, "Stop")

    expect(page.locator(".turn")).to_contain_text("OneStopped")
    assert admin.apps.runs("parrot")[0].state == "cancelled"
    go_on.set()


def test_a_failure_is_shown_and_can_be_tried_again(page, parrot, model):
    model.will_say(400, "Now it works.")
    page.goto(parrot.url)
    say(page, "hi")

    press(page, "Try again")

    expect(page.locator(".answer").last).to_have_text("Now it works.")


def test_a_lost_connection_is_made_again_and_the_question_runs_once(page, parrot, model):
    page.goto(parrot.url)
    page.route("**/runs", lambda route: (route.fetch(), route.abort()), times=1)

    say(page, "hi")

    expect(page.locator(".answer")).to_have_text("You said: hi")
    assert len(model.heard) == 1


def test_a_refusal_for_want_of_storage_is_shown_and_not_retried(page, parrot, model):
    page.goto(parrot.url)
    error = {"message": "This app has no room to store another run.", "code": "storage_quota"}
    page.route("**/runs", lambda route: route.fulfill(status=429, json={"error": error}), times=1)

    say(page, "hi")

    expect(page.locator(".turn")).to_contain_text(error["message"])
    assert not model.heard


def test_a_link_without_its_key_or_with_an_old_one_says_so(admin, page):
    deployed = admin.apps.deploy(app("relinked", {"description": "Private."}))
    page.goto(deployed.url)
    expect(page.get_by_text("Private.")).to_be_visible()
    admin.apps.reset_link("relinked")

    say(page, "hi")

    expect(page.get_by_text("This link no longer works")).to_be_visible()
    page.reload()
    expect(page.get_by_text("This link does not work")).to_be_visible()
    page.goto(page_of(deployed))
    expect(page.get_by_text("This link has no key")).to_be_visible()
    assert "Private." not in page.content()


def test_another_site_can_embed_it_in_a_narrow_frame(admin, page, model, tmp_path):
    url = admin.apps.deploy(APPROVED).url
    frame = f'<iframe src="{url}&theme=dark" width="300" height="500"></iframe>'
    (tmp_path / "index.html").write_text(frame)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    chat = page.frame_locator("iframe")

    say(chat, "w" * 80)

    expect(chat.get_by_text("Waiting for approval")).to_be_visible()
    assert chat.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")
    expect(chat.locator("html")).to_have_css("color-scheme", "dark")
    press(chat, "Withdraw")
    eventually(lambda: admin.apps.runs("approved")[0].state == "cancelled")
