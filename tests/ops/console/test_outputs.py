"""Browsing a job's folder, and downloading from it."""

import os
import random
from urllib.parse import quote, unquote

import httpx
import pytest
from playwright.sync_api import expect

from myriad.registry import CHUNK_BYTES
from tests.ops.console.tabs import MARKUP, PHONE, fits_a_phone

PAGE = f"{MARKUP}.html"
# A header's end, a quote, a byte that is not UTF-8, and a mark that turns text around.
ODD = b'a\r\nSet-Cookie: x"; y=\xff\xe2\x80\xaefdp.exe'
ODD_SHOWN = r'a\r\nSet-Cookie: x"; y=\xff\u202efdp.exe'


@pytest.fixture(scope="module")
def made(live):
    """An ended job's id and its folder, which tests fill as its program would have."""
    with live.client() as client:
        job = client.wait(client.submit({"kind": "command", "command": "touch first"}).id)
    return job.id, live.home.jobs_folder / "work" / job.id


@pytest.fixture
def web(admin):
    with httpx.Client(base_url=admin.cluster().http_url, trust_env=False, timeout=120) as client:
        yield client


def call(web, token, name, **fields):
    headers = {"authorization": f"Bearer {token}"}
    return web.post(f"/console/api/{name}", json=fields, headers=headers)


def link_to(web, token, job_id, path):
    return call(web, token, "download-ticket", id=job_id, path=path).json()["url"]


def test_a_folder_is_browsed_and_its_files_are_saved_whatever_their_names(made, visit, tmp_path):
    job_id, folder = made
    for name in ("step-10", "step-2"):
        (folder / "runs" / name).mkdir(parents=True)
    weights = random.Random(0).randbytes(2 * CHUNK_BYTES + 5)
    (folder / "runs/step-10/weights").write_bytes(weights)
    (folder / "runs/latest").symlink_to(folder / "runs/step-10")
    (folder / "runs/outside").symlink_to(tmp_path)
    for name in (PAGE, os.fsdecode(ODD), "l" * 255):
        (folder / "runs" / name).write_text("<script>alert(1)</script>")
    os.mkfifo(folder / "runs/pipe")

    tab = visit(f"jobs/{job_id}", viewport=PHONE)
    tab.card("Outputs").get_by_role("link", name="runs").click()
    links = "latest → step-10", "l" * 255, f"outside → {tmp_path}"
    expect(tab.column("Name")).to_have_text(["step-2", "step-10", PAGE, ODD_SHOWN, *links])
    fits_a_phone(tab, f"jobs/{job_id}/outputs?path=runs")
    expect(tab.row("outside").locator("a, button")).to_have_count(0)
    saved = tab.download(f"Download {PAGE}")
    assert saved.suggested_filename.endswith("&amp;.html")
    assert saved.path().read_text() == "<script>alert(1)</script>"

    tab.page.get_by_role("link", name="latest").click()
    assert tab.download("Download weights").path().read_bytes() == weights
    (folder / "runs/step-10/weights").unlink()
    tab.shows("This folder is empty")


def test_pages_of_a_large_folder_miss_and_repeat_nothing(made, admin, web):
    (job_id, folder), token = made, admin.tokens.create("default", "user").token
    (many := folder / "many").mkdir()
    names = [f"{kind}-{number}" for kind in ("sub", "file") for number in range(120)]
    for name in names:
        (many / name).mkdir() if name.startswith("sub") else (many / name).touch()
    found, after = [], ""
    while after is not None:
        level = call(web, token, "folder", id=job_id, path="many", after=after).json()
        found, after = found + [each["name"] for each in level["entries"]], level["next"]
    assert found == names


def test_a_download_is_an_attachment_and_its_link_works_once(made, admin, web):
    (job_id, folder), token = made, admin.tokens.create("default", "user")
    (folder / os.fsdecode(ODD)).write_text("<p>text")
    reply = web.get(link := link_to(web, token.token, job_id, quote(ODD)))
    assert (reply.text, reply.headers["content-type"]) == ("<p>text", "application/octet-stream")
    kind, _, name = reply.headers["content-disposition"].partition("; filename*=UTF-8''")
    assert (kind, unquote(name), quote(unquote(name), safe="")) == ("attachment", ODD_SHOWN, name)
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["content-security-policy"].startswith("sandbox")
    assert token.token not in link and web.get(link).status_code == 401

    assert web.get(link_to(web, token.token, job_id, "first")).content == b""
    link = link_to(web, token.token, job_id, "first")
    admin.tokens.revoke(token.id)
    assert web.get(link).status_code == 401


def test_a_file_that_changes_on_its_way_is_broken_off(made, admin, web):
    (job_id, folder), token = made, admin.tokens.create("default", "user").token
    # Far more than the connection holds, so the server cannot have read it all.
    with (folder / "large").open("wb") as file:
        file.truncate(2**34)
    with web.stream("GET", link_to(web, token, job_id, "large")) as reply:
        assert reply.headers["content-length"] == str(2**34)
        os.utime(folder / "large", (0, 0))
        with pytest.raises(httpx.RemoteProtocolError):
            for _ in reply.iter_raw():
                pass
    (folder / "large").unlink()


def test_no_path_leads_out_of_the_folder(made, admin, web, tmp_path):
    (job_id, folder), token = made, admin.tokens.create("default", "user").token
    (tmp_path / "private").write_text("not the job's")
    (folder / "away").symlink_to(tmp_path)
    for path in ("..", "%2E%2E/x", str(tmp_path), "away", "away/private", "a%00", "x" * 5000):
        for name in ("folder", "download-ticket"):
            reply = call(web, token, name, id=job_id, path=path)
            assert reply.status_code in (400, 404, 503), (name, path)


def test_whoever_may_not_pull_may_neither_browse_nor_download(live, made, admin, web, visit):
    ann, bob = (admin.tokens.create("default", "user", user=it).token for it in ("ann", "bob"))
    with live.client(token=ann) as client:
        client.secrets.set("KEY", "hunter2")
        spec = {"kind": "command", "command": "touch first", "secrets": ["KEY"]}
        private = client.wait(client.submit(spec).id).id
        client.secrets.delete("KEY")
    viewer, stranger = (
        admin.tokens.create(*it).token for it in (("default", "viewer"), ("vision", "lead"))
    )
    cases = (ann, private), (bob, made[0]), (bob, private), (viewer, made[0]), (stranger, made[0])
    for name, path in ("folder", ""), ("download-ticket", "first"):
        statuses = [call(web, token, name, id=id, path=path).status_code for token, id in cases]
        assert statuses == [200, 200, 403, 403, 404]
    expect(visit(f"jobs/{private}", bob).card("Outputs")).to_contain_text("belongs to ann")
