import pytest

from tests.apps import app, ask
from tests.browser import chromium, watched_page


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
