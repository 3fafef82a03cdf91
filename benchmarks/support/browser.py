"""The console in a real Chromium, which can reach nothing but this machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import Inputs

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def chromium(inputs: Inputs) -> str:
    return inputs.program(
        "chromium", "chromium-headless-shell", "chromium-browser", "google-chrome"
    )


@contextmanager
def overview(program: str, url: str, token: str, coloured_by: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(f"{url}/#token={token}")
        page.get_by_role("button", name=coloured_by, exact=True).click()
        page.locator(".floor[aria-busy=false] canvas").wait_for()
        page.locator(".loading").first.wait_for(state="detached")
        yield page
        browser.close()
