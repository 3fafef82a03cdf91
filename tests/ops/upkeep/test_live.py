"""A real server, backed up while it is busy, and then the server that was restored from it."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from myriad_ops.server.child import ChildServer
from tests.builders import cluster
from tests.model_files import model_folder
from tests.ops.serving.provider import providing
from tests.ops.upkeep.homes import contents, sql, write
from tests.servers import eventually, gang, logged, myriad, start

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
    """Each step runs over and over in a thread of its own, and its results are listed."""
    results, stop = [[] for _ in steps], threading.Event()

    def repeat(step, results):
        for n in itertools.count():
            results.append(step(n))
            if stop.wait(0.01):
                return

    with ThreadPoolExecutor() as pool:
        threads = list(map(pool.submit, [repeat] * len(steps), steps, results))
        try:
            eventually(lambda: min(map(len, results)) > 3 or any(t.done() for t in threads))
            yield results
        finally:
            stop.set()
        for thread in threads:
            thread.result()


@pytest.fixture(scope="module")
def provider():
    with providing() as provider:
        yield provider


@pytest.fixture(scope="module")
def taken(tmp_path_factory, provider):
    """What had been acknowledged when the backup began."""
    folder, it = tmp_path_factory.mktemp("backed-up"), SimpleNamespace()
    spec = cluster(32) | {"allow_commands": ["default"]}
    with start(folder, spec, actors=1) as server, server.client(retry_s=0) as client:
        it.token, it.file = client.tokens.create("default", "user").token, folder / "backup.zip"
        client.models.add_remote("remote", "m", base_url=provider.url, api_key="key-1")
        client.inject_fault({"target": "a/tray-3/card-1"})
        it.running, it.resumable = client.submit(gang(8)), client.submit(command(RESUMABLE))
        it.ended = client.wait(client.submit(command("echo hello")).id)
        eventually(lambda: "saving" in "".join(client.logs(it.resumable.id)))
        eventually(lambda: client.diagnose("a/tray-3"))
        it.weights = model_folder(folder / "weights")
        client.models.add(it.weights)
        write(server.home.secrets_folder / "default/WORD", "amen")
        write(folder / "gated/tools.py", TOOLS)
        client.apps.deploy(write(folder / "gated/app.yaml", GATED))
        client.apps.deploy(ASKING)
        it.waiting = client.apps.wait(client.apps.start("gated", text="So be it").id)

        def index(n):
            client.knowledge.add("notes", write(folder / f"{n}.txt", f"word{n}"), vectors=False)

        def add(name, n):
            return client.datasets.add(write(folder / f"{name}.jsonl", rows(f"{name}{n}")), name)

        with repeating(
            lambda n: client.submit(gang(8, "5s", name=f"load-{n}")),
            lambda n: add("kept", n),
            lambda n: client.datasets.remove(add("brief", n).reference),
            lambda n: client.apps.wait(client.apps.start("asking", text="Hi").id),
            index,
        ) as (jobs, datasets, removals, runs, documents):
            it.runs, it.documents = list(runs), len(documents)
            it.jobs, it.datasets, removed = list(jobs), list(datasets), len(removals)
            backed_up = myriad(server.home.root, "backup", it.file, "--json")
            assert len(jobs) > len(it.jobs) and len(removals) > removed
        assert json.loads(backed_up.stdout)["warnings"] == [], backed_up.stderr
    assert not logged(server, "commit_failed")
    return it


@pytest.fixture(scope="module")
def home(taken, tmp_path_factory):
    home = tmp_path_factory.mktemp("restored")
    restored = myriad(home, "restore", taken.file)
    assert (restored.returncode, str(home) in restored.stdout) == (0, True), restored.stderr
    return home


def test_a_backup_taken_under_load_restores_whole_on_an_empty_home(taken, home, provider, tmp_path):
    options = "--speed=1000", "--tray-actors=1", "--cpus=8"
    with ChildServer(home, *options) as server, server.client() as admin:
        names = {job.id: job.name for job in admin.jobs()}
        assert names.items() >= {job.id: job.name for job in taken.jobs}.items()
        assert admin.job(taken.running.id).placement == taken.running.placement

        # Also what came later, and what was deleted meanwhile, has all its files if it is listed.
        pulled = {
            each.reference: admin.datasets.pull(each.reference, tmp_path / each.reference)
            for each in admin.datasets.list()
        }
        for n, dataset in enumerate(taken.datasets):
            assert pulled[dataset.reference].read_text() == rows(f"kept{n}")
        assert contents(admin.models.pull("weights", tmp_path / "weights")) == contents(
            taken.weights
        )
        assert admin.diagnose("a/tray-3")[0].part == "a/tray-3/card-1"

        for n in range(taken.documents):
            assert admin.knowledge.search("notes", f"word{n}")[0].text == f"word{n}"
        for run in taken.runs:
            assert admin.apps.trace(run.id).output == "Hello there"
        admin.apps.approve(taken.waiting.id)
        assert admin.apps.wait(taken.waiting.id).output == "So be it amen"

        with server.client(token=taken.token) as user:
            assert user.chat("remote", "Hello").text == "Hello there"
            assert provider.heard[-1][1] == "Bearer key-1"
            assert "hello\n" in "".join(user.logs(taken.ended.id))
            assert user.wait(taken.resumable.id).state == "succeeded"
            assert "step 7\n" in "".join(user.logs(taken.resumable.id))
            assert {user.wait(job.id).state for job in taken.jobs} == {"succeeded"}
            assert user.submit(gang()).id == f"job-{len(names) + 1}"


def test_old_history_is_forgotten_and_what_matters_stays(taken, home):
    with ChildServer(home, "--keep-history=1s", "--speed=100", "--tray-actors=1") as server:
        admin, database = server.client(), server.home.database
        usage = admin.usage(until_s=taken.ended.end_s)
        eventually(lambda: [event.type for event in admin.watch(taken.ended.id)] == ["ended"])
        assert "".join(admin.logs(taken.ended.id)) == ""
        assert admin.job(taken.ended.id).state == "succeeded"
        assert next(admin.watch(taken.running.id)).type == "submitted"
        assert admin.usage(until_s=taken.ended.end_s) == usage

        admin.inject_fault({"target": "a/tray-2", "kind": "disk", "repair": "0.1s"})
        eventually(lambda: [e.severity for e in admin.hardware_events("a/tray-2")] == ["OK"])
        assert "Xid" in admin.hardware_events("a/tray-3")[0].message
        assert admin.diagnose("a/tray-3")[0].part == "a/tray-3/card-1"
        eventually(lambda: sql(database, "SELECT count(*) FROM audit") == [(0,)])
        admin.close()
    assert not logged(server, "retention_failed")
