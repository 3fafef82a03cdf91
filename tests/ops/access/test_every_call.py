"""Every RPC and HTTP route that the server has, tried by those who must get nothing from it.

One tenant has a thing of every kind. A new method or route is covered as it stands. A new kind of
thing needs a line in `estate`.
"""

import json
import os
import re
import sqlite3
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from tests import servers
from tests.model_files import model_folder, rows_file
from tests.ops.access.walking import TellingServer, Walker
from tests.ops.serving.callers import official
from tests.ops.serving.provider import providing

OPEN_SERVICES = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}
OPEN_ROUTES = {
    "GET /healthz",
    "GET /readyz",
    # The console's and the apps' own files, which hold no data.
    "GET /",
    "GET /console/static/{file:path}",
    "GET /apps/-/{file}",
    "GET /apps/{tenant}/{name}",
}
READING = re.compile(r"(POST /console/api/)?(Get|List|Watch|Read|Explain|Search)[A-Z]\w+|GET .*")

# All that a colleague may ask about another's job. Whatever else takes a job's id must refuse.
FOR_COLLEAGUES = {
    *("GetJob", "WatchJob", "ReadJobLog", "ListJobMetrics", "ExplainJob", "Diagnose"),
    *("ListJobs", "ListJobFiles", "ReadJobFiles"),
}
# All that a lead may call and a user may not.
FOR_LEADS = {"CreateToken", "ListTokens", "RevokeToken"}

OWNER = "aviary"
# Inside the owner's things, and in no request.
SECRET = "hush7f3"
NAMES = ("falcon", "kestrel", "osprey", "harrier")
CLUSTER = servers.MIXED | {
    "tenants": [
        {"name": "zoo", "quota": 128},
        {"name": OWNER, "parent": "zoo", "quota": 128},
        {"name": "reptiles", "parent": "zoo"},
        {"name": "vision", "quota": 64},
    ],
    "allow_commands": [OWNER],
}
APP = {
    "name": "falcon",
    "description": SECRET,
    "blocks": {"check": {"type": "approval", "question": SECRET}},
}


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estate")
    cluster = servers.write_yaml(folder / "cluster.yaml", CLUSTER)
    options = f"--cluster={cluster}", "--tray-actors=0", "--cpus=8", "--rate-limit=0"
    with (
        TellingServer(folder / "home", *options) as server,
        server.client() as admin,
        server.client(
            token=(token := admin.tokens.create(OWNER, "user", name=SECRET)).token
        ) as own,
        providing() as provider,
        Walker(server, admin.cluster(), tenant="vision", name="falcon") as walker,
    ):
        admin.models.add_remote("falcon", SECRET, base_url=provider.url, tenant=OWNER)
        weights = own.models.add(model_folder(folder / "kestrel", note=SECRET))
        own.datasets.add(rows_file(folder / "falcon.jsonl"))
        own.routes.apply({"name": "osprey", "models": ["falcon"]})
        own.chat("osprey", "Hi")
        (folder / "report.txt").write_text(f"The report says {SECRET}.")
        own.knowledge.add("falcon", folder / "report.txt", vectors=False)
        neighbour = admin.submit(servers.gang(128, tenant="vision", pool="kunlun"))
        servers.eventually(lambda: admin.job(neighbour.id).state == "running")
        printing = {"kind": "command", "name": SECRET, "command": f"echo {SECRET}"}
        jobs = [
            own.wait(own.submit(printing).id),
            own.submit(servers.gang(name=SECRET, pool="kunlun")),
            own.submit({"kind": "serve", "name": "harrier", "model": "falcon"}),
        ]
        servers.eventually(lambda: own.job(jobs[-1].id).ready_replicas)
        servers.eventually(lambda: own.job(jobs[1].id).state == "running")
        hold = admin.holds.create({"targets": ["hopper"]})
        booking = {"tenant": OWNER, "pool": "kunlun", "chips": 8, "note": SECRET}
        reservation = admin.reservations.create(booking | {"at": "2099-01-01", "duration": "1d"})
        app = own.apps.deploy(APP)
        run = own.apps.wait(own.apps.start("falcon", text=SECRET).id)
        ids = [each.id for each in (*jobs, run, hold, reservation, token)]
        yield SimpleNamespace(
            server=server,
            admin=admin,
            walker=walker,
            provider=provider,
            token=token.token,
            link=app.url.partition("#key=")[2],
            neighbours_job=neighbour.id,
            own_jobs=[each.id for each in jobs],
            token_id=token.id,
            own_ids=[each.id for each in (*jobs, run)],
            values=[*ids, *NAMES, "app/falcon", weights.files[0].digest],
        )
    for event in ("rpc_failed", "request_failed"):
        assert not servers.logged(server, event)
    log = server.log.read_text()
    assert [line for line in log.splitlines() if not line.startswith("{")] == []
    assert not re.search(r"(myriad|link)_[\w-]{32}", log)


def holdings(estate):
    """Every stored row and knowledge base of the owner's, and what its provider has been asked."""
    home, rows = estate.server.home, set()
    with closing(sqlite3.connect(home.database)) as database:
        tables = [name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")]
        # The cluster's row holds the clock. Its etag stands for it.
        for table in set(tables) - {"audit", "cluster", "token_usage", "sqlite_sequence"}:
            every = map(repr, database.execute(f'SELECT * FROM "{table}"'))
            rows |= {row for row in every if table == "holds" or OWNER in row or SECRET in row}
    bases = estate.admin.knowledge.list(tenant=OWNER)
    return rows, bases, estate.admin.cluster().etag, len(estate.provider.heard)


def walked(estate, token, values=None, tenants=("", OWNER)):
    """The answers from all but the open routes, having checked that nothing changed."""
    before = holdings(estate)
    answers = estate.walker.walk(token, values or estate.values, tenants)
    after = holdings(estate)
    assert (after[0] ^ before[0], after[1:]) == (set(), before[1:])
    assert [each for each in answers if each.status in ("INTERNAL", "UNKNOWN")] == []
    assert [each.target for each in answers if "declares no role" in each.text] == []
    for each in answers:
        assert each.target not in OPEN_ROUTES or not leaks(estate, each)
    return [each for each in answers if each.target not in OPEN_ROUTES]


def leaks(estate, answer):
    known = (SECRET, OWNER, *NAMES, *estate.own_ids)
    return [
        word
        for word in known
        if word not in answer.sent and re.search(rf"{word}(?!\d)", answer.text)
    ]


def test_only_the_listed_services_and_routes_are_open(estate):
    standard = {each.full_name for each in estate.walker.services if "myriad" not in each.full_name}
    assert standard == OPEN_SERVICES
    assert {" ".join(route) for route in estate.walker.routes} > OPEN_ROUTES


@pytest.mark.parametrize("kind", ["missing", "unknown", "revoked", "expired"])
def test_without_a_good_token_nothing_answers(estate, kind):
    lifetime = "1ms" if kind == "expired" else None
    made = estate.admin.tokens.create("default", "admin", expires_in=lifetime)
    if kind == "revoked":
        estate.admin.tokens.revoke(made.id)
    token = {"missing": None, "unknown": made.token[:-1]}.get(kind, made.token)
    answers = walked(estate, token, ["falcon"], [OWNER])
    assert [each for each in answers if each.status != "UNAUTHENTICATED"] == []
    assert len({each.target for each in answers}) > 100


def test_a_viewer_reads_and_changes_nothing(estate):
    answers = walked(estate, estate.admin.tokens.create(OWNER, "viewer").token, tenants=[OWNER])
    let_in = {each.target for each in answers if each.status != "PERMISSION_DENIED"}
    assert {"GetJob", "GetRun", "GET /metrics"} < let_in
    # The console's own calls are all POSTs. That they change nothing has been checked.
    own_calls = re.compile(r"POST /console/api/[a-z-]+")
    assert [t for t in let_in if not (READING.fullmatch(t) or own_calls.fullmatch(t))] == []
    assert [each for each in answers if estate.link in each.text] == []


def test_a_link_opens_its_own_app_alone(estate):
    answers = walked(estate, estate.link, [*estate.own_ids[-2:], "osprey"], [OWNER])
    let_in = [each for each in answers if each.status not in ("PERMISSION_DENIED", "NOT_FOUND")]
    assert [each for each in let_in if each.status == "OK" or leaks(estate, each)] == []
    assert [each for each in let_in if " /apps/" not in each.target] == []


def test_a_tenant_learns_nothing_of_the_job_that_preempted_its_own(estate):
    token = estate.admin.tokens.create("vision", "viewer").token
    answers = walked(estate, token, [estate.neighbours_job], [""])
    assert [each for each in answers if leaks(estate, each)] == []
    told = {each.target for each in answers if "other tenant" in each.text}
    assert told >= {"GetJob", "POST /console/api/WatchJob", "POST /console/api/job-rows"}


@pytest.mark.parametrize(
    ("tenant", "role"), [("vision", "user"), ("zoo", "user"), ("reptiles", "lead")]
)
def test_a_stranger_a_parent_and_a_sibling_see_and_change_nothing(estate, tenant, role):
    token = estate.admin.tokens.create(tenant, role).token
    # First, what would list everything or be offered the nearest name.
    near = ["", *(name[:-1] + "x" for name in NAMES)]
    answers = walked(estate, token, near if tenant == "vision" else [""], [""])
    assert [(each, leaks(estate, each)) for each in answers if leaks(estate, each)] == []
    one_of_each = [*estate.own_ids[::3], estate.token_id, "falcon", "osprey"]
    answers = walked(estate, token, *(() if tenant == "vision" else (one_of_each, [OWNER])))
    assert [each for each in answers if SECRET in each.text] == []
    about = [each for each in answers if re.search(rf"""["']id["']|{OWNER}["'/]""", each.sent)]
    assert [each for each in about if each.status == "OK" and leaks(estate, each)] == []
    answered = [each for each in about if each.status == "OK" and " " not in each.target]
    # There `tenant` only filters what the caller may see.
    assert [each for each in answered if (each.target, each.text) != ("GetUsage", "")] == []


def naming(path):
    """Well-formed requests, with a path wherever a command line would take one."""
    train = {"model": {"name": path}, "global_batch": 8, "seq_len": 128, "steps": 1}
    kinds = [
        {"train": train},
        {"simulated_finetune": train},
        {"simulated_serve": {"model": {"name": path}}},
        {"finetune": {"model": path, "data": path, "eval_data": path}},
        {"serve": {"model": path, "adapters": {"a": path}}},
        {"command": {"command": ["cat", path], "files": {"a": path}}},
    ]
    yield from (("SubmitJob", {"spec": {"chips": 8} | kind}) for kind in kinds)
    for tool in ({"python": path}, {"mcp": f"cat {path}"}, {"http": f"file://{path}"}):
        spec = APP | {"name": "reader", "tools": {"t": tool}}
        yield "DeployApp", {"source": {"spec_json": json.dumps(spec)}}
    for file in ({"path": path}, {"path": "config.json", "digest": path}):
        for method in ("CreateModel", "CreateDataset"):
            yield method, {"name": "reader", "files": [file], "reuse_earlier": True}
    yield "CreateRemoteModel", {"name": "reader", "model": "m", "base_url": f"file://{path}"}
    yield "AddDocuments", {"base": "reader", "documents": [{"source": path, "digest": path}]}


def test_no_request_makes_the_server_read_a_path(estate, tmp_path):
    folder = model_folder(tmp_path / "planted")
    files = [folder / "config.json", rows_file(folder / "rows.jsonl"), folder / "tool.py"]
    files[-1].write_text("def tool() -> None: ...")
    planted, control = list(folder.iterdir()), rows_file(tmp_path / "control.jsonl")
    for file in (*planted, control):
        os.utime(file, (0, time.time()))
    control.read_text()
    if not control.stat().st_atime:
        pytest.skip("needs a file system that notes reads")

    token, walker = estate.admin.tokens.create("vision", "user").token, estate.walker
    paths = [*map(str, (folder, *files)), f"{'../' * 20}{files[0]}"]
    answers = walked(estate, token, paths, [""])
    for path in paths:
        answers += [walker.call(token, *request) for request in naming(path)]
    assert [file.name for file in planted if file.stat().st_atime] == []
    assert [each for each in answers if each.status == "INTERNAL"] == []


@pytest.mark.parametrize(
    ("tenant", "role", "seen"),
    [
        (OWNER, "lead", [OWNER]),
        ("zoo", "user", ["zoo"]),
        ("zoo", "lead", ["zoo", OWNER, "reptiles"]),
    ],
)
def test_each_part_of_the_tree_reads_a_cluster_that_is_valid(estate, tenant, role, seen):
    with estate.server.client(token=estate.admin.tokens.create(tenant, role).token) as client:
        cluster = client.cluster()
    assert [it.name for it in cluster.tenants] == [it.name for it in cluster.spec.tenants] == seen


def jobs_and_tokens(estate, ids):
    def standing(job):
        return job.state, job.spec, job.attempts, job.folder_bytes

    tokens = [each for each in estate.admin.tokens.list() if each.id in ids]
    jobs = [standing(estate.admin.job(each)) for each in ids if each.startswith("job")]
    return (
        jobs,
        tokens,
        estate.admin.holds.list(),
        len(estate.admin.reservations.list()),
        estate.admin.cluster().etag,
    )


def names(answers):
    return {each.target.removeprefix("POST /console/api/") for each in answers}


def about_jobs(answers):
    return [
        each for each in answers if re.search(r"""(ids?|subject)["']: \[?["']job-""", each.sent)
    ]


def test_a_colleague_reads_anothers_job_and_changes_nothing_of_it(estate):
    token, ids = estate.admin.tokens.create(OWNER, "user", user="bob").token, estate.own_jobs
    before = jobs_and_tokens(estate, [*ids, estate.token_id])
    answers = estate.walker.walk(token, [*ids, estate.token_id], [""])
    assert jobs_and_tokens(estate, [*ids, estate.token_id]) == before
    assert estate.admin.logs(ids[0])
    let_in = names(each for each in about_jobs(answers) if each.status == "OK")
    # The console's own calls are sent an id whether or not they take one.
    assert {name for name in let_in if name[0].isupper() and " " not in name} <= FOR_COLLEAGUES
    refused = names(each for each in answers if "Only its owner" in each.text)
    assert refused >= {"CancelJob", "CancelJobs", "UpdateJob", "RollBackJob"}
    assert refused >= {"DeleteJobFiles", "Exec", "Forward"}


def personal_things(estate):
    """A stored response, a file, a finished batch with its output, and an evaluation."""
    chat = {"model": "falcon", "messages": [{"role": "user", "content": SECRET}]}
    line = {"custom_id": SECRET, "method": "POST", "url": "/v1/chat/completions", "body": chat}
    with official(estate.admin, estate.token) as api:
        response = api.responses.create(model="falcon", input=SECRET)
        file = api.files.create(file=(SECRET, json.dumps(line).encode()), purpose="batch")
        batch = api.batches.create(
            input_file_id=file.id, endpoint=line["url"], completion_window="24h"
        )
        servers.eventually(lambda: api.batches.retrieve(batch.id).status == "completed")
        output = api.batches.retrieve(batch.id).output_file_id
    asked = {"models": ["falcon"], "data": "falcon"}
    started = estate.walker.call(estate.token, "StartEvaluation", asked)
    evaluation = re.search(r"evaluation-\w+", started.text)[0]
    asking = partial(estate.walker.call, estate.token, "GetEvaluation", {"id": evaluation})
    servers.eventually(lambda: "is_done: true" in asking().text)
    return [response.id, file.id, batch.id, output, evaluation]


def test_responses_files_batches_and_evaluations_are_their_users_own(estate):
    ids, only = personal_things(estate), "/v1/(responses|files|batches)|(Get|Cancel)Evaluation"
    before = holdings(estate)
    for tenant, role in ((OWNER, "user"), ("zoo", "user"), ("reptiles", "lead")):
        token = estate.admin.tokens.create(
            tenant, role, user="bob" if tenant == OWNER else SECRET
        ).token
        answers = estate.walker.walk(token, ids, ["", OWNER], only)
        let_in = [each for each in answers if each.status == "OK"]
        assert {each.target for each in let_in} == {"GET /v1/files", "GET /v1/batches"}
        assert [each for each in let_in if any(it in each.text for it in ids)] == []
    rows, *rest = holdings(estate)
    assert (before[0] - rows, rest) == (set(), list(before[1:]))
    answers = estate.walker.walk(estate.token, ids, [""], only)
    assert {each.target for each in answers if each.status == "OK"} >= {
        *("GetEvaluation", "POST /v1/responses", "POST /v1/batches", "GET /v1/batches/{id}"),
        *("GET /v1/responses/{id}", "GET /v1/files/{id}/content"),
    }
    with official(estate.admin, estate.token) as api:  # That walk has begun another batch.
        servers.eventually(lambda: all(it.status == "completed" for it in api.batches.list()))


@pytest.mark.parametrize("tenant", [OWNER, "zoo"])
def test_a_lead_has_its_tenants_jobs_and_tokens_and_nothing_of_an_admins(estate, tenant):
    admin, walker = estate.admin, estate.walker
    lead, user = (admin.tokens.create(tenant, role).token for role in ("lead", "user"))
    beyond = [
        estate.neighbours_job,
        admin.tokens.create(OWNER, "admin").id,
        "hold-1",
        "reservation-2",
    ]
    before = jobs_and_tokens(estate, beyond)
    answers = walker.walk(lead, beyond, ["", "vision"])
    assert jobs_and_tokens(estate, beyond) == before
    assert [
        each for each in about_jobs(answers) if each.status == "OK" and " " not in each.target
    ] == []
    too_low = [
        names(each for each in them if "This needs the role" in each.text)
        for them in (walker.walk(user, [""], [""]), answers)
    ]
    assert too_low[0] - too_low[1] == FOR_LEADS
    with estate.server.client(token=estate.token) as own, estate.server.client(token=lead) as led:
        job = own.submit(servers.gang(1, pool="hopper"))
        assert job.id in [each.id for each in led.jobs()]
        assert led.update(job.id, priority=-1).spec.priority == -1
        assert led.cancel(job.id).state == "cancelled"


def test_the_same_walk_reaches_everything_for_the_owner(estate):
    """Otherwise the others could pass on requests that are merely malformed. It comes last."""
    estate.admin.holds.create({"targets": ["kunlun"]})  # What it submits need not start.
    before, answers = holdings(estate), estate.walker.walk(estate.token, estate.values, [OWNER])
    reached = {each.target for each in answers if each.status == "OK"}
    assert holdings(estate) != before
    assert reached > {
        *("GetJob", "ReadJobLog", "CancelJob", "GetModel", "DownloadChunk", "GetDataset", "Chat"),
        *("DecideStep", "WatchRun", "ListDocuments", "SearchPassages", "GetAppSource"),
        *("GetRoute", "DeleteRoute", "GetKnowledgeBase", "GetApp", "StartRun", "GetRun"),
        *("POST /v1/chat/completions", "POST /console/api/GetJob", "POST /mcp"),
        *("POST /apps/{tenant}/{name}/runs", "GET /apps/{tenant}/{name}/runs/{id}/events"),
    }
