"""The chat page, in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.apps import CutOff, app, ask, case, last_text, template
from tests.browser import chromium, watched_page
from tests.endpoints import APPROVED, CITING, add_handbook, page_of, pausing, token, write_files
from tests.servers import eventually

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


def decide_as(page, secret):
    page.get_by_text("Decide with a token").click()
    page.get_by_label("Myriad token").fill(secret)
    page.keyboard.press("Enter")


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
        '<ol><li value="3"><strong>a</strong>\nmore</li><li value="4"><code>b</code></li></ol>'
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
    decide_as(page, secret := token(admin, "user", name="ada"))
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


def opened_by(page, mark):
    mark.click()
    return page.locator(".source:focus-within .file")


def test_the_marks_of_two_blocks_each_open_their_own_passage(admin, page, model, tmp_path):
    texts = {"hr.md": "Parental leave lasts a year.", "travel.md": "Hotels are paid for travel."}
    admin.knowledge.add("docs", write_files(tmp_path / "docs", texts), vectors=False, prune=True)
    model.reply = lambda request: "A year [1]." if "Parental" in last_text(request) else "Paid [1]."
    page.goto(admin.apps.deploy(case("two")).url)

    say(page, "Well?")

    for line, file in (("HR", "docs/hr.md"), ("Travel", "docs/travel.md")):
        mark = page.locator(".answer p", has_text=line).locator("a.mark")
        expect(opened_by(page, mark)).to_have_text(file)


def test_a_documents_own_brackets_are_no_mark(admin, page, model, tmp_path):
    ruling = "Refunds arrive within five days, as the court ruled [2]."
    add_handbook(admin, tmp_path, {"refunds.md": ruling, "vans.md": "Parcels arrive by van."})
    model.will_say(ruling)
    page.goto(admin.apps.deploy(CITING).url)

    say(page, "When do refunds arrive?")

    expect(opened_by(page, page.locator("a.mark"))).to_have_text("handbook/refunds.md")
    expect(page.locator(".answer")).to_have_text(f"{ruling} 1")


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


def test_long_integers_stay_exact(admin, page, model):
    number = 20261231180000123
    page.goto(admin.apps.deploy(case("form")).url)
    page.get_by_label("Customer name").fill("Ada")
    page.get_by_label("Order id").fill(f"0{number}")
    page.get_by_label("Urgent").select_option(label="No")
    page.get_by_label("Items").fill('["a"]')
    press(page, "Run")
    for _ in range(2):
        for place in (".asked", ".answer"):
            expect(page.locator(place)).to_contain_text(str(number))
        page.reload()
    assert admin.apps.runs("form")[0].inputs["order_id"] == number

    inputs = {"sum": "number", "ids": ["integer"], "kind": {"schema": {"enum": [1, number]}}}
    page.goto(admin.apps.deploy(app("long", {"inputs": inputs}, said=template("Done"))).url)
    page.get_by_label("Sum").fill(f"-{number}")
    page.get_by_label("Ids").fill(f"[{number}]")
    page.get_by_label("Kind").select_option(label=str(number))
    press(page, "Run")
    expect(page.locator(".answer")).to_have_text("Done")
    assert admin.apps.runs("long")[0].inputs == {"sum": -number, "ids": [number], "kind": number}


def test_a_reply_that_was_cut_off_is_marked(page, parrot, model):
    model.will_say(CutOff("Once upon a"), "The end.")
    page.goto(parrot.url)
    for text, answer in (("Tell", "Once upon a"), ("Go on", "The end.")):
        say(page, text)
        expect(page.locator(".answer[aria-busy=false]").last).to_have_text(answer)
    page.reload()
    expect(page.locator(".turn:has(.cut-off) .asked")).to_have_text(["Tell"])


def test_the_page_follows_the_live_version(admin, page):
    def make_live(inputs):
        said = template(" ".join(f"{name}={{{{ {name} }}}}" for name in inputs))
        return admin.apps.deploy(app("moving", {"inputs": inputs}, said=said))

    page.add_init_script("window.setInterval = () => {}")  # As if each message came at once.
    page.goto(make_live({"text": "string"}).url)
    expect(page.get_by_label("Message")).to_be_visible()
    make_live({"question": "string"})
    say(page, "one")
    expect(page.locator(".answer")).to_have_text("question=one")

    make_live({"question": "string", "count": "integer"})
    say(page, "two")
    expect(page.get_by_text("The app has changed")).to_be_visible()
    page.get_by_label("Count").fill("2")
    press(page, "Run")
    expect(page.locator(".answer").first).to_have_text("question=two count=2")

    admin.apps.roll_back("moving", version=1)
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_label("Message")).to_have_value("two")
    press(page, "Send")
    expect(page.locator(".answer").last).to_have_text("text=two")
    assert len(admin.apps.runs("moving")) == 3


def test_tables_and_lists_within_lists_are_set_as_such(page, parrot, model):
    model.will_say(
        "Hours:\n| Office | Opens |\n|:--|--:|\n| **Mill** | 8 \\| 9 |\n<i>a</i> | b | c\n| d |\n\n"
        "1. One\n   - *a*\n\n     + b\n   - c\n\n   more\n\n2) Two 2*3*4\n\n---\n> x | y"
    )
    page.goto(parrot.url)

    say(page, "When?")

    answer = page.locator(".answer[aria-busy=false]")
    expect(answer).to_contain_text("x | y")
    rows = [row.locator("th, td").all_inner_texts() for row in answer.locator("tr").all()]
    assert rows == [["Office", "Opens"], ["Mill", "8 | 9"], ["<i>a</i>", "b | c"], ["d", ""]]
    assert answer.inner_html().replace(' dir="auto"', "").partition("</table></div>")[2] == (
        '<ol><li value="1">One<ul><li><em>a</em><ul><li>b</li></ul></li><li>c</li></ul>'
        '<p>more</p></li><li value="2">Two 2*3*4</li></ol><hr><blockquote><p>x | y</p></blockquote>'
    )
