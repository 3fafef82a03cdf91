"""What a release's user docs showed keeps working, and what it stored opens whole.

Each folder here that is named for a version was made by `record.py`. If a test fails, mend the
product, add a migration or announce the break in the changelog, and leave the folder as it is.
"""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

import myriad
from benchmarks.support.postgres import sql as postgres_sql
from docs.generate.commands import every_command
from myriad.home import Home
from myriad_modelbuilder.models.registry.remotes import Keys
from myriad_ops.upkeep.restore import restore
from tests import servers
from tests.databases import postgres
from tests.ops.upkeep.homes import contents, sql
from tests.release import json_keys, surface
from tests.release.old_client import missing, reopened, unpack
from tests.release.promise import changes_since, unannounced

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*/"))


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def protos_of(release):
    return FileDescriptorSet.FromString((release / "protos.binpb").read_bytes())


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module", params=["sqlite", "moved to postgres"])
def url(request, release):
    """Each release needs an empty database."""
    return None if request.param == "sqlite" else postgres().new_database()


def query(home, url, statement):
    return postgres_sql(url, statement) if url else sql(home.database, statement)


@pytest.fixture(scope="module")
def opened(release, url, tmp_path_factory):
    """The server, and its answers to the release's questions before any test changes it."""
    with reopened(release, tmp_path_factory.mktemp("released"), url) as (server, client):
        recorded = lines(release / "answers.jsonl")
        # Its real jobs run on, in real time, so the bills are asked for up to this server's start.
        ((start_s,),) = query(server.home, url, "SELECT max(start_s) FROM rates")
        for ask in (ask for name, ask, _ in recorded if name == "GetUsage"):
            ask["until_s"] = start_s
        yield (
            server,
            [(f"{name} {ask}", then, client.ask(name, ask)) for name, ask, then in recorded],
        )


@pytest.fixture
def admin(opened):
    with opened[0].client() as client:
        yield client


def test_there_is_a_release_to_check():
    assert RELEASES


def test_the_newest_home_has_rows_in_every_table(tmp_path):
    database = unpack(RELEASES[-1], tmp_path) / "myriad.db"
    tables = [
        name for (name,) in sql(database, "SELECT name FROM sqlite_master WHERE type='table'")
    ]
    empty = {name for name in tables if not sql(database, f"SELECT 1 FROM {name}")}
    assert empty <= {"suspended_links"}  # Only a restore fills it.


def test_a_release_is_not_excused_by_its_own_upgrade_steps():
    assert "bubblewrap" in changes_since("0.1.0")
    assert "## 0.2.0" not in changes_since("0.2.0")


def test_the_protos_have_all_that_they_had(release):
    now = surface.of_protos(surface.descriptor_set())
    assert surface.breaks(surface.of_protos(protos_of(release)), now) == []


def test_what_the_docs_showed_is_there_or_has_an_upgrade_step(release, opened):
    routes = json.loads((opened[0].home.root / "routes.json").read_text())
    now = surface.of_product(routes)
    broken = surface.breaks(dict(lines(release / "surface.jsonl")), now)
    shown = set(release.with_name(f"{release.name}.words").read_text().split())
    assert unannounced(broken, shown, changes_since(release.name)) == []


def test_an_old_client_reads_all_that_was_stored(opened):
    assert [each for asked, then, now in opened[1] for each in missing(then, now, asked)] == []


def test_its_usage_gains_dates_and_users_and_keeps_its_totals(release, opened, admin, url):
    (then,) = (then[0] for name, _, then in lines(release / "answers.jsonl") if name == "GetUsage")
    ((upgrade_s,),) = query(opened[0].home, url, "SELECT max(start_s) FROM rates")
    rows = admin.usage(until_s=upgrade_s, by="job", monthly=True)
    for figure in ("chip_hours", "cost"):
        total = sum(row.get(figure, 0) for row in then["usage"])
        assert sum(getattr(row, figure) or 0 for row in rows) == pytest.approx(total)
    jobs = {job.id: job for job in admin.jobs(with_archived=True)}
    assert all(row.user == jobs[row.job].owner for row in rows)
    submits = query(
        opened[0].home, url, "SELECT subject, unix_s FROM audit WHERE action = 'SubmitJob'"
    )
    assert all(abs(jobs[id].submit_unix_s - unix_s) < 3600 for id, unix_s in submits if id in jobs)


def test_a_fine_tune_goes_on_from_its_checkpoint(admin):
    (job,) = (job for job in admin.jobs() if job.name == "endless")
    servers.eventually(lambda: "Resuming after step" in "".join(admin.logs(job.id)))
    admin.cancel(job.id)


def test_a_providers_key_still_opens(opened, url):
    home = opened[0].home
    ((sealed,),) = query(
        home, url, "SELECT sealed_key FROM registry_versions WHERE name = 'remote'"
    )
    assert Keys(home.registry_folder / "secret.key").open(sealed, "remote@1") == "none"


def test_tokens_and_links_still_hold(release, opened, admin):
    tokens = json.loads((release / "tokens.json").read_text())
    with opened[0].client(token=tokens["active"]) as user:
        assert [job.tenant for job in user.jobs()] == ["vision"]
    with opened[0].client(token=tokens["revoked"]) as gone, pytest.raises(myriad.Unauthenticated):
        gone.jobs()
    assert admin.apps.get("signing").url.endswith(tokens["link"])


def test_stored_models_and_documents_answer(admin, tmp_path):
    options = {"max_tokens": 1, "temperature": 0, "logprobs": True}
    base, tuned = (admin.chat(name, "Hello", **options) for name in ("chat", "tuned"))
    assert base.logprobs[0].logprob != tuned.logprobs[0].logprob
    assert admin.chat("desk", "prove this lemma", **options).model == "chat"
    assert admin.chat("desk", "hello weather", **options).model == "tuned"
    assert (admin.models.pull("tuned@prod", tmp_path / "tuned") / "adapter_config.json").exists()
    found = admin.knowledge.search("notes", "病假")
    assert "证明" in found[0].text and len(found) == 4 and not found.notice


def test_stored_work_goes_on(admin):
    (waiting,) = admin.apps.runs(state="waiting")
    admin.apps.approve(waiting.id)
    assert admin.apps.wait(waiting.id).output == "Dear reader, bye"
    admin.apps.roll_back("signing")
    assert admin.apps.run("signing", text="you").steps[0].output == "Hello you,"

    run = admin.apps.run("helper", {"text": "And sick leave?"}, conversation="first")
    assert any("Leave?" in str(step.input) for step in run.steps)
    assert admin.apps.run("sorting", words=["a", "b"]).output["each"] == ["A", "B"]

    jobs = admin.jobs(with_archived=True)
    admin.cancel(next(job.id for job in jobs if job.tenant == "vision"))
    queued = next(job.id for job in jobs if job.name == "queued")
    servers.eventually(lambda: admin.job(queued).state == "running")
    assert admin.submit(servers.gang()).id == f"job-{len(jobs) + 1}"


def test_the_backup_restores_to_that_home(release, tmp_path):
    def stored(home):
        rebuilt = "apps/", "registry/folders/", "lock"
        files = {n: data for n, data in contents(home).items() if not n.startswith(rebuilt)}
        for name in [name for name, data in files.items() if data.startswith(b"SQLite")]:
            with closing(sqlite3.connect(home / name)) as database:
                files[name] = list(database.iterdump())
        return {name: data for name, data in files.items() if not re.search("-(wal|shm)$", name)}

    restore(Home(tmp_path / "restored"), release / "backup.zip")
    assert stored(tmp_path / "restored") == stored(unpack(release, tmp_path))


def test_the_files_that_it_wrote_for_users_are_read(release, tmp_path):
    def run(*arguments):
        done = servers.myriad(unpack(release, tmp_path), *arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    (tmp_path / "prompts.csv").write_text("id,prompt\n1,hello weather\n2,prove this lemma\n")
    decided = run("route", "decide", release / "route.json", tmp_path / "prompts.csv")
    assert [each["model"] for each in decided] == ["small", "large"]
    assert run("app", "check", release / "exported/app")["name"] == "signing"
    assert {each["name"]: each["basis"] for each in run("systems")}["dgx-h100"] == "calibrated"


@pytest.mark.parametrize(
    "recorded", Path(__file__).parent.glob("*/json_keys.jsonl"), ids=lambda path: path.parent.name
)
def test_commands_print_the_keys_that_they_printed(recorded, tmp_path):
    then = lines(recorded)
    with reopened(recorded.parent, tmp_path) as (server, _):
        now = list(json_keys.printed_keys(server, tmp_path, [line for line, _ in then]))
    lost = [
        f"myriad {line} no longer prints {key.rpartition('.')[2]}"
        for (line, old), (_, new) in zip(then, now, strict=True)
        for key in json_keys.lost(old, new)
    ]
    keys = {each.rpartition(" ")[2] for each in lost}
    assert unannounced(lost, keys, changes_since(recorded.parent.name)) == []


def test_the_next_release_would_record_every_commands_keys():
    printing = {
        name.removeprefix("myriad ")
        for name, command in every_command()
        if any("--json" in each.opts for each in command.params)
    }
    tried = {n for n in printing for line in json_keys.lines() if f"{line} ".startswith(f"{n} ")}
    assert printing - tried == json_keys.UNRECORDED


@pytest.mark.parametrize(
    ("now", "lost"),
    [
        ([{"id": 1, "plan": {"days": 2, "cost": 3}, "more": 4}], []),
        ([{"id": 1, "plan": None}], []),
        ([{"id": 1, "plan": {"length": 2}}], ["[].plan.days"]),
        ([{"id": 1}], ["[].plan"]),
        ({"jobs": [{"id": 1}]}, ["[].id", "[].plan", "[].plan.days"]),
    ],
)
def test_a_key_that_is_renamed_or_moved_is_lost(now, lost):
    then = sorted(json_keys.keys_of([{"id": 1, "plan": {"days": 2}}]))
    assert json_keys.lost(then, json_keys.keys_of(now)) == lost


def test_a_change_to_a_proto_is_a_break_and_an_addition_is_none():
    then, changed = protos_of(RELEASES[0]), protos_of(RELEASES[0])
    (job,) = (each for file in changed.file for each in file.message_type if each.name == "Job")
    job.field.add(name="colour", number=999, type="TYPE_STRING")
    assert surface.breaks(surface.of_protos(then), surface.of_protos(changed)) == []
    job.field[0].number = 998
    (broken,) = surface.breaks(surface.of_protos(then), surface.of_protos(changed))
    assert broken.endswith("Job no longer has TYPE_STRING id = 1")


@pytest.mark.parametrize(
    ("function", "is_a_break"),
    [
        (lambda job, wait=False, *, more=1: None, False),
        (lambda spec, wait=False: None, True),
        (lambda job, more=1, wait=False: None, True),
        (lambda job, wait: None, True),
        (lambda job, wait=True: None, True),
        (lambda job, wait=False, *, more: None, True),
    ],
)
def test_a_function_may_gain_only_optional_arguments(function, is_a_break):
    then = {"submit": surface.of_function(lambda job, wait=False: None)}
    assert bool(surface.breaks(then, {"submit": surface.of_function(function)})) == is_a_break


@pytest.mark.parametrize(
    ("shown", "changelog", "is_a_break"),
    [
        ({"wait"}, "## Next\n| `--other` is gone | Gain | Step |", True),
        ({"wait"}, "## Next\n| `--wait` is on by default | Gain | Step |", False),
        ({"wait"}, "## Next\n| `--wait` is on by default | Gain |  |", True),
        ({"submit"}, "## Next", False),
    ],
)
def test_a_default_may_change_if_the_docs_hid_it_or_users_are_told(shown, changelog, is_a_break):
    then = {"submit": surface.of_function(lambda wait=False: None)}
    broken = surface.breaks(then, {"submit": surface.of_function(lambda wait=True: None)})
    assert bool(unannounced(broken, shown, changelog)) == is_a_break
