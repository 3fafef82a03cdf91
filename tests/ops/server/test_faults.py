import json

import pytest

import myriad
from tests.servers import eventually, gang
from tests.servers import myriad as command

TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 64, "seq_len": 2048, "steps": 10**7}


def running(client, spec):
    job = client.submit(spec | {"pool": "kunlun"})
    return eventually(lambda: (now := client.job(job.id)).state == "running" and now)


def trays(job):
    return {share.tray for share in job.placement}


@pytest.mark.parametrize(
    ("kind", "part"),
    [("card", "tray-1/card-2"), ("nic", "tray-2/nic-1"), ("hang", "tray-3/card-0")],
)
def test_a_fault_is_found_its_tray_replaced_and_its_part_named(client, kind, part):
    before = running(client, TRAIN | {"chips": 32})
    client.hardware.inject_fault({"kind": kind, "target": f"kunlun/{part}"})
    after = eventually(lambda: trays(job := client.job(before.id)) != trays(before) and job)
    assert trays(before) - trays(after) == {f"kunlun/{part.partition('/')[0]}"}
    assert (after.attempts, after.restarts) == (1, 1)
    assert after.lost_s["detection"] > 0
    assert client.hardware.diagnose(before.id)[0].part == f"kunlun/{part}"
    assert [fault.kind for fault in client.hardware.repair("kunlun/cabinet-0")] == [kind]


def test_diagnosing_a_hung_chip_again_and_again_logs_it_once(client):
    since_s = client.cluster().time_s
    client.hardware.inject_fault({"kind": "hang", "target": "kunlun/tray-9/card-1"})
    for _ in range(3):
        assert client.hardware.diagnose("kunlun/tray-9")[0].cause == "chip is hung"
    assert len(client.hardware.events("kunlun/tray-9", since_s=since_s)) == 1


def test_a_leak_empties_a_cabinet(client):
    job = running(client, gang(64))
    since_s = client.cluster().time_s
    client.hardware.inject_fault({"kind": "leak", "target": job.placement[0].cabinet})
    eventually(lambda: client.job(job.id).placement[0].cabinet != job.placement[0].cabinet)
    logged = client.hardware.events(job.placement[0].cabinet, since_s=since_s)
    assert any(event.message_id.endswith("LeakDetectedCritical") for event in logged)
    assert client.hardware.events("hopper", since_s=since_s) == []


def test_an_admin_follows_a_failed_pump_from_the_command_line(client, server):
    def run(*arguments):
        done = command(server.home.root, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    job = running(client, TRAIN | {"chips": 128, "global_batch": 128})
    run("fault", "inject", "pump", "kunlun/cabinet-1")
    eventually(lambda: client.job(job.id).step_s > 1.05 * job.step_s)
    assert "pump" in run("inspect", "kunlun/cabinet-1").lower()
    assert json.loads(run("inspect", "kunlun/tray-16", "--json"))
    # A pump's own alarm comes only by chance, and the heat always does.
    eventually(lambda: "throttling" in run("events", "kunlun/cabinet-1", "--last", "1d"))
    assert "kunlun/cabinet-1/pump-0" in run("diagnose", job.id).splitlines()[0]
    assert "slowed" in run("job", job.id)
    run("repair", "kunlun/cabinet-1")
    eventually(lambda: client.job(job.id).step_s == pytest.approx(job.step_s))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "leek", "target": "kunlun/cabinet-0"}, "Did you mean 'leak'"),
        ({"target": "kunlun/tray-99"}, "tray"),
        ({"target": "kunlin/tray-0"}, "Did you mean 'kunlun'"),
        ({"kind": "pump", "target": "hopper/cabinet-0"}, "pump"),
    ],
)
def test_a_fault_that_cannot_be_is_refused(client, fault, message):
    with pytest.raises(myriad.InvalidInput, match=message):
        client.hardware.inject_fault(fault)
