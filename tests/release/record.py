"""Records this version for `test_promises.py`: `python -m tests.release.record`, at each release.

A released version's folder is never recorded again.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from myriad_ops.upkeep.backup import back_up
from tests import servers
from tests.ops.nodes.machines import Lab
from tests.ops.upkeep.homes import sql
from tests.release import json_keys, surface
from tests.release.old_client import reopened
from tests.release.promise import words_in_docs
from tests.release.stocking import CLUSTER, set_ages, stock
from tests.scored_tables import easy_and_hard, write_table

# These describe the server that answers, and not what it has stored.
PASSING = {"address", "http_url", "url", "speed", "nodes", "cpu_s", "etag"}
# What a home holds only while its server runs.
SCRATCH = {"ray", "server.log", "lock", "address"}


def record(release, folder):
    home = folder / "home"

    def run(*arguments):
        done = servers.myriad(home, *arguments)
        assert done.returncode == 0, done.stderr

    (folder / "steps.csv").write_text(json_keys.STEP_TIMES)
    run("calibrate", "--system=dgx-h100", folder / "steps.csv")
    table = write_table(folder / "scores.csv", easy_and_hard())
    costs = "--cost=small=1", "--cost=large=10", "--quality=0.95"
    run("route", "train", table, *costs, "--out", folder / "route.json")
    with Lab(folder, CLUSTER, "--speed=1000", "--tray-actors=1", "--cpus=8") as lab:
        tokens = stock(lab, folder)
        run("app", "export", "signing", release / "exported")
    set_ages(lab.server.home)

    (home / "jobs/ballast").unlink()
    shutil.copy(folder / "route.json", release)
    back_up(lab.server.home, release / "backup.zip")
    with tarfile.open(release / "home.tar.gz", "w:gz") as archive:
        for path in sorted(path for path in home.iterdir() if path.name not in SCRATCH):
            archive.add(path, f"home/{path.name}")
    (release / "protos.binpb").write_bytes(surface.descriptor_set().SerializeToString())

    with reopened(release, folder / "again") as (server, client):
        with server.client() as admin:
            asked = [*questions(admin), *gateway_questions(client)]
            # Real jobs run on in real time, so the bill stops at this server's start.
            ((start_s,),) = sql(server.home.database, "SELECT max(start_s) FROM rates")
            asked.append(("GetUsage", {"until_s": start_s}))
        answers = [
            [name, fields, lasting(name, client.ask(name, fields), start_s)]
            for name, fields in asked
        ]
        routes = json.loads((server.home.root / "routes.json").read_text())
    with reopened(release, folder / "once more") as (server, _):
        keys = list(json_keys.printed_keys(server, folder / "once more", json_keys.lines()))
    write_lines(release / "json_keys.jsonl", keys)
    names = surface.of_product(routes)
    write_lines(release / "surface.jsonl", names.items())
    release.with_name(f"{release.name}.words").write_text(words_in_docs())
    write_lines(release / "answers.jsonl", answers)
    (release / "tokens.json").write_text(json.dumps(tokens) + "\n")


def questions(admin):
    for listing in ("Holds", "Models", "Datasets", "Routes", "KnowledgeBases", "Apps", "Endpoints"):
        yield f"List{listing}", {}
    for listing in ("Reservations", "Secrets", "RemovedTenants"):
        yield f"List{listing}", {}
    yield "GetObservations", {}
    for name in ("GetCluster", "GetModelUsage", "ListAuditEntries"):
        yield name, {}
    yield "ListTokens", {"include_ended": True}
    yield "ListHardwareEvents", {}
    yield "ListJobs", {"with_archived": True, "state": "JOB_STATE_FAILED"}
    for job in admin.jobs():
        # A real job has begun a new attempt by now.
        if job.state.ended or not getattr(job.spec, "cpus", None):
            yield "GetJob", {"id": job.id}
        if job.state.ended:
            yield from ((name, {"id": job.id}) for name in ("WatchJob", "ListJobMetrics"))
        if job.state.ended and getattr(job.spec, "cpus", None):
            yield "ReadJobLog", {"id": job.id}
        if job.state.ended and job.sweep:
            yield "ListJobFiles", {"id": job.id}
            yield "ReadJobFiles", {"id": job.id, "paths": ["out/word.txt"]}
    yield from (("GetRun", {"id": run.id}) for run in admin.apps.runs())
    yield from (("GetAppSource", {"name": "signing", "version": n}) for n in (1, 2))
    yield "ListDocuments", {"base": "notes"}
    yield "DownloadChunk", {"digest": admin.datasets.get("rows").files[0].digest}


def gateway_questions(client):
    for path in ("/v1/files", "/v1/batches"):
        yield f"GET {path}", {}
    for file in client.ask("GET /v1/files", {})[0]["data"]:
        yield f"GET /v1/files/{file['id']}/content", {}
    for (response,) in sql(client.home.database, "SELECT id FROM stored_responses"):
        yield from ((f"GET /v1/responses/{response}{part}", {}) for part in ("", "/input_items"))


def lasting(name, replies, start_s):
    """Without what a later server works out afresh, such as a file's size or a new alarm."""
    passing = PASSING | ({"size_bytes"} if name == "ListKnowledgeBases" else set())
    if name == "ListHardwareEvents":
        replies[0]["events"] = [it for it in replies[0]["events"] if it["time_s"] < start_s]
    if name == "GetCluster":
        passing |= {"budget"}  # It is this month's.
    if name in ("ListHolds", "ListReservations"):
        passing |= {"start_s", "end_s"}  # They follow the dates.
    if name == "GetJob" and "end_s" not in replies[0]:
        passing |= {"reason", "refusal"}
    return without(passing, replies)


def without(keys, data):
    if isinstance(data, dict):
        return {key: without(keys, value) for key, value in data.items() if key not in keys}
    return [without(keys, item) for item in data] if isinstance(data, list) else data


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


if __name__ == "__main__":
    release = Path(__file__).parent / version("myriad-os")
    if release.exists():
        sys.exit(f"{release.name} is recorded already. Raise the version in pyproject.toml.")
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch) / "draft" / release.name).mkdir(parents=True)
        record(draft, Path(scratch))
        shutil.copytree(draft.parent, release.parent, dirs_exist_ok=True)
