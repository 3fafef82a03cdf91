"""A real Chromium for tests, which can reach nothing but this machine."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

# The first builds no window around each page, and so takes half the CPU time of the others.
_PROGRAMS = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    names = os.environ.get("CHROMIUM", ""), *_PROGRAMS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed. Put it on PATH, or name it in CHROMIUM")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, **options):
    """A page that fails the test if a script throws, or if it asks for any other host."""
    # Drawing the frames of animations would take a third of a test's CPU time.
    context = browser.new_context(reduced_motion="reduce", **options)
    context.set_default_timeout(120_000)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    local = ("http://127.0.0.1:", "https://127.0.0.1:", "data:", "blob:", "about:")
    page.on("request", lambda asked: asked.url.startswith(local) or faults.append(asked.url))
    try:
        yield page
    finally:
        context.close()
    assert not faults
