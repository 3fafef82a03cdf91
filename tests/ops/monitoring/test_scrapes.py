"""A real server, scraped when all is well and again in the midst of trouble."""

import json
import re
import resource

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.builders import HOUR
from tests.model_files import model_folder
from tests.ops.monitoring import promtool
from tests.ops.serving.provider import providing
from tests.servers import eventually, gang, logged, start

CLUSTER = {
    "pools": [
        {"name": "a", "system": "kunlun-64", "chips": 256},
        {"name": "b", "system": "dgx-h100", "chips": 16},
    ],
    "tenants": [{"name": "default", "quota": 8}, {"name": "secretive", "quota": 64}],
}
DASHBOARD = json.loads((promtool.DEPLOY / "grafana/myriad.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]


class Scrape:
    def __init__(self, url, token):
        response = get(f"{url}/metrics", token).raise_for_status()
        self.text = response.text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        named = (each for each in self.samples if each.name == f"myriad_{name}")
        return sum(each.value for each in named if each.labels.items() >= labels.items())

    def series(self):
        def selector(name, labels):
            pairs = (f"{key}={json.dumps(value)}" for key, value in labels.items())
            return f'{name}{{instance="here",{",".join(pairs)}}}'

        return {selector(each.name, each.labels): each.value for each in self.samples}


def get(url, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.get(url, headers=headers, trust_env=False, timeout=120)


def an_hour_like(before, after):
    """Gauges stay as they ended, and counters grow in each minute as they did between the two."""
    was = before.series()
    return {
        name: f"0+{value - was.get(name, 0):f}x60"
        if re.match(r"\w+_(total|bucket|count|sum)\{", name)
        else f"{value:f}x60"
        for name, value in after.series().items()
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scraped")
    with start(folder, CLUSTER, speed=10_000, actors=1) as server, server.client() as admin:
        server.admin, server.url = admin, admin.cluster().http_url
        server.tokens = {"admin": server.home.token_file.read_text().strip()}
        server.tokens["viewer"] = admin.tokens.create("default", "viewer").token
        server.scrape = lambda role="admin": Scrape(server.url, server.tokens[role])
        yield server
    assert not logged(server, "request_failed")


@pytest.fixture(scope="module")
def calm(server):
    server.admin.submit(gang(8, pool="b"))
    return {role: server.scrape(role) for role in server.tokens}


@pytest.fixture(scope="module")
def troubled(server, calm, tmp_path_factory):
    admin, theirs = server.admin, {"tenant": "secretive"}
    admin.create_hold({"targets": ["b/tray-1"]})
    admin.submit(gang(256, pool="a", checkpoint_interval="1h", **theirs))
    admin.models.add(model_folder(tmp_path_factory.mktemp("model")), "tiny", **theirs)
    admin.submit({"kind": "serve", "name": "x", "model": "tiny", "chips": 16, "pool": "b"} | theirs)
    for cabinet, kind in enumerate(["leak", "supply", "pump"]):
        admin.inject_fault({"target": f"a/cabinet-{cabinet}", "kind": kind})
    with providing() as provider:
        admin.models.add_remote("remote", "m", base_url=provider.url, **theirs)
        admin.chat("remote", "Hello", **theirs)
    admin.cancel(admin.submit(gang(16, pool="b", **theirs)).id)
    eventually(lambda: server.scrape()("alarms", kind="flow_low"))
    eventually(lambda: server.scrape()("jobs", state="pending") == 2)
    eventually(lambda: server.scrape()("cluster_longest_wait_seconds") > 6 * HOUR)
    return {role: server.scrape(role) for role in server.tokens}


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
    assert get(f"{server.url}/metrics").status_code == 401


def test_the_rules_the_dashboard_and_the_manual_name_only_what_is_there(troubled):
    exported = set(re.findall(r"^# TYPE (\w+)", troubled["admin"].text, re.MULTILINE))
    named = re.findall(r"\b(?:myriad|process)_\w+", f"{promtool.RULES.read_text()} {DASHBOARD}")
    assert {name.removesuffix("_bucket") for name in named} <= exported
    manual = (promtool.DEPLOY.parent / "docs/reference/monitoring.md").read_text()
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


def test_alarms_clear_with_their_repair(server, troubled):
    server.admin.create_hold({"targets": ["a"]})
    server.admin.repair("a")
    eventually(lambda: server.scrape()("alarms") == 0)
    assert server.scrape()("chips", state="down") == 0


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_server_that_cannot_store_is_alive_but_not_ready(server):
    assert get(f"{server.url}/readyz").json() == {"status": "ok"}
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, hard))
    try:
        eventually(lambda: get(f"{server.url}/readyz").status_code == 503)
        assert "database" in get(f"{server.url}/readyz").json()["problems"][0]
        assert get(f"{server.url}/healthz").status_code == 200
        assert (it := server.scrape())("ready") == 0 and it("commits_failed_total") > 0
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (soft, hard))
    eventually(lambda: get(f"{server.url}/readyz").status_code == 200)


def test_a_server_that_has_lost_every_tray_is_not_ready_until_they_are_back(server):
    psutil.Process(logged(server, "tray_actor_up")[-1]["pid"]).kill()
    problems = eventually(lambda: get(f"{server.url}/readyz").json().get("problems"))
    assert problems == ["The trays have not reported."]
    eventually(lambda: get(f"{server.url}/readyz").status_code == 200)
