"""A real server, backed up while it is busy, and then the server that was restored from it."""

import itertools
import json
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from operator import ge
from types import SimpleNamespace

import httpx
import pytest

from myriad import InvalidInput
from myriad.home import Home
from myriad.specs.loading import load_cluster
from myriad_ops.upkeep import backup
from myriad_ops.upkeep.restore import restore
from tests.builders import DAY, cluster
from tests.model_files import model_folder
from tests.ops.access.ports import reason
from tests.ops.serving.provider import providing
from tests.ops.upkeep.homes import contents, sql, write
from tests.servers import Server, eventually, gang, logged, myriad, start

# It ends only if it finds what an earlier attempt saved.
RESUMABLE = "sh -c 'test -f saved && exec cat saved; echo step 7 > saved; echo saving; sleep 600'"

# A run waits for a person, and then needs the app's own file and a secret.
GATED = """
name: gated
tools: {own: {python: tools.py, env: {WORD: "${WORD}"}}}
blocks:
  check: {type: approval, question: "Go on?"}
  signed: {type: tool, tool: sign, after: [check], arguments: {text: "{{ text }}"}}
"""
TOOLS = """
import os

def sign(text: str) -> str:
    "Sign a text."
    return f"{text} {os.environ['WORD']}"
"""
ASKING = {"name": "asking", "blocks": {"a": {"type": "model", "model": "remote", "prompt": "Hi"}}}


def command(line):
    return {"kind": "command", "command": line, "memory": "100MB", "chips": 1}


def rows(n):
    return "".join(json.dumps({"text": f"{n} {i}", "label": "ab"[i % 2]}) + "\n" for i in range(50))


@contextmanager
def repeating(*steps):
    """Each step runs over and over in a thread of its own. Gives their results, and a wait."""
    results, stop = [[] for _ in steps], threading.Event()

    def repeat(step, results):
        for n in itertools.count():
            results.append(step(n))
            if stop.wait(0.1):
                return

    def wait_for_each():
        counts = [len(each) + 2 for each in results]
        eventually(
            lambda: all(map(ge, map(len, results), counts)) or any(map(Future.done, threads))
        )

    with ThreadPoolExecutor(len(steps)) as pool:
        threads = list(map(pool.submit, [repeat] * len(steps), steps, results))
        try:
            yield results, wait_for_each
        finally:
            stop.set()
        for thread in threads:
            thread.result()


def back_up_slowly(home, file, wait):
    """The load goes on around the database's snapshot, however fast the backup is."""
    snapshot = backup.snapshot

    def amid_changes(database, copy):
        snapshot(database, copy)
        wait()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backup, "snapshot", amid_changes)
        assert backup.back_up(home, file)[1] == []


@pytest.fixture(scope="module")
def provider():
    with providing() as provider:
        yield provider


@pytest.fixture(scope="module")
def taken(tmp_path_factory, provider):
    """What had been acknowledged when the backup began."""
    folder, it = tmp_path_factory.mktemp("backed-up"), SimpleNamespace()
    spec = cluster(32) | {"allow_commands": ["default"], "keep_history": "7d"}
    with start(folder, spec) as server, server.client(retry_s=0) as client:
        it.token, it.file = client.tokens.create("default", "user").token, folder / "backup.zip"
        client.models.add_remote("remote", "m", base_url=provider.url, api_key="key-1")
        client.hardware.inject_fault({"target": "a/tray-3/card-1"})
        client.hardware.inject_fault({"target": "a/tray-2", "kind": "disk", "repair": "1m"})
        eventually(lambda: client.hardware.diagnose("a/tray-3"))
        eventually(lambda: client.cluster().chips_free == 24 and client.hardware.events("a/tray-2"))
        it.running = client.submit(gang(8))
        it.old = client.wait(client.submit(command("echo long ago; echo 42 > result")).id)
        it.old_until_s, it.usage = client.cluster().time_s, client.usage(until_s=it.old.end_s)
        it.resumable = client.submit(command(RESUMABLE))
        it.ended = client.wait(client.submit(command("echo hello")).id)
        eventually(lambda: "saving" in "".join(client.logs(it.resumable.id)))
        it.weights = model_folder(folder / "weights")
        client.models.add(it.weights)
        write(server.home.secrets_folder / "default/WORD", "amen")
        write(folder / "gated/tools.py", TOOLS)
        client.apps.deploy(write(folder / "gated/app.yaml", GATED))
        it.link = client.apps.deploy(ASKING).url.partition("#key=")[2]
        it.leaked = client.tokens.create("default", "admin", name="leaked").token
        it.waiting = client.apps.wait(client.apps.start("gated", text="So be it").id)

        def index(n):
            client.knowledge.add("notes", write(folder / f"{n}.txt", f"word{n}"), vectors=False)

        def add(name, n):
            return client.datasets.add(write(folder / f"{name}.jsonl", rows(f"{name}{n}")), name)

        with repeating(
            lambda n: client.submit(gang(8, "5s", name=f"load-{n}")),
            lambda n: add("kept", n),
            lambda n: client.datasets.delete(add("brief", n).reference),
            lambda n: client.apps.wait(client.apps.start("asking", text="Hi").id),
            index,
        ) as ((jobs, datasets, _, runs, documents), wait_for_each):
            wait_for_each()
            it.runs, it.documents = list(runs), len(documents)
            it.jobs, it.datasets = list(jobs), list(datasets)
            back_up_slowly(server.home, it.file, wait_for_each)
    assert not logged(server, "commit_failed")
    return it


@pytest.fixture(scope="module")
def restored(taken, tmp_path_factory):
    """As if the first jobs, faults and calls had been eight days ago."""
    home, then_unix_s = Home(tmp_path_factory.mktemp("restored")), time.time() - 8 * DAY
    restore(home, taken.file)
    sql(home.database, "UPDATE timeline SET start_unix_s = ?", then_unix_s)
    sql(home.database, "INSERT INTO timeline VALUES (2, ?, ?, 100)", taken.old_until_s, time.time())
    sql(home.database, "UPDATE audit SET unix_s = ? WHERE action = 'CreateToken'", then_unix_s)
    with Server(home.root, "--speed=1000", "--tray-actors=0", "--cpus=8") as server:
        yield server
    assert not logged(server, "retention_failed")


@pytest.fixture
def admin(restored):
    with restored.client() as client:
        yield client


def test_a_backup_taken_under_load_restores_whole(taken, restored, admin, provider, tmp_path):
    names = {job.id: job.name for job in admin.jobs(with_archived=True)}
    assert names.items() >= {job.id: job.name for job in taken.jobs}.items()
    assert admin.job(taken.running.id).placement == taken.running.placement

    # Also what came later, and what was deleted meanwhile, has all its files if it is listed.
    pulled = {
        each.reference: admin.datasets.pull(each.reference, tmp_path / each.reference)
        for each in admin.datasets.list()
    }
    for n, dataset in enumerate(taken.datasets):
        assert pulled[dataset.reference].read_text() == rows(f"kept{n}")
    assert contents(admin.models.pull("weights", tmp_path / "weights")) == contents(taken.weights)
    assert admin.hardware.diagnose("a/tray-3")[0].part == "a/tray-3/card-1"

    for n in range(taken.documents):
        assert admin.knowledge.search("notes", f"word{n}")[0].text == f"word{n}"
    for run in taken.runs:
        assert admin.apps.get_run(run.id).output == "Hello there"
    admin.apps.approve(taken.waiting.id)
    assert admin.apps.wait(taken.waiting.id).output == "So be it amen"

    admin.tokens.confirm("default-user")
    with restored.client(token=taken.token) as user:
        assert user.chat("remote", "Hello").text == "Hello there"
        assert provider.heard[-1][1] == "Bearer key-1"
        assert "hello\n" in "".join(user.logs(taken.ended.id))
        assert user.wait(taken.resumable.id).state == "succeeded"
        assert "step 7\n" in "".join(user.logs(taken.resumable.id))
        assert {user.wait(job.id).state for job in taken.jobs} == {"succeeded"}
        assert user.submit(gang()).id == f"job-{len(names) + 1}"


def test_tokens_and_links_are_suspended_until_an_admin_confirms_them(taken, restored, admin):
    def start_by_link(key, app):
        url, body = f"{admin.cluster().http_url}/apps/default/{app}/runs", {"inputs": {"text": "x"}}
        headers = {"authorization": f"Bearer {key}"}
        return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=120)

    with restored.client(token=taken.leaked) as holder:
        assert reason(lambda: holder.tokens.confirm(all=True)) == "TOKEN_SUSPENDED"
        refused = start_by_link(taken.link, "asking")
        assert refused.status_code == 401 and "suspended" in refused.text
        assert start_by_link(
            admin.apps.reset_link("gated").url.partition("=")[2], "gated"
        ).is_success
        found = admin.tokens.confirm(all=True, validate_only=True)
        assert found.links == ("default/asking",) and found.tokens[-1].state == "suspended"

        admin.tokens.revoke("leaked")
        assert myriad(restored.home.root, "token", "confirm").returncode == 2
        assert "default/asking" in myriad(restored.home.root, "token", "confirm", "--all").stdout
        assert reason(holder.whoami) == "TOKEN_REVOKED"
    assert start_by_link(taken.link, "asking").is_success
    assert {each.state for each in admin.tokens.list()} == {"active"}


def test_the_stored_retention_forgets_old_history_and_what_matters_stays(
    taken, restored, admin, tmp_path
):
    eventually(lambda: logged(restored, "history_forgotten"))
    assert [event.type for event in admin.watch(taken.old.id)] == ["ended"]
    assert "".join(admin.logs(taken.old.id)) == ""
    assert admin.job(taken.old.id).state == "succeeded"
    assert admin.usage(until_s=taken.old.end_s) == taken.usage
    assert taken.old.id not in {job.id for job in admin.jobs()}
    assert [job.id for job in admin.jobs(taken.old.id)] == [taken.old.id]
    admin.pull(taken.old.id, out=tmp_path)
    assert (tmp_path / "result").read_text() == "42\n"
    for job in (taken.running, taken.ended):
        assert next(admin.watch(job.id)).type == "submitted"

    assert [each for each in admin.hardware.events("a/tray-2") if each.severity != "OK"] == []
    assert any("Xid 79" in each.message for each in admin.hardware.events("a/tray-3"))
    actions = {entry.action for entry in admin.audit.list(limit=10_000)}
    assert "InjectFault" in actions and "CreateToken" not in actions


@pytest.mark.parametrize("written", [90, "90", "6m"])
def test_a_retention_that_cannot_be_meant_is_refused(written):
    with pytest.raises(InvalidInput, match=r"keep_history: .* is under a day"):
        load_cluster(cluster(32) | {"keep_history": written})
