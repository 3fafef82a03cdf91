import json
import re
import socket
import urllib.request

import pytest

from tests.servers import MIXED, gang, myriad, write_yaml

JOB = """\
name: pretrain
kind: train
model: llama3-8b
chips: 16
global_batch: 64
seq_len: 2048
steps: 10
"""


@pytest.fixture
def run(server, client):
    def command(*arguments, status=0):
        done = myriad(server.home.root, *arguments)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    return command


def test_status_names_both_ports(run):
    status = run("status", "--json")
    assert (status["chips"], status["chips_free"]) == (192, 192)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{status['http_url']}/healthz") as reply:
        assert reply.status == 200
    assert "kunlun-64" in run("status")


def test_a_job_for_a_config_file_runs_to_its_end(run, tmp_path):
    config = {
        "model_type": "gpt2",
        "n_embd": 1600,
        "n_head": 25,
        "n_layer": 48,
        "vocab_size": 50257,
    }
    (tmp_path / "xl").mkdir()
    (tmp_path / "xl/config.json").write_text(json.dumps(config))
    (tmp_path / "job.yaml").write_text(JOB.replace("llama3-8b", "xl"))
    job = run("submit", tmp_path / "job.yaml", "--wait", "--json")
    assert (job["name"], job["state"]) == ("pretrain", "succeeded")
    assert {"tray", "domain", "chips"} <= job["placement"][0].keys()
    assert all(value is not None for value in job["layout"].values())
    assert run("job", job["id"], "--json") == job
    assert job in run("jobs", "--state", "succeeded", "--json")
    assert "runner-up" in run("job", job["id"])


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("global_batch", "globl_batch", 2, "job.yaml:5: globl_batch: unknown field. Did you mean"),
        ("llama3-8b", "lama3-8b", 2, "job.yaml:3: model: unknown model 'lama3-8b'. Did you mean"),
        ("steps: 10", "steps: 10\npool: hoper", 2, "job.yaml:8: pool: unknown pool 'hoper'"),
        ("chips: 16", "chips: 4096", 1, "is rejected. capacity: it needs 4,096 chips"),
        ("llama3-8b", "llama3-405b", 1, "is rejected. memory:"),
    ],
)
def test_a_wrong_job_gets_one_clear_message(run, tmp_path, old, new, status, message):
    (tmp_path / "job.yaml").write_text(JOB.replace(old, new))
    assert message in run("submit", tmp_path / "job.yaml", status=status)


def test_an_admins_round(run, tmp_path):
    run("cordon", "hopper/tray-0..3", "--note", "[bold]fans")
    assert "[bold]fans" in run("holds")
    file = write_yaml(tmp_path / "job.yaml", gang(64, pool="hopper"))
    job = run("submit", file, "--json")
    assert re.search("asks for +64 chips", run("job", job["id"]))
    assert "out of service, for hold-" in run("why", job["id"])
    run("uncordon", "hopper/tray-0..3")
    assert run("cancel", job["id"], "--json")["attempts"] == 1
    assert "hopper" in run("usage", "--tenant", "default", "--csv", tmp_path / "usage.csv")
    assert (tmp_path / "usage.csv").read_text().startswith("tenant,pool,jobs,chip_hours,cost")
    assert run("usage", "--month", "2001-01", "--json") == []
    (tmp_path / "stored.yaml").write_text(run("cluster", "show"))
    assert "Nothing differs" in run("cluster", "apply", tmp_path / "stored.yaml")
    assert run("token", "create", "--tenant", "vision", "--role", "user", "--json")["token"]


def test_the_audit_log_says_what_was_changed_in_the_cluster(client):
    spec = client.cluster().spec
    client.apply_cluster(spec.model_copy(update={"allow_commands": ("vision",)}))
    client.apply_cluster(spec)
    granting = client.audit.list(limit=2)[1]
    assert granting.action == "ApplyCluster"
    assert "allow_commands none → vision" in granting.subject


def test_an_unknown_system_is_refused_before_the_home_is_touched(tmp_path):
    pools = [MIXED["pools"][0], {"name": "b", "system": "dgx-h10", "chips": 8}]
    done = myriad(
        tmp_path / "home", "up", "--cluster", write_yaml(tmp_path / "c.yaml", {"pools": pools})
    )
    assert done.returncode == 2
    assert "c.yaml:5: pools[1]" in done.stderr
    assert "Did you mean 'dgx-h100'" in done.stderr
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("option", ["--speed=0", "--public-url=myriad.invalid"])
def test_an_option_that_cannot_be_meant_is_refused(tmp_path, option):
    done = myriad(tmp_path / "home", "up", "--port=0", "--http-port=0", option)
    assert (done.returncode, option.partition("=")[0] in done.stderr) == (2, True)
    assert not (tmp_path / "home").exists()


def test_an_unreachable_server_is_named(tmp_path):
    assert "myriad up" in myriad(tmp_path, "jobs").stderr
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = myriad(tmp_path, "status", MYRIAD_ADDRESS=address)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert f"No server answers at {address}" in done.stderr
