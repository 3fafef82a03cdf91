"""The console, a chat page and the APIs over TLS, behind nginx as the manual sets it up."""

import json
import ssl
import threading
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from myriad import Client, NotFound
from tests import servers
from tests.apps import app, scripted_model
from tests.browser import watched_page
from tests.endpoints import pausing
from tests.model_files import model_folder
from tests.ops.access.test_tls import LOOPBACK, issue
from tests.ops.console.nginx import free_ports, needs_nginx, nginx
from tests.ops.console.tabs import Tab

pytestmark = needs_nginx


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Even `admin` goes through nginx."""
    folder = tmp_path_factory.mktemp("nginx")
    port, http_port, grpc_port = free_ports(3)
    url, address, ca_file = f"https://127.0.0.1:{port}", f"127.0.0.1:{port}", folder / "ca.pem"
    options = f"--port={grpc_port}", f"--http-port={http_port}", f"--public-url={url}/"
    with (
        servers.Server(folder / "home", *options, "--tray-actors=0") as server,
        nginx(folder, port, http_port, grpc_port, **issue(folder, LOOPBACK)),
        scripted_model() as model,
    ):
        server.client().close()
        token = server.home.token_file.read_text().strip()
        trust = {"verify": ssl.create_default_context(cafile=ca_file), "trust_env": False}
        with (
            Client(address, token, ca_file=ca_file) as admin,
            httpx.Client(base_url=url, timeout=120, **trust) as web,
        ):
            model.register(admin)
            web.headers["authorization"] = f"Bearer {token}"
            remote = {"MYRIAD_ADDRESS": address, "MYRIAD_CA_FILE": str(ca_file)}
            yield SimpleNamespace(
                url=url,
                server=server,
                admin=admin,
                web=web,
                model=model,
                app=admin.apps.deploy(app("parrot")),
                environment=remote | {"MYRIAD_TOKEN": token},
            )
    assert not servers.logged(server, "request_failed")


@pytest.fixture
def page(browser, site):
    """Every request must go to the public address. Chromium does not know the test's authority."""
    with watched_page(browser, ignore_https_errors=True) as opened:
        asked = []
        opened.on("request", lambda request: asked.append(request.url))
        yield opened
    assert [url for url in asked if not url.startswith(f"{site.url}/")] == []


def test_the_console_signs_in_by_link_and_by_form_and_follows_the_cluster(site, page, tmp_path):
    printed = servers.myriad(tmp_path, "console", "--json", **site.environment)
    page.goto(json.loads(printed.stdout)["url"])
    tab = Tab(page, site.url)
    expect(tab.tile("Jobs running")).to_have_text("0")
    job = site.admin.submit(servers.gang(name="proxied"))
    expect(tab.legend("proxied")).to_have_text("8")

    tab.press("Sign out")
    page.get_by_label("Token").fill(site.admin.tokens.create("default", "user").token)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="proxied").click()
    tab.shows("Running")
    site.admin.cancel(job.id)
    tab.shows("Cancelled")
    tab.go("models").shows(f"{site.url}/v1")


def test_a_chat_pages_answer_arrives_as_it_is_written(site, page):
    site.model.reply = pausing("One", " two", go_on := threading.Event())
    page.goto(site.app.url)
    page.get_by_label("Message").fill("Count")
    page.get_by_label("Message").press("Enter")
    expect(page.locator(".answer")).to_have_text("One")
    go_on.set()
    expect(page.locator(".answer[aria-busy=false]")).to_have_text("One two")


def test_a_redirect_stays_on_the_public_address(site):
    moved = site.web.get("/apps/default/parrot/")
    assert moved.headers["location"] == f"{site.url}/apps/default/parrot"


def test_a_page_that_nginx_compressed_is_not_sent_twice(site):
    first = site.web.get("/")
    assert first.headers["content-encoding"] == "gzip"
    assert site.web.get("/", headers={"if-none-match": first.headers["etag"]}).status_code == 304


def test_a_large_request_is_answered_or_refused_by_the_server_itself(site):
    site.model.reply = lambda request: "Read."

    def send(size_bytes, **headers):
        body = {"model": "scripted", "messages": [{"role": "user", "content": "x" * size_bytes}]}
        return site.web.post("/v1/chat/completions", json=body, headers=headers)

    assert send(2 * 2**20).json()["choices"][0]["message"]["content"] == "Read."
    assert send(17 * 2**20).json()["error"]["code"] == "request_too_large"
    assert send(15 * 2**20, authorization="Bearer myriad_wrong").status_code == 401


def test_the_sdk_uploads_watches_and_gets_whole_errors(site, tmp_path):
    added = site.admin.models.add(model_folder(tmp_path / "large", width=1500))
    assert sum(file.size_bytes for file in added.files) > 8 * 2**20
    job = site.admin.submit(servers.gang(duration="1s"))
    assert site.admin.wait(job.id).state == "succeeded"
    with pytest.raises(NotFound) as error:
        site.admin.job("job-999")
    assert error.value.reason == "JOB_NOT_FOUND"


def test_an_open_console_says_so_when_only_nginx_answers(site, page):
    """Last, since it stops the server."""
    tab = Tab(page, site.url)
    tab.sign_in(site.environment["MYRIAD_TOKEN"])
    expect(tab.tile("Jobs running")).to_have_text("0")
    site.server.stop()
    expect(page.locator(".banner")).to_contain_text("The server does not answer")
    expect(tab.tile("Jobs running")).to_have_text("0")
