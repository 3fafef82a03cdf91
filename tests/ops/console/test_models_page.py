"""The Models page, and the commands that show the same."""

import shlex
from contextlib import suppress

import pytest
from playwright.sync_api import expect

import myriad
from tests.model_files import model_folder, rows_file
from tests.ops.console.tabs import MARKUP
from tests.ops.serving.callers import command, ready
from tests.ops.serving.provider import providing


@pytest.fixture
def provider(admin):
    with providing() as provider:
        admin.models.add_remote("afar", "theirs", base_url=provider.url)
        yield provider


def row(tab, name):
    return tab.page.get_by_role("row").filter(has=tab.page.get_by_text(name, exact=True))


def cell(tab, name, column):
    return row(tab, name).locator(f'[data-label="{column}"]')


def fail(admin, model):
    with pytest.raises(myriad.MyriadError):
        admin.chat(model, "Hi")


def test_each_endpoint_shows_its_own_tenants_totals(visit, admin, provider):
    for tenant, calls in ("default", 2), ("vision", 1):
        admin.models.add_remote("counted", "theirs", base_url=provider.url, tenant=tenant)
        for _ in range(calls):
            admin.chat("counted", "Hi", tenant=tenant)
    tab = visit("models")
    for column, total in ("Requests", "2"), ("Tokens in", "10"), ("Tokens out", "4"):
        expect(cell(tab, "counted", column)).to_have_text(total)
    expect(cell(tab.go("models?tenant=vision"), "counted", "Requests")).to_have_text("1")


def test_a_provider_that_fails_every_call_is_not_shown_as_served(visit, live, admin, provider):
    admin.routes.apply({"name": "front", "models": ["afar"]})
    ready(admin, admin.submit({"kind": "serve", "model": "afar", "name": "anear"}).id)
    tab = visit("models")
    expect(cell(tab, "afar", "State")).to_have_text("Not called yet")

    provider.status, provider.answer = 503, {"error": {"message": MARKUP}}
    fail(admin, "front")
    for name in "afar", "anear", "front":
        expect(cell(tab, name, "State")).to_contain_text("Failing")
    expect(cell(tab, "afar", "State")).to_contain_text(MARKUP)
    expect(cell(tab.go("models?view=routes"), "afar", "State")).to_contain_text("Failing")
    assert command(live, "endpoints").count("failing") == 3
    assert "failing" in command(live, "route", "show", "front")

    provider.reset()
    admin.chat("anear", "Hi")
    expect(cell(tab, "afar", "State")).to_have_text("Served")
    assert "failing" not in command(live, "endpoints")
    admin.routes.delete("front")


def test_refusals_mean_failing_only_if_they_go_on_and_are_never_quoted(admin, provider):
    def afar():
        return next(each for each in admin.endpoints() if each.name == "afar")

    admin.chat("afar", "Hi")
    provider.status, provider.answer = 400, {"error": {"message": "Not that private prompt"}}
    states = [fail(admin, "afar") or afar().state for _ in range(3)]
    assert states == ["served", "served", "failing"] and "private" not in afar().failure
    admin.models.add_remote("afar", "theirs", base_url=provider.url, api_key="new")
    assert afar().state == "not called yet"


@pytest.mark.parametrize(("view", "source"), [("registry", "FOLDER"), ("datasets", "FILE")])
def test_an_empty_pages_command_fills_it(visit, live, admin, tmp_path, view, source):
    given = {"FOLDER": model_folder(tmp_path / "m"), "FILE": rows_file(tmp_path / "rows.jsonl")}
    tab = visit(f"models?view={view}&tenant=vision")
    program, *words = shlex.split(tab.page.locator(".empty code").inner_text())
    assert program == "myriad" and source in words
    command(
        live, *((given | {"NAME": "first"}).get(word, word) for word in words), "--tenant=vision"
    )
    tab.shows("first@")
    with suppress(myriad.NotFound):
        admin.datasets.delete("first", all_versions=True, tenant="vision")
