"""How the chat page shows answers and their sources, in Chromium."""

from playwright.sync_api import expect

from tests.apps import CutOff, case, last_text
from tests.endpoints import CITING, add_handbook, write_files
from tests.ops.apps.chat_page.actions import say

MARKUP = '<img src="/x" onerror="alert(1)"><b>bold</b> ![a](/y) [b](javascript:alert(1))'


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


def test_a_reply_that_was_cut_off_is_marked(page, parrot, model):
    model.will_say(CutOff("Once upon a"), "The end.")
    page.goto(parrot.url)
    for text, answer in (("Tell", "Once upon a"), ("Go on", "The end.")):
        say(page, text)
        expect(page.locator(".answer[aria-busy=false]").last).to_have_text(answer)
    page.reload()
    expect(page.locator(".turn:has(.cut-off) .asked")).to_have_text(["Tell"])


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
