"""A server that is started as the Compose file does it, and scraped when well and in trouble."""

import json
import os
import re
import resource
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from myriad_ops.server.child import ChildServer
from tests.builders import HOUR
from tests.model_files import model_folder
from tests.ops.deploy.test_files import DEPLOY, needs
from tests.ops.monitoring import promtool
from tests.ops.monitoring.scrapes import Scrape, an_hour_like
from tests.ops.serving.provider import providing
from tests.servers import eventually, gang, logged, myriad, write_yaml

pytestmark = needs("openssl")

# At the server's speed, a day of real time.
LASTING = "10000d"
ROLES = ("admin", "viewer")
BUDGET = {"monthly_budget": {"chip_hours": 10**8}}
CLUSTER = {
    "pools": [
        {"name": "a", "system": "kunlun-64", "chips": 256},
        {"name": "b", "system": "dgx-h100", "chips": 16},
    ],
    "tenants": [{"name": "default", "quota": 8}, {"name": "secretive", "quota": 64} | BUDGET],
    "allow_commands": ["default"],
}
DASHBOARD = json.loads((DEPLOY / "grafana/myriad.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]


def script(folder, name, *arguments):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "MYRIAD_HOME": str(folder / "home")}
    return subprocess.run([DEPLOY / "docker" / name, *arguments], env=variables).returncode


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    for name in ("tls", "scrape", "user"):
        (folder / name).mkdir()
    return folder


@pytest.fixture(scope="module")
def server(folder):
    assert script(folder, "myriad-first-start", "certificate", folder) == 0
    options = f"--tls-cert={folder}/tls/tls.crt", f"--tls-key={folder}/tls/tls.key"
    options += (f"--cluster={write_yaml(folder / 'cluster.yaml', CLUSTER)}",)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder / "user"))
        server = ChildServer(folder / "home", *options, "--speed=10000", "--tray-actors=1")
    trust = ssl.create_default_context(cafile=folder / "scrape/ca.crt")
    with server, server.client() as admin:
        assert script(folder, "myriad-first-start", "token", folder) == 0
        server.admin, server.url = admin, admin.cluster().http_url
        tokens = {"admin": server.home.token_file, "viewer": folder / "scrape/token"}
        with httpx.Client(base_url=server.url, verify=trust, trust_env=False, timeout=120) as web:
            server.get = web.get
            server.scrape = lambda role="admin": Scrape(web, tokens[role].read_text().strip())
            yield server
    assert not logged(server, "request_failed")


@pytest.fixture(scope="module")
def calm(server):
    job = server.admin.submit(gang(8, LASTING, pool="b"))
    eventually(lambda: server.admin.job(job.id).state == "running")
    return {role: server.scrape(role) for role in ROLES}


@pytest.fixture(scope="module")
def troubled(server, calm, tmp_path_factory):
    admin, theirs = server.admin, {"tenant": "secretive"}
    admin.holds.create({"targets": ["b/tray-1"]})
    admin.submit(gang(256, LASTING, pool="a", checkpoint_interval="1h", **theirs))
    admin.models.add(model_folder(tmp_path_factory.mktemp("model")), "tiny", **theirs)
    admin.submit({"kind": "serve", "name": "x", "model": "tiny", "chips": 16, "pool": "b"} | theirs)
    for cabinet, kind in enumerate(["leak", "supply", "pump"]):
        admin.hardware.inject_fault({"target": f"a/cabinet-{cabinet}", "kind": kind})
    with providing() as provider:
        admin.models.add_remote("remote", "m", base_url=provider.url, **theirs)
        admin.chat("remote", "Hello", **theirs)
    admin.cancel(admin.submit(gang(16, pool="b", **theirs)).id)
    eventually(lambda: server.scrape()("alarms", kind="flow_low"))
    eventually(lambda: server.scrape()("jobs", state="pending") == 2)
    eventually(lambda: server.scrape()("cluster_longest_wait_seconds") > 6 * HOUR)
    return {role: server.scrape(role) for role in ROLES}


def test_faults_and_work_move_the_series(calm, troubled):
    before, after = calm["admin"], troubled["admin"]
    assert [before("chips", state=state) for state in ("free", "leased", "down")] == [264, 8, 0]
    assert (before("alarms"), before("cluster_longest_wait_seconds"), before("ready")) == (0, 0, 1)

    assert (after("chips"), after("chips", pool="b", state="held")) == (272, 8)
    assert after("chips", pool="a", state="down") >= 64
    assert after("alarms", kind="leak", severity="critical", pool="a") == 1
    assert after("alarms", kind="supply_failed") == after("alarms_raised_total", kind="leak") == 1
    assert after("jobs", tenant="secretive", state="pending") == 2
    assert after("longest_wait_seconds", tenant="secretive") > 6 * HOUR
    assert after("jobs_ended_total") == after("jobs_ended_total", state="cancelled") == 1
    assert after("tenant_leased_chips", tenant="default") == 8
    assert after("endpoints", tenant="secretive", state="unready") == 1
    assert after("model_tokens_total", tenant="secretive", direction="input") == 5
    assert after("calls_total", action="InjectFault", outcome="OK") == 3
    assert after("call_seconds_count", action="InjectFault") == 3


def test_a_viewer_sees_the_hardware_and_totals_but_no_other_tenant(server, troubled):
    seen = troubled["viewer"]
    assert "secretive" in troubled["admin"].text and "secretive" not in seen.text
    assert (seen("alarms", kind="leak"), seen("tenant_quota_chips")) == (1, 8)
    assert (seen("jobs", state="pending"), seen("cluster_jobs", state="pending")) == (0, 2)
    assert (seen("budget_used_ratio"), seen("cluster_budgets", state="ok")) == (0, 1)
    assert server.get("/metrics").status_code == 401


def test_no_alert_needs_a_series_that_a_viewer_sees_only_in_part(troubled):
    by_tenant = re.findall(r"^(\w+)\{.*\btenant=", troubled["admin"].text, re.MULTILINE)
    assert not set(by_tenant) & set(re.findall(r"\w+", promtool.RULES.read_text()))


def test_the_rules_the_dashboard_and_the_manual_name_only_what_is_there(troubled):
    exported = set(re.findall(r"^# TYPE (\w+)", troubled["admin"].text, re.MULTILINE))
    named = re.findall(r"\b(?:myriad|process)_\w+", f"{promtool.RULES.read_text()} {DASHBOARD}")
    assert {name.removesuffix("_bucket") for name in named} <= exported
    manual = (DEPLOY.parent / "docs/reference/operations.md").read_text()
    listed = set(re.findall(r"`(myriad_\w+)`", manual))
    assert listed == {name for name in exported if name.startswith("myriad_")}


@promtool.needed
def test_a_viewers_scrapes_fire_the_alerts_and_an_admins_fill_the_dashboard(
    calm, troubled, tmp_path
):
    promtool.run("check", "metrics", text=troubled["admin"].text)
    firing = ["CoolantLeak", "PowerSupplyLost", "CoolingFailing", "ChipsOutOfService"]
    firing += ["JobStarving", "TimeLostToFaults", "EndpointUnready"]
    filled = [
        query.replace("$instance", "here").replace("$__rate_interval", "5m")
        for query in QUERIES
        if "first_token" not in query  # That would need a model's weights.
    ]
    for role, after, alerts, queries in (
        ("viewer", calm, [], []),
        ("viewer", troubled, firing, []),
        ("admin", troubled, firing, filled),
    ):
        series = an_hour_like(calm[role], after[role])
        series['myriad_disk_free_bytes{instance="here",}'] = "1000000000000x60"
        promtool.expect(tmp_path, series, alerts, queries)


@needs("prometheus")
def test_prometheus_scrapes_the_server_and_raises_the_leak(folder, server, troubled):
    config = (DEPLOY / "prometheus/prometheus.yml").read_text()
    for theirs, ours in {
        "/etc/myriad": str(folder),
        "myriad:7471": server.url.removeprefix("https://"),
        "alerts.yml": str(promtool.RULES),
        "15s": "2s",
    }.items():
        config = config.replace(theirs, ours)
    (folder / "prometheus.yml").write_text(config)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def is_firing():
        with suppress(httpx.TransportError):
            return "of a leaks coolant" in server.get(f"http://{address}/api/v1/alerts").text

    options = "--config.file=prometheus.yml", "--storage.tsdb.path=series"
    command = "prometheus", *options, f"--web.listen-address={address}"
    with subprocess.Popen(command, cwd=folder) as prometheus:
        try:
            eventually(is_firing)
        finally:
            prometheus.terminate()


def test_alarms_clear_with_their_repair(server, troubled):
    hold = server.admin.holds.create({"targets": ["a"]})
    server.admin.hardware.repair("a")
    eventually(lambda: server.scrape()("alarms") == 0)
    assert server.scrape()("chips", state="down") == 0
    for job in server.admin.jobs():
        if not job.state.ended:
            server.admin.cancel(job.id)
    server.admin.holds.delete(hold.id)


def test_a_second_start_changes_nothing(folder, server):
    made = {file: file.read_bytes() for file in (folder / "scrape").iterdir()}
    for step in ("certificate", "token"):
        assert script(folder, "myriad-first-start", step, folder) == 0
    assert {file: file.read_bytes() for file in made} == made
    assert [it.role for it in server.admin.tokens.list() if it.name == "prometheus"] == ["viewer"]


def test_a_failed_handshake_is_one_line_for_the_client_and_leaves_the_log_json(server):
    address = f"tls://{server.admin.cluster().address}"
    done = myriad(server.home.root, "whoami", MYRIAD_ADDRESS=address)
    assert done.stderr.count("\n") == 1 and "untrusted certificate" in done.stderr
    assert all(map(json.loads, server.log.read_text().splitlines()))


def test_the_users_own_home_may_be_read_only(folder, server):
    job = server.admin.submit({"kind": "command", "command": "true", "memory": "100MB"})
    assert server.admin.wait(job.id).state == "succeeded"
    assert list((folder / "user").iterdir()) == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_server_that_cannot_store_is_alive_but_not_ready(folder, server):
    assert server.get("/readyz").json() == {"status": "ok"}
    assert script(folder, "myriad-ready", server.url) == 0
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, hard))
    try:
        eventually(lambda: server.get("/readyz").status_code == 503)
        assert "database" in server.get("/readyz").json()["problems"][0]
        assert server.get("/healthz").status_code == 200
        assert script(folder, "myriad-ready", server.url) == 1
        assert (it := server.scrape())("ready") == 0 and it("commits_failed_total") > 0
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (soft, hard))
    eventually(lambda: server.get("/readyz").status_code == 200)


def test_a_server_that_has_lost_every_tray_is_not_ready_until_they_are_back(server):
    psutil.Process(logged(server, "tray_actor_up")[-1]["pid"]).kill()
    problems = eventually(lambda: server.get("/readyz").json().get("problems"))
    assert problems == ["The trays have not reported."]
    eventually(lambda: server.get("/readyz").status_code == 200)
