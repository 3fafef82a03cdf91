import json
import os
import re
import signal
from pathlib import Path

import pytest

from myriad import InvalidInput
from tests.builders import cluster
from tests.real_models import CHAT, hub_folder, tiny_chat_model
from tests.servers import eventually, gang, logged, myriad, start

EXAMPLE = Path(__file__).parents[3] / "examples/support"


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with start(tmp_path_factory.mktemp("tuning"), cluster(16), speed=1) as started:
        yield started


def test_the_example_is_tuned_served_and_pulled_by_a_client_elsewhere(live, tmp_path, monkeypatch):
    hub_folder(CHAT)
    with live.client() as admin:
        token = admin.tokens.create("default", "user").token
        remote = {"MYRIAD_ADDRESS": admin.cluster().address, "MYRIAD_TOKEN": token}

    def run(*arguments):
        done = myriad(tmp_path / "home", *arguments, "--json", **remote)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    # A small version: two rows, learned by heart.
    monkeypatch.chdir(tmp_path)
    lines = (EXAMPLE / "train.jsonl").read_text().splitlines()
    rows = list({row["label"]: row for row in map(json.loads, lines)}.values())[:2]
    for name in "train.jsonl", "test.jsonl":
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    spec = (EXAMPLE / "tune.yaml").read_text().replace("cpus: 2", "steps: 10")
    Path("tune.yaml").write_text(spec)

    job = run("submit", "tune.yaml", "--wait")
    assert (job["state"], job["output"]) == ("succeeded", "support@1")
    assert str(tmp_path) not in json.dumps(job)
    metrics = run("model", "show", "support")["tuning"]["metrics"]
    assert (metrics["accuracy_before"], metrics["accuracy"]) == (0, 1)

    run("model", "pull", "support", "--out=pulled")
    config = json.loads(Path("pulled/adapter_config.json").read_text())
    assert config["base_model_name_or_path"] == CHAT

    serving = run("serve", "support", "--name", "support", "--wait")
    with live.client(token=token) as user:
        for row in rows:
            assert user.chat("support", row["text"], temperature=0).text == row["label"]
        user.cancel(serving["id"])


def test_a_dead_tray_and_a_preemption_lose_only_the_steps_since_a_checkpoint(live, tmp_path):
    steps, every = 150, 10
    spec = {"kind": "finetune", "steps": steps, "checkpoint_steps": every, "global_batch": 1}
    spec |= {"model": str(tiny_chat_model(tmp_path)), "data": str(EXAMPLE / "train.jsonl")}
    with live.client() as client:
        job = client.submit(spec)

        def freeze_after(step):
            """The step that it is held at, so that it cannot finish before it is interrupted."""
            eventually(lambda: client.job(job.id).progress > step / steps)
            workers = [line for line in logged(live, "worker_up") if line["job"] == job.id]
            os.kill(workers[-1]["pid"], signal.SIGSTOP)
            return client.metrics(job.id)[-1].step

        killed_at = freeze_after(15)
        tray = client.job(job.id).placement[0].tray
        (pid,) = (line["pid"] for line in logged(live, "tray_actor_up") if line["trays"] == tray)
        os.kill(pid, signal.SIGKILL)

        preempted_at = freeze_after(killed_at + 2 * every)
        eventually(lambda: client.cluster().chips_free == 15)  # The tray has a new actor.
        urgent = client.submit(gang(16, "1s", priority=1))
        assert client.wait(urgent.id).state == "succeeded"

        job = client.wait(job.id)
        assert (job.state, job.restarts, job.preemptions) == ("succeeded", 1, 1)
        log = "\n".join(client.logs(job.id))
        resumed = map(int, re.findall(r"Resuming after step (\d+)", log))
        for stopped_at, resumed_at in zip((killed_at, preempted_at), resumed, strict=True):
            assert stopped_at - resumed_at <= every
        assert log.count("Before tuning") == 1
        assert [figures.step for figures in client.metrics(job.id)] == list(range(steps + 1))
        assert client.models.get(job.output).tuning.job_id == job.id


def test_a_remote_model_is_refused_before_a_job_is_stored(live):
    with live.client() as client:
        client.models.add_remote("far", "any", base_url=f"{client.cluster().http_url}/v1")
        before = len(client.jobs())
        with pytest.raises(InvalidInput, match="far@1 is at a remote provider"):
            client.submit({"kind": "finetune", "model": "far", "data": str(EXAMPLE / "test.jsonl")})
        assert len(client.jobs()) == before
