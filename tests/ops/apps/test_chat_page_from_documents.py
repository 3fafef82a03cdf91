"""A newcomer's way from a folder of documents to a cited answer: real commands, real weights."""

import json
from pathlib import Path

import yaml
from playwright.sync_api import expect

from tests import real_models, servers
from tests.browser import chromium, watched_page
from tests.surfaces import HANDBOOK, write_files

EXAMPLE = Path(__file__).parents[3] / "examples/ask/app.yaml"


def test_two_commands_lead_to_a_page_with_cited_answers(admin, server, tmp_path):
    for hub_id in (real_models.CHAT, real_models.EMBEDDING):
        real_models.hub_folder(hub_id)
    spec = yaml.safe_load(EXAMPLE.read_text())
    spec["blocks"]["answer"]["model"] = real_models.CHAT  # Smaller than the example's.

    def myriad(*arguments):
        done = servers.myriad(server.home.root, *arguments, "--json", HF_HUB_OFFLINE="1")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with chromium() as browser, watched_page(browser) as page:
        myriad("knowledge", "add", "docs", write_files(tmp_path / "documents", HANDBOOK))
        page.goto(myriad("app", "deploy", servers.write_yaml(tmp_path / "app.yaml", spec))["url"])
        page.get_by_label("Message").fill("Where is the warehouse that parcels leave from?")
        page.keyboard.press("Enter")

        page.locator(".answer a.mark").first.click()

        expect(page.locator(".answer")).to_contain_text("Leipzig")
        expect(page.locator(".source[open] .file")).to_contain_text("shipping.md")
        expect(page.locator(".source[open] blockquote")).to_contain_text("every Tuesday")
