"""The chat page, in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.apps import app, ask
from tests.browser import chromium, watched_page
from tests.servers import eventually
from tests.surfaces import APPROVED, CITING, add_handbook, page_of, pausing, token

MARKUP = '<img src="/x" onerror="alert(1)"><b>bold</b> ![a](/y) [b](javascript:alert(1))'


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture(scope="module")
def parrot(admin):
    return admin.apps.deploy(app("parrot", answer=ask(memory=5)))


def say(page, text):
    """Key by key, as a person would."""
    page.get_by_label("Message").press_sequentially(text)
    page.get_by_label("Message").press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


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


def test_a_mark_opens_its_passage(admin, page, model, tmp_path):
    add_handbook(admin, tmp_path)
    model.will_say("Refunds arrive within five days.")
    page.goto(url := admin.apps.deploy(CITING).url)
    say(page, "When do refunds arrive?")
    passage = page.locator("blockquote", has_text="on the card that paid")
    expect(page.locator(".source .file").first).to_contain_text("refunds.md")
    expect(passage).to_be_hidden()

    page.locator("a.mark").click()

    expect(passage).to_be_visible()
    assert page.url == url


def test_what_users_models_and_documents_say_stays_text(admin, page, model, tmp_path):
    add_handbook(admin, tmp_path, {"<b>name.txt": f"Markup is like {MARKUP}"})
    model.will_say(f"Markup is like {MARKUP}")
    page.goto(admin.apps.deploy(CITING | {"description": MARKUP}).url)
    expect(page.locator("#welcome")).to_contain_text(MARKUP)

    say(page, MARKUP)

    for place in (".asked", ".answer", ".source blockquote"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("#turns :is(img, b, a:not(.mark))").count() == 0


def test_lists_headings_and_code_are_set_as_such(page, parrot, model):
    model.will_say(
        "## Steps\nFirst\r\nof all:\n3. **a**\n   more\n4. `b`\n\n- c\n```sh\n# d\n```\n-5 e"
    )
    page.goto(parrot.url)

    say(page, "How?")

    answer = page.locator(".answer[aria-busy=false]")
    expect(answer).to_contain_text("-5 e")
    assert answer.inner_html().replace(' dir="auto"', "") == (
        "<h3>Steps</h3><p>First\nof all:</p>"
        '<ol><li value="3"><strong>a</strong>\n   more</li><li value="4"><code>b</code></li></ol>'
        '<ul><li>c</li></ul><pre tabindex="0"># d</pre><p>-5 e</p>'
    )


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
    page.get_by_text("Decide with a token").click()
    page.get_by_label("Myriad token").fill(secret := token(admin, "user", name="ada"))
    page.keyboard.press("Enter")
    expect(page.locator(".decision")).to_contain_text("Send it?Toit")

    press(page, "Approve")
    expect(page.locator(".question")).to_have_text("Really?")
    page.get_by_label("Comment").fill("Too dear.")
    press(page, "Reject")

    expect(page.locator(".rejected")).to_be_visible()
    assert admin.apps.runs("twice")[0].reason == "ada rejected again. Too dear."
    assert secret not in str(page.context.storage_state())


def test_an_app_with_several_inputs_gets_a_form(admin, page):
    inputs = {"subject": "string", "size": ["s", "l"], "count": "integer", "paid": "boolean"}
    inputs |= {"tags?": "list[string]", "note?": "string"}
    total = {
        "type": "template",
        "template": {"next_count": "{{ count + 1 }}", "tags": "{{ tags }}"},
    }
    page.goto(admin.apps.deploy(app("order", {"inputs": inputs}, total=total)).url)
    page.get_by_label("Subject").fill("Socks")
    page.get_by_label("Size").select_option(label="l")
    page.get_by_label("Count").fill("0")
    page.get_by_label("Paid").select_option(label="No")
    for tags in ("a, b", '["a", "b"]'):
        page.get_by_label("Tags").fill(tags)
        press(page, "Run")

    expect(page.locator(".answer")).to_have_text(["Next count1Tagsab"])
    expect(page.locator(".answer")).to_be_in_viewport(ratio=1)
    (run,) = admin.apps.runs("order")
    given = {"subject": "Socks", "size": "l", "count": 0, "paid": False, "tags": ["a", "b"]}
    assert run.inputs == given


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
