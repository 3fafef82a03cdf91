"""The steps of the Compose file, as plain processes."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from myriad_ops.server.child import ChildServer
from tests.ops.deploy.test_files import DEPLOY, needs
from tests.servers import MIXED, eventually, myriad, write_yaml

pytestmark = needs("openssl")


def run(folder, script, *arguments):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "MYRIAD_HOME": str(folder / "home")}
    return subprocess.run([DEPLOY / "docker" / script, *arguments], env=variables).returncode


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    for name in ("tls", "scrape", "user"):
        (folder / name).mkdir()
    return folder


@pytest.fixture(scope="module")
def admin(folder):
    assert run(folder, "myriad-first-start", "certificate", folder) == 0
    cluster = write_yaml(folder / "cluster.yaml", MIXED | {"allow_commands": ["default"]})
    options = f"--tls-cert={folder}/tls/tls.crt", f"--tls-key={folder}/tls/tls.key"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder / "user"))
        server = ChildServer(folder / "home", *options, f"--cluster={cluster}", "--tray-actors=1")
    with server, server.client() as admin:
        eventually(lambda: run(folder, "myriad-ready", admin.cluster().http_url) == 0)
        assert run(folder, "myriad-first-start", "token", folder) == 0
        yield admin


def test_a_second_start_changes_nothing(folder, admin):
    made = {file: file.read_bytes() for file in (folder / "scrape").iterdir()}
    for step in ("certificate", "token"):
        assert run(folder, "myriad-first-start", step, folder) == 0
    assert {file: file.read_bytes() for file in made} == made
    assert [it.role for it in admin.tokens.list() if it.name == "prometheus"] == ["viewer"]


def test_the_health_check_can_fail(folder, admin):
    assert run(folder, "myriad-ready", f"{admin.cluster().http_url}/elsewhere") == 1


def test_a_failed_handshake_is_one_line_for_the_client_and_leaves_the_log_json(folder, admin):
    done = myriad(folder / "home", "whoami", MYRIAD_ADDRESS=f"tls://{admin.cluster().address}")
    assert done.stderr.count("\n") == 1 and "untrusted certificate" in done.stderr
    assert all(map(json.loads, (folder / "home/server.log").read_text().splitlines()))


def test_the_users_own_home_may_be_read_only(folder, admin):
    job = admin.submit({"kind": "command", "command": "true", "memory": "100MB"})
    assert admin.wait(job.id).state == "succeeded"
    assert list((folder / "user").iterdir()) == []


@needs("prometheus")
def test_prometheus_scrapes_the_server_and_raises_a_leak(folder, admin):
    config = (DEPLOY / "prometheus/prometheus.yml").read_text()
    for theirs, ours in {
        "/etc/myriad": str(folder),
        "myriad:7471": admin.cluster().http_url.removeprefix("https://"),
        "alerts.yml": str(DEPLOY / "prometheus/alerts.yml"),
        "15s": "2s",
    }.items():
        config = config.replace(theirs, ours)
    (folder / "prometheus.yml").write_text(config)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def is_firing():
        with suppress(httpx.TransportError):
            alerts = httpx.get(f"http://{address}/api/v1/alerts", trust_env=False)
            return "A cabinet of kunlun leaks coolant" in alerts.text

    admin.inject_fault({"target": "kunlun/cabinet-0", "kind": "leak"})
    options = "--config.file=prometheus.yml", "--storage.tsdb.path=series"
    command = "prometheus", *options, f"--web.listen-address={address}"
    with subprocess.Popen(command, cwd=folder) as prometheus:
        try:
            eventually(is_firing)
        finally:
            prometheus.terminate()
