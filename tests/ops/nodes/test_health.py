"""Real jobs on joined machines, whose stand-in GPUs are read through the real NVML binding."""

import json
import random
import re
from itertools import combinations

import pytest
from typer.testing import CliRunner

from myriad import Conflict, InvalidInput
from myriad_ops.cli.app import build_app
from tests.ops.nodes.machines import Lab
from tests.servers import asked, eventually

SHOW = 'echo "sees $CUDA_VISIBLE_DEVICES"; '


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("health")) as lab:
        lab.cards = lab.join("gpu01", "gpus", cards=4).cards
        assert lab.client.cluster().chips == 4
        yield lab


@pytest.fixture
def client(lab):
    eventually(lambda: lab.client.cluster().chips_free == 4)
    yield lab.client
    for job in lab.client.jobs():
        if not job.state.ended:
            lab.client.cancel(job.id)


def run(client, script="sleep 600", **fields):
    return client.submit({"kind": "command", "command": SHOW + script, "pool": "gpus"} | fields)


def seen_by(client, job, attempt=1):
    def seen():
        return re.findall(r"sees (\S+)", "".join(client.logs(job.id)))[attempt - 1 : attempt]

    return eventually(seen)[0].split(",")


def node(client, name="gpu01"):
    return next(each for each in client.cluster().nodes if each.name == name)


def cli(lab, *arguments):
    result = CliRunner().invoke(
        build_app(), arguments, env={"MYRIAD_HOME": str(lab.server.home.root)}
    )
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("seed", range(2))
def test_no_device_is_shown_to_two_jobs_that_did_not_ask_to_share_it(lab, client, seed):
    draw = random.Random(seed)
    sizes = [draw.choice([{}, {"chips": 2}, {"chips": 3}, {"gpus": 0.5}]) for _ in range(10)]
    script = 'date "+from %s.%N"; sleep {}; date "+until %s.%N"'
    # A job's own `env` must not get it more.
    env = {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    jobs = [run(client, script.format(draw.choice([0.1, 0.4])), env=env, **size) for size in sizes]
    uses = []
    for job in jobs:
        assert client.wait(job.id).state == "succeeded"
        ((share,), log) = client.job(job.id).placement, "".join(client.logs(job.id))
        assert (share.tray, seen_by(client, job)) == (
            "gpus/gpu01",
            [lab.cards.uuids[slot] for slot in share.slots],
        )
        times = map(float, re.findall(r"(?:from|until) (\S+)", log))
        uses.append((job, set(share.slots), *times))
    for (one, its, start, end), (other, theirs, their_start, their_end) in combinations(uses, 2):
        if its & theirs and start < their_end and their_start < end:
            assert one.spec.gpus == other.spec.gpus == 0.5


def test_an_xid_takes_out_its_card_and_no_other(lab, client):
    struck, beside = run(client), run(client)
    (uuid,), _ = seen_by(client, struck), seen_by(client, beside)
    card = f"gpus/gpu01/card-{lab.cards.uuids.index(uuid)}"
    lab.cards.xid(lab.cards.uuids.index(uuid), 79)

    assert seen_by(client, struck, attempt=2) != [uuid]
    assert (client.job(beside.id).restarts, node(client).state) == (0, "degraded")
    finding = client.hardware.diagnose(struck.id)[0]
    assert (finding.part, finding.jobs) == (card, (struck.id,))
    assert "Xid 79" in cli(lab, "inspect", "gpu01") and "gpus/gpu01" in cli(lab, "job", struck.id)

    lab.stop_server()
    lab.start_server()
    assert (node(lab.client).chips_free, lab.client.job(beside.id).restarts) == (1, 0)
    assert [each.part for each in lab.client.hardware.repair("gpu01")] == [card]
    eventually(lambda: node(lab.client).state == "up")


def test_a_job_that_a_bad_card_kills_runs_again(lab, client):
    job = run(client, 'echo "in $PWD"; [ $MYRIAD_RESTARTS = 1 ] || sleep 600')
    card = lab.cards.uuids.index(seen_by(client, job)[0])
    (sleeping,) = eventually(
        lambda: [
            p for p, name in asked(lab.machines[0].processes(), "name").items() if name == "sleep"
        ]
    )
    lab.cards.set(card, uncorrected_errors=1)
    sleeping.kill()
    assert client.wait(job.id).state == "succeeded"
    lab.cards.set(card, uncorrected_errors=0)
    # A checkpoint may hold whole paths.
    assert re.findall(r"(?m)^in (.*)", "".join(client.logs(job.id))) == ["/myriad/job"] * 2


def test_a_hot_card_takes_no_new_job_until_it_has_cooled(lab, client):
    lab.cards.set(3, celsius=91)
    assert client.hardware.diagnose("gpu01")[0].cause == "card is too hot"
    waiting = run(client, "true", chips=4)
    assert (waiting.state, client.why(waiting.id).refusal.cause) == ("pending", "fault")
    lab.cards.set(3, celsius=60)
    assert client.wait(waiting.id).state == "succeeded"


def test_a_machine_is_drained_by_name_and_is_unknown_once_it_is_silent(lab, client):
    second = lab.join("gpu02", "gpus", cards=2)
    cli(lab, "drain", "gpu01")
    job = run(client)
    assert seen_by(client, job)[0] in second.cards.uuids
    cli(lab, "uncordon", "gpu01")
    with pytest.raises(Conflict, match="still joined"):
        client.hardware.remove_node("gpu02")
    with pytest.raises(InvalidInput, match="is real"):
        client.hardware.inject_fault({"target": "gpu02"})

    second.process.kill()
    assert seen_by(client, job, attempt=2)[0] in lab.cards.uuids
    eventually(lambda: node(client, "gpu02").state == "unknown")
    assert json.loads(cli(lab, "inspect", "gpu02", "--json"))["Status"]["Health"] == "Unknown"
    assert client.hardware.diagnose("gpu02")[0].cause == "machine does not answer"
    cli(lab, "cluster", "remove-node", "gpu02")
    assert [each.name for each in client.cluster().nodes] == ["gpu01"]
