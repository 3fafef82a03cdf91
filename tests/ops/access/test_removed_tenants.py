"""A tenant with one of everything is removed, and another takes its name."""

import json
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import myriad
from myriad.home import Home
from myriad.specs.loading import load_cluster
from myriad_kernel.access.secrets import SecretStore
from tests import servers
from tests.model_files import model_folder, rows_file
from tests.ops.access.ports import reason
from tests.ops.serving.provider import chunk, providing
from tests.ops.upkeep.homes import contents, sql, write
from tests.release.old_client import missing, unpack

HUSH = "hush7f3"
RELEASE = Path(__file__).parents[2] / "release/0.1.0"
GATED = {"name": "gated", "blocks": {"check": {"type": "approval", "question": HUSH}}}
ASKING = {"name": "asking", "blocks": {"a": {"type": "model", "model": "remote", "prompt": "Hi"}}}
OWNER = {"name": "wasps", "quota": 64}
KINDS = ["app", "run", "job", "model", "data set", "route", "knowledge base", "secret"]


def cluster(*names):
    """Each has room for what `stock` stores, but not for one more data set."""
    tenants = [{"name": name, "storage": "3.5MB"} for name in names]
    return servers.MIXED | {"tenants": tenants, "allow_commands": list(names)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its own, since the usage and audit entries of removed tenants stay for good."""
    with servers.start(tmp_path_factory.mktemp("removals")) as started:
        yield started
    assert not servers.logged(started, "rpc_failed")


@pytest.fixture(scope="module")
def provider():
    with providing() as started:
        yield started


@pytest.fixture
def admin(client):
    yield client
    client.apply_cluster(servers.MIXED)
    for each in client.tenants.removed():
        client.tenants.delete(each.id)


def stock(server, admin, provider, tenant, folder):
    admin.apply_cluster(cluster(tenant))
    admin.models.add_remote("remote", "m", base_url=provider.url, api_key="key-1", tenant=tenant)
    token = admin.tokens.create(tenant, "user", name=HUSH).token
    with server.client(token=token) as own:
        program = {"kind": "command", "command": "sh -c 'echo $WORD | tee out'", "memory": "100MB"}
        job = own.wait(own.submit(program | {"env": {"WORD": HUSH}}, request_id="once").id)
        weights = own.models.add(model_folder(folder / "weights", note=f"{HUSH} {tenant}"))
        own.models.alias(weights.reference, "prod")
        own.datasets.add(write(folder / "rows.jsonl", '{"text": "a", "label": "b"}\n' * 25_000))
        own.routes.apply({"name": "desk", "models": ["remote"]})
        own.chat("desk", "Hi")
        own.knowledge.add("notes", write(folder / "notes.txt", f"It says {HUSH}."), vectors=False)
        admin.secrets.set("KEY", HUSH, tenant=tenant)
        own.secrets.set("OWN", HUSH)
        url = own.apps.deploy(GATED).url
        own.apps.deploy(ASKING)
        run = own.apps.wait(own.apps.start("gated", text="x").id)
        assert own.apps.run("asking", text="x").state == "succeeded"
    return SimpleNamespace(token=token, job=job, run=run, url=url, weights=weights)


def everything(client):
    lists = client.models, client.datasets, client.routes, client.knowledge, client.apps
    found = [each.list() for each in (*lists, client.secrets)]
    found += [client.jobs(), client.apps.runs(), client.endpoints()]
    return [*found, client.usage(), client.model_usage()]


def newcomer(server, admin, tenant):
    return server.client(token=admin.tokens.create(tenant, "user").token)


def start_by_link(url):
    page, _, key = url.partition("#key=")
    headers, body = {"authorization": f"Bearer {key}"}, {"inputs": {"text": "x"}, "wait": False}
    return httpx.post(f"{page}/runs", json=body, headers=headers, trust_env=False, timeout=60)


def counted_for(admin, tenant):
    """The tenant's series that are not zero, as its viewer scrapes them."""
    headers = {"authorization": f"Bearer {admin.tokens.create(tenant, 'viewer').token}"}
    url = f"{admin.cluster().http_url}/metrics"
    lines = httpx.get(url, headers=headers, trust_env=False, timeout=60).text.splitlines()
    return [line for line in lines if f'"{tenant}"' in line and not line.endswith(" 0.0")]


def run(server, *arguments):
    done = servers.myriad(server.home.root, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_new_tenant_of_the_name_has_nothing_and_an_admin_recovers_it_all(
    server, admin, provider, tmp_path
):
    old = stock(server, admin, provider, "birds", tmp_path)
    with newcomer(server, admin, "birds") as user:
        assert all(everything(user)) and counted_for(admin, "birds")
    release = threading.Event()
    provider.answer = (release.wait(60) and chunk("stop", content="Late") for _ in range(1))
    heard = len(provider.heard)
    busy = admin.apps.start("asking", {"text": "x"}, tenant="birds")
    servers.eventually(lambda: len(provider.heard) > heard)

    assert "set aside whatever birds has, as birds~1" in admin.apply_cluster(cluster()).changes
    admin.apply_cluster(cluster("birds", "heirs"))
    release.set()
    provider.reset()
    with newcomer(server, admin, "birds") as new:
        assert not any(everything(new)) and counted_for(admin, "birds") == []
        assert reason(lambda: list(new.logs(old.job.id))) == "JOB_NOT_FOUND"
        for each in (old.run, busy):
            assert reason(lambda each=each: new.apps.get_run(each.id)) == "RUN_NOT_FOUND"
        assert reason(lambda: new.jobs(tenant="birds~1")) == "OTHER_TENANT"
        assert start_by_link(old.url).status_code == 401
        assert HUSH not in {each.caller for each in admin.audit.list(tenant="birds")}
        # Its request ids, version numbers and storage are its own, and its apps work.
        assert new.cancel(new.submit(servers.gang(), request_id="once").id).id != old.job.id
        rows = write(tmp_path / "rows.jsonl", '{"text": "c", "label": "d"}\n' * 25_000)
        assert new.datasets.add(rows).reference == "rows@1"
        admin.models.add_remote("remote", "m", base_url=provider.url, tenant="birds")
        new.apps.deploy(ASKING)
        assert new.apps.run("asking", text="x").state == "succeeded"

    (removed,) = admin.tenants.removed()
    assert [held.kind for held in removed.holdings] == KINDS
    assert "2 models (remote, weights)" in run(server, "tenant", "removed")
    assert [job.id for job in admin.jobs(tenant="birds~1")] == [old.job.id]
    assert HUSH in {each.caller for each in admin.audit.list(tenant="birds~1")}
    with pytest.raises(
        myriad.Conflict, match="the app asking, the data set rows, the model remote"
    ):
        admin.tenants.recover("birds~1")

    run(server, "tenant", "recover", "birds~1", "--into", "heirs")
    assert admin.tenants.removed() == []
    with newcomer(server, admin, "heirs") as heir:
        assert HUSH in "".join(heir.logs(old.job.id))
        assert HUSH in (server.home.jobs_folder / "work" / old.job.id / "out").read_text()
        pulled = heir.models.pull("weights@prod", tmp_path / "pulled")
        assert contents(pulled) == contents(tmp_path / "weights")
        assert {each.tenant for each in (*heir.models.list(), *heir.apps.runs())} == {"heirs"}
        assert (heir.usage(), heir.model_usage()) == ([], [])
        assert heir.chat("desk", "Hi").text and provider.heard[-1][1] == "Bearer key-1"
        assert HUSH in heir.knowledge.search("notes", "says")[0].text
        assert heir.apps.get_run(busy.id).state == "cancelled"
        with pytest.raises(myriad.MyriadError, match=f"acts for {HUSH}, whose tokens are all"):
            heir.apps.run("asking", text="x")
        admin.tokens.create("heirs", "user", user=HUSH)
        assert heir.apps.wait(heir.apps.approve(old.run.id).id).state == "succeeded"
    assert SecretStore(server.home.secrets_folder).read("heirs", "KEY") == HUSH
    assert SecretStore(server.home.secrets_folder).read("heirs", "OWN", user=HUSH) == HUSH
    with server.client(token=old.token) as former:
        assert reason(former.whoami) == "TOKEN_REVOKED"


def test_a_removal_by_mistake_is_undone_and_deleting_leaves_only_the_bills(
    server, admin, provider, tmp_path
):
    old = stock(server, admin, provider, "fish", tmp_path)
    with newcomer(server, admin, "fish") as user:
        before = everything(user)
    admin.apply_cluster(cluster())
    assert reason(lambda: admin.tenants.recover("fish~1")) == "UNKNOWN_TENANT"
    admin.apply_cluster(cluster("fish"))
    admin.tenants.recover("fish~1")
    with newcomer(server, admin, "fish") as user:
        after = everything(user)
    for counting in (8, 2):  # Endpoints and routes count calls in memory.
        assert [e.name for e in after.pop(counting)] == [e.name for e in before.pop(counting)]
    assert after == before
    assert start_by_link(old.url).is_success

    admin.apply_cluster(cluster())
    assert "1 job" in run(server, "tenant", "delete", "fish~2")
    assert reason(lambda: admin.tenants.delete("fish~2")) == "REMOVED_TENANT_NOT_FOUND"
    assert reason(lambda: admin.job(old.job.id)) == "JOB_NOT_FOUND"
    assert reason(lambda: admin.apps.get_run(old.run.id)) == "RUN_NOT_FOUND"
    home = server.home
    left = [*home.root.glob("[ks]*/fish*"), *home.jobs_folder.glob(f"*/{old.job.id}")]
    assert [*left, *home.jobs_folder.glob(f"logs/{old.job.id}.*")] == []
    blobs = contents(home.registry_folder / "blobs").values()
    assert not any(f"{HUSH} fish".encode() in each for each in blobs)
    named = (
        "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.name = 'tenant'"
    )
    holding = {
        table
        for (table,) in sql(home.database, named)
        if sql(home.database, f"SELECT 1 FROM {table} WHERE tenant LIKE 'fish%'")
    }
    assert holding == {"usage", "token_usage", "former_parents", "audit", "tokens"}


def test_the_id_of_a_job_stays_hidden_once_its_tenant_is_deleted(server, admin):
    admin.apply_cluster(servers.MIXED | {"tenants": [{"name": "ants"}, OWNER]})
    with newcomer(server, admin, "ants") as user:
        victim = user.submit(servers.gang(64, pool="hopper"))
        urgent = admin.submit(servers.gang(64, pool="hopper", tenant="wasps"))
        servers.eventually(lambda: user.job(victim.id).preemptions)
        admin.cancel(urgent.id)
        user.cancel(victim.id)
        servers.eventually(lambda: admin.cluster().chips_free == 192)
        admin.apply_cluster(cluster("ants"))
        admin.tenants.delete("wasps~1")
        told = " ".join(event.message for event in user.watch(victim.id))
    assert "another tenant's job" in told and urgent.id not in told


@pytest.mark.parametrize("is_recovered", [False, True])
def test_past_use_counts_against_a_name_only_once_it_is_recovered(admin, is_recovered):
    heavy, light = f"heavy{is_recovered:d}", f"light{is_recovered:d}"

    def submit(tenant, chips, duration="100d"):
        return admin.submit(servers.gang(chips, duration, pool="hopper", tenant=tenant))

    admin.apply_cluster(cluster(heavy, light))
    for tenant, chips in ((heavy, 56), (light, 1)):
        admin.wait(submit(tenant, chips, "20s").id)
    servers.eventually(lambda: admin.cluster().chips_free == 192)
    admin.apply_cluster(cluster(light))
    admin.apply_cluster(cluster(heavy, light))
    if is_recovered:
        admin.tenants.recover(f"{heavy}~1")
    submit("default", 64)
    jobs = {tenant: submit(tenant, 64) for tenant in (light, heavy)}
    assert admin.why(jobs[heavy].id).jobs_ahead == is_recovered
    for job in jobs.values():
        admin.cancel(job.id)
    servers.eventually(lambda: admin.cluster().jobs_waiting == 0)


def test_a_name_stays_taken_until_all_is_set_aside(server, admin, tmp_path):
    admin.apply_cluster(cluster("bees"))
    admin.knowledge.add("notes", write(tmp_path / "a.txt", HUSH), vectors=False, tenant="bees")
    admin.secrets.set("KEY", HUSH, tenant="bees")
    obstacle = write(server.home.secrets_folder / "bees~1", "not a folder")
    (warning,) = admin.apply_cluster(cluster()).warnings
    assert "no tenant can take that name yet" in warning
    assert reason(lambda: admin.apply_cluster(cluster("bees"))) == "TENANT_NOT_SET_ASIDE"
    obstacle.unlink()
    admin.apply_cluster(cluster("bees"))
    assert admin.secrets.list(tenant="bees") == admin.knowledge.list(tenant="bees") == []
    assert [held.kind for held in admin.tenants.removed()[0].holdings] == KINDS[-2:]

    # As from a call that was just ending.
    admin.apply_cluster(cluster())
    admin.datasets.add(rows_file(tmp_path / "late.jsonl"), tenant="bees")
    admin.apply_cluster(cluster("bees"))
    assert admin.datasets.list(tenant="bees") == []


def test_the_next_server_sets_aside_what_0_1_0_or_a_crash_left(tmp_path):
    """Also, the release's bills are as they were."""
    home = Home(unpack(RELEASE, tmp_path))
    ((stored, time_s),) = sql(home.database, "SELECT spec, time_s FROM cluster")
    sql(home.database, "UPDATE jobs SET tenant = 'gone' WHERE number = 1")
    sql(home.database, "UPDATE registry_versions SET tenant = 'gone' WHERE name = 'remote'")
    shutil.copy(home.knowledge_folder / "default@notes.db", home.knowledge_folder / "gone@notes.db")
    write(home.secrets_folder / "keyed/KEY", HUSH)
    spec = json.loads(stored)

    def having(*names):
        return load_cluster(spec | {"tenants": [*spec["tenants"], *({"name": n} for n in names)]})

    options = "--speed=0.000001", "--tray-actors=0", "--cpus=0.001"
    with servers.Server(home.root, *options) as server, server.client() as admin:
        left = {t.id: [held.kind for held in t.holdings] for t in admin.tenants.removed()}
        assert left == {"gone~1": ["job", "model", "knowledge base"], "keyed~1": ["secret"]}
        answers = map(json.loads, (RELEASE / "answers.jsonl").read_text().splitlines())
        (then,) = (replies[0]["usage"] for name, _, replies in answers if name == "GetUsage")
        assert missing(then, [dict(each) for each in admin.usage(until_s=time_s)]) == []

        # An admin may put secrets in place for a tenant that is yet to come.
        write(home.secrets_folder / "cut/KEY", HUSH)
        admin.apply_cluster(having("gone", "keyed", "cut"))
        assert [each.name for each in admin.secrets.list(tenant="cut")] == ["KEY"]
        for name in ("gone", "keyed"):
            with newcomer(server, admin, name) as new:
                assert not any(everything(new))
        admin.secrets.set("KEY", HUSH, tenant="keyed")

    # One removal was stored before the crash, and one was only expected.
    sql(home.database, "UPDATE cluster SET spec = ?", having("gone", "keyed").model_dump_json())
    for row in (("cut~1", "cut"), ("keyed~2", "keyed")):
        sql(home.database, "INSERT INTO removed_tenants VALUES (NULL, ?, ?, 1, 'leaving')", *row)
    with servers.Server(home.root, *options) as server, server.client() as admin:
        assert [each.id for each in admin.tenants.removed()] == ["gone~1", "keyed~1", "cut~1"]
        assert len(admin.secrets.list(tenant="keyed")) == 1
