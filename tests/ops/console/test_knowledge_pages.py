import pytest
from playwright.sync_api import expect

from tests.apps import app
from tests.toolkit.knowledge.documents import pdf, write


@pytest.fixture
def folder(admin, tmp_path):
    files = {"old.txt": "Leave is twenty days.", "new.pdf": pdf("Leave is thirty days.")}
    admin.knowledge.add("rules", write(tmp_path / "docs", files), vectors=False)
    yield tmp_path / "docs"
    for each in admin.apps.list():
        admin.apps.delete(each.name)
    for base in admin.knowledge.list():
        admin.knowledge.delete(base.name)


def test_a_search_does_not_keep_showing_deleted_text(admin, visit, folder):
    tab = visit()
    tab.page.clock.install()
    tab.page.clock.pause_at(tab.page.evaluate("Date.now()") / 1000 + 60)
    tab.go("knowledge/rules?q=leave")
    expect(tab.card("Search")).to_contain_text("twenty")

    admin.knowledge.delete_documents("rules", "docs/old.txt")
    tab.press("Search")
    expect(tab.card("Search")).not_to_contain_text("twenty")
    expect(tab.card("Search")).to_contain_text("thirty")

    expect(tab.row("old.txt")).to_have_count(0)
    admin.knowledge.delete_documents("rules", "docs/new.pdf")
    tab.page.clock.run_for(20_000)
    tab.page.clock.resume()
    expect(tab.card("Search")).to_contain_text("No passage matches")


def test_a_broken_file_shows_whether_its_earlier_version_is_searched(admin, visit, folder):
    write(folder, {"new.pdf": "No PDF", "never.pdf": "No PDF"})
    admin.knowledge.add("rules", folder, vectors=False)
    tab = visit("knowledge/rules?q=thirty")

    expect(tab.card("Search")).to_contain_text("Leave is thirty days.")
    expect(tab.row("new.pdf")).to_contain_text("Its earlier version is searched.")
    expect(tab.row("new.pdf")).not_to_contain_text("Skipped")
    expect(tab.row("never.pdf")).to_contain_text("Skipped")


def test_a_base_warns_of_the_apps_that_deleting_it_would_break(admin, visit, folder):
    admin.apps.deploy(app("desk", found={"type": "retrieve", "knowledge": "rules", "query": "a b"}))
    tab = visit("knowledge")
    expect(tab.row("rules")).to_contain_text("desk")
    tab.go("knowledge/rules").shows("Deleting this base would break the apps that search it: desk.")
    tab.page.get_by_role("link", name="desk").click()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("desk")
