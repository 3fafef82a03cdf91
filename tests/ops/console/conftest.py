from contextlib import ExitStack

import pytest

from tests import servers
from tests.browser import chromium, watched_page
from tests.ops.console.tabs import CLUSTER, Tab


@pytest.fixture(scope="package")
def live(tmp_path_factory):
    with servers.start(tmp_path_factory.mktemp("console"), CLUSTER) as started:
        yield started
    for event in ("request_failed", "rpc_failed"):
        assert not servers.logged(started, event)


@pytest.fixture
def admin(live):
    """The cluster is left idle afterwards."""
    with live.client() as client:
        yield client
        servers.remove_all_but(client, (), ())
        servers.restore(client, CLUSTER)


# Playwright keeps an event loop running, so it must be gone before other folders' tests start.
@pytest.fixture(scope="package")
def browser(live):
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, live, admin):
    """Opens a place in a new tab, signed in with `token`, or else as the admin."""
    with ExitStack() as stack:

        def open_tab(place="", token=None, **options):
            page = stack.enter_context(watched_page(browser, **options))
            tab = Tab(page, admin.cluster().http_url)
            tab.sign_in(token or live.home.token_file.read_text().strip())
            return tab.go(place)

        yield open_tab
