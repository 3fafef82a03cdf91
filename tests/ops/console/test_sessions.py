"""Signing in and out, what each role sees, and what holds on every page."""

import json
import re

import httpx
import pytest
from playwright.sync_api import Error, expect

from tests.browser import watched_page
from tests.ops.console.tabs import ADMINS_PLACES, PHONE, PLACES, fits_a_phone, running
from tests.servers import gang, myriad


def test_every_page_loads_and_fits_a_phone(admin, visit):
    job = running(admin, gang(name="long" * 15))
    tab = visit(viewport=PHONE, color_scheme="dark")
    for place in (*PLACES, *ADMINS_PLACES, f"jobs/{job.id}"):
        fits_a_phone(tab, place)
    tab.page.keyboard.type("gu")
    tab.shows("Usage and bills")


def test_a_viewer_is_sent_nothing_of_another_tenant_and_offered_no_change(admin, visit):
    theirs = running(admin, gang(64, name="secret-plan", pool="hopper", preemptible=False))
    own = admin.submit(gang(8, name="mine", pool="hopper", tenant="vision"))
    tab, answers = visit(token=admin.tokens.create("vision", "viewer").token), []
    expect(tab.legend("Other tenants")).to_have_text("64")
    tab.page.on("requestfinished", lambda request: answers.append(request.response()))

    for place in (*PLACES[::-1], f"jobs/{own.id}"):
        assert not tab.go(place).page.locator(".failure").count(), place
    expect(tab.card("Why it waits")).to_contain_text("hopper")
    expect(tab.page.get_by_role("button", name="Cancel job")).to_have_count(0)
    sent = [(answer.url, answer.text()) for answer in answers[:]]
    assert not [text for _, text in sent if re.search(f'secret|{theirs.id}\\b|"default"', text)]
    floor = json.loads(next(text for url, text in sent if url.endswith("/floor")))
    assert [pool["jobs"] for pool in floor["pools"]] == [[], []]

    tab.go(f"jobs/{theirs.id}").shows("Not found")
    for place in ("jobs?tenant=default", "alarms", "access"):
        tab.go(place).shows("Your token may not see this")


def test_a_token_made_here_signs_in_until_it_is_revoked_here(admin, visit, browser):
    tab = visit("access")
    tab.press("New token")
    tab.page.get_by_label("Name").fill("visitor")
    tab.confirm("Create")
    token = tab.page.locator(".secret").inner_text()
    tab.confirm("Done")

    with watched_page(browser) as page:
        page.goto(f"{tab.root}/#/usage")
        for typed, then in (("myriad_wrong", "does not accept"), (f" {token} ", "Prices now")):
            page.get_by_label("Token").fill(typed)
            page.keyboard.press("Enter")
            expect(page.get_by_role("main")).to_contain_text(then)

        tab.row("visitor").get_by_role("button", name="Revoke").click()
        tab.confirm("Revoke the token")
        expect(page.get_by_role("heading")).to_have_text(["Sign in to Myriad"])
    expect(tab.go("access?view=audit").row("RevokeToken")).to_contain_text("OK")


def test_the_commands_link_signs_in_and_leaves_no_token_behind(live, admin, browser):
    link = json.loads(myriad(live.home.root, "console", "--json").stdout)["url"]
    with watched_page(browser) as page:
        page.goto(link)
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        assert "token" not in page.url
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to Myriad")
        assert not page.evaluate("sessionStorage.length + localStorage.length")


def test_no_script_can_turn_text_into_markup(visit):
    tab = visit()
    with pytest.raises(Error, match="TrustedHTML"):
        tab.page.evaluate("document.body.innerHTML = '<b>x</b>'")
    policy = httpx.get(tab.root, trust_env=False).headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert not re.search(r"unsafe|\*|http|data:", policy)


def test_an_open_page_outlasts_a_server_that_does_not_answer(admin, visit):
    tab = visit()
    expect(tab.legend("Free")).to_have_text("192")
    tab.page.route("**/api/*", lambda route: route.abort("connectionrefused"))
    expect(tab.page.locator(".banner")).to_contain_text("out of date")
    expect(tab.legend("Free")).to_have_text("192")

    admin.submit(gang(8, name="afterwards"))
    tab.page.unroute_all(behavior="wait")
    expect(tab.legend("afterwards")).to_have_text("8")
    expect(tab.page.locator(".banner")).to_be_hidden()
