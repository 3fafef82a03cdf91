"""The chat page's form, for an app with several inputs, in Chromium."""

from playwright.sync_api import expect

from tests.apps import app, case, template
from tests.ops.apps.chat_page.actions import press, say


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
