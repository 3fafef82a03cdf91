"""A leader and a standby on a real PostgreSQL.

Only a server that is about to be paused may be silent for less than an hour, so a busy machine
causes no takeover that a test does not expect.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import psutil
import pytest

from benchmarks.support.pairs import Pair
from myriad import AsyncClient, Unavailable
from myriad.client import connection, transport
from myriad.wire.status import NeverSent
from tests.apps import app, ask, scripted_model
from tests.databases import HeldCommits, postgres
from tests.endpoints import APPROVED, events, http, pausing
from tests.ops.monitoring.scrapes import Scrape
from tests.ops.server.commands import output, started
from tests.servers import MIXED, UNSANDBOXED, asked, eventually, gang, myriad, write_yaml
from tests.warm import forks

PATIENT = {"retry_s": 180, "reconnect_s": 180, "timeout_s": 300}


@contextmanager
def started_pair(folder, url, *options, cluster=MIXED | UNSANDBOXED):
    """With server 0 leading."""
    file = write_yaml(folder / "cluster.yaml", cluster)
    usual = f"--cluster={file}", "--tray-actors=0", "--cpus=8", "--takeover-after=1h"

    def launch(arguments, environment, log):
        return forks.myriad(arguments, environment, log, log)

    with closing(Pair(folder, url, *usual, *options, launch=launch)) as pair:
        pair.start(0)
        eventually(lambda: pair.logged(0, "ready"))
        yield pair


def stand_by(pair, which, *options):
    pair.start(which, *options)
    return eventually(lambda: pair.logged(which, "standing_by"))[0]


def test_clients_and_their_watches_follow_a_takeover(tmp_path):
    with (
        started_pair(tmp_path, url := postgres().new_database()) as pair,
        pair.client(**PATIENT) as client,
        ThreadPoolExecutor() as threads,
    ):
        standby = f"http://{pair.host(1)}:{stand_by(pair, 1)['http_port']}"
        probes = [httpx.get(f"{standby}/{it}", timeout=180) for it in ("healthz", "readyz")]
        assert [each.status_code for each in probes] == [200, 503]
        job = client.submit(gang())
        watch = client.watch(job.id)
        events = [next(watch)]

        # The leader stores a job, and dies before it can say so.
        commits = HeldCommits(url, "jobs")
        submitting = threads.submit(client.submit, gang(name="in-doubt"))
        eventually(commits.is_holding)
        assert [each.id for each in client.jobs()] == [job.id]
        pair.servers[0].kill()
        commits.release()
        assert submitting.result().id == "job-2" and len(client.jobs()) == 2

        async def cancel():
            async with AsyncClient(pair.address, pair.home.token_file.read_text()) as fresh:
                await fresh.cancel(job.id)

        asyncio.run(cancel())
        events += [each for each in watch if each.type != "progress"]
        assert [each.type for each in events] == ["submitted", "started", "ended"]
        # This call is never repeated once it has been sent.
        made = myriad(
            pair.home.root,
            "token",
            "create",
            "--tenant=vision",
            "--role=user",
            MYRIAD_ADDRESS=pair.address.replace(",", " , "),
        )
        assert made.returncode == 0, made.stderr

        stand_by(pair, 0)
        pair.servers[1].terminate()
        assert pair.servers[1].wait(180) == 0
        assert client.job("job-2").attempts == 1
        assert pair.logged(0, "leading")[0]["term"] == 3


def test_a_database_restart_gives_clear_errors_and_costs_no_job_and_no_password(
    tmp_path, monkeypatch
):
    database = postgres()
    monkeypatch.setenv("DATABASE_URL", url := database.new_database())
    with started_pair(tmp_path, url) as pair, pair.client(retry_s=0) as client:
        stand_by(pair, 1)
        running = started(client, "env")
        server = psutil.Process(pair.servers[0].pid)
        family = [server, *server.children(recursive=True)]
        shown = [*asked(family, "cmdline").values(), *asked(family, "environ").values()]

        database.stop()
        try:
            eventually(lambda: pair.logged(0, "database_lost") and pair.logged(1, "database_lost"))
            for call in (lambda: client.submit(gang()), client.jobs):
                with pytest.raises(Unavailable, match=r"cannot reach its database .*nothing was"):
                    call()
            assert client.cluster().chips and client.job(running.id).state == "running"
        finally:
            database.start()
        with pair.client(**PATIENT) as patient:
            assert patient.wait(patient.submit(gang(duration=0.01)).id).id == "job-2"
            log = output(patient, running)
        assert log.count("up\n") == 1 and not pair.logged(1, "leading")
        texts = [*map(str, shown), log, pair.log(0).read_text(), pair.log(1).read_text()]
        assert [text for text in texts if database.password in text] == []


def test_the_disk_that_is_watched_is_the_homes(tmp_path, monkeypatch):
    monkeypatch.chdir("/proc")  # It has no free space.
    with (
        started_pair(tmp_path, postgres().new_database()) as pair,
        pair.client(**PATIENT) as client,
        httpx.Client(base_url=client.cluster().http_url, timeout=180) as web,
    ):
        assert Scrape(web, pair.home.token_file.read_text().strip())("disk_free_bytes") > 0


def test_reads_go_on_while_any_layers_commit_hangs(tmp_path):
    spec = {"name": "echo", "inputs": {"text": "string"}}
    spec["blocks"] = {"said": {"type": "template", "template": "{{ text }}!"}}
    with (
        started_pair(tmp_path, url := postgres().new_database()) as pair,
        pair.client(**PATIENT) as client,
        ThreadPoolExecutor() as threads,
    ):
        client.apps.deploy(write_yaml(tmp_path / "app.yaml", spec))
        job = client.submit(gang())
        for table, change in {
            "tokens": lambda: client.tokens.create(tenant="vision", role="user"),
            "audit": lambda: (client.submit(gang()), client.audit.list()),
            "run_steps": lambda: client.apps.run("echo", text="Hi"),
        }.items():
            commits = HeldCommits(url, table)
            changing = threads.submit(change)
            eventually(commits.is_holding)
            assert client.job(job.id).state == "running" and client.jobs() and client.cluster()
            assert not changing.done()
            commits.release()
            result = changing.result()
        assert result.output == "Hi!"


def test_a_token_stream_goes_on_while_an_approval_or_a_hang_up_is_stored(tmp_path):
    go_on, never = threading.Event(), threading.Event()
    with (
        started_pair(tmp_path, url := postgres().new_database()) as pair,
        pair.client(**PATIENT) as client,
        http(f"{client.cluster().http_url}/v1", pair.home.token_file.read_text().strip()) as web,
        scripted_model() as model,
        ThreadPoolExecutor() as threads,
    ):
        model.register(client)
        for spec in (APPROVED, app("asking", answer=ask())):
            client.apps.deploy(write_yaml(tmp_path / "app.yaml", spec))

        def stream(name):
            body = {"model": name, "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
            with web.stream("POST", "/chat/completions", json=body) as response:
                deltas = (each["choices"][0]["delta"] for each in events(response))
                yield from filter(None, (delta.get("content") for delta in deltas))

        model.reply = pausing("Half", "", never)
        abandoned = stream("app/asking")
        assert next(abandoned) == "Half"
        for table, state, change in (
            ("runs", "cancelled", abandoned.close),
            ("run_steps", "waiting", lambda: client.apps.run("approved", text="Hi")),
        ):
            go_on.clear()
            model.reply = pausing("One", " two", go_on)
            assert next(tokens := stream("scripted")) == "One"
            commits = HeldCommits(url, table, f"to_jsonb(NEW)::text LIKE '%{state}%'")
            changing = threads.submit(change)
            eventually(commits.is_holding)
            go_on.set()
            assert list(tokens) == [" two"] and commits.is_holding()
            commits.release()
            result = changing.result()
        never.set()
        assert result.state == "waiting" and result.steps[0].reason == "Send Hi?"
        assert [run.state for run in client.apps.runs("asking")] == ["cancelled"]


def test_a_client_keeps_to_a_standby_that_is_getting_ready_and_not_to_a_frozen_leader(monkeypatch):
    now_s = [100.0]
    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: now_s[0]))
    monkeypatch.setattr(transport, "from_status", lambda failure, _: failure)
    settings = transport.ClientSettings("127.0.0.1:1,127.0.0.1:2", "token", None, 1, 1, 1)
    channels = transport._Channels(settings, Mock())

    def port_after(kind):
        channels._error(kind("", "SERVER_UNREACHABLE"), channels._connect()[0])
        return channels._connect()[0].address[-1]

    assert [port_after(kind) for kind in (Unavailable, NeverSent, NeverSent)] == ["2"] * 3
    now_s[0] += 10
    assert [port_after(NeverSent) for _ in range(2)] == ["1", "2"]
    assert [port_after(Unavailable) for _ in range(2)] == ["1", "2"]


def test_a_silent_watch_outlasts_any_number_of_takeovers(monkeypatch):
    now_s, broken = [0.0], Unavailable("No server answers.", "SERVER_UNREACHABLE")
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: now_s[0]))
    backoff = connection.Backoff(patience_s=60)
    for _ in range(3):
        now_s[0] += 3600
        assert backoff.delay_after_s(broken, began_s=now_s[0] - 3600) < 1
    now_s[0] += 61
    with pytest.raises(Unavailable):
        backoff.delay_after_s(broken, began_s=now_s[0])
