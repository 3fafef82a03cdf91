"""Alarms and diagnoses name the jobs that a fault hit, and no others."""

import pytest

from tests import servers
from tests.servers import eventually, gang
from tests.servers import myriad as command

TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 64, "seq_len": 2048, "steps": 10**7}


def running(client, spec):
    job = client.submit(spec)
    return eventually(lambda: (now := client.job(job.id)).state == "running" and now)


def jobs_in_log(client, since_s):
    return {job for event in client.hardware.events(since_s=since_s) for job in event.jobs}


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("card", "tray-1/card-2"),
        ("software", "tray-2"),
        ("hang", "tray-3/card-0"),
        ("slow_chip", "tray-4/card-1"),
        ("link", "tray-5/card-1/link-0"),
        ("pump", "cabinet-0"),
        ("leak", "cabinet-0"),
    ],
)
def test_a_job_is_named_whether_it_is_stopped_slowed_or_moved(client, kind, part):
    hit = running(client, TRAIN | {"chips": 64, "pool": "kunlun"})
    running(client, gang(8, pool="hopper"))
    cabinet, since_s = hit.placement[0].cabinet, client.cluster().time_s
    place, _, rest = part.partition("/")
    place = cabinet if place == "cabinet-0" else hit.placement[int(place[-1])].tray
    fault = client.hardware.inject_fault({"kind": kind, "target": f"{place}/{rest}".rstrip("/")})
    assert eventually(lambda: jobs_in_log(client, since_s)) == {hit.id}

    client.cancel(hit.id)
    finding = next(each for each in client.hardware.diagnose(cabinet) if each.part == fault.part)
    assert finding.jobs == (hit.id,)


def test_a_lost_supply_hits_jobs_only_once_their_power_is_capped(client):
    job, since_s = running(client, gang(128, pool="kunlun")), client.cluster().time_s
    shelves = client.hardware.inspect("kunlun/cabinet-1")["PowerShelves"]
    first, *others = (supply["Id"] for supply in shelves[0]["PowerSupplies"])
    client.hardware.inject_fault({"kind": "supply", "target": f"kunlun/{first}"})
    eventually(lambda: any(first in e.origin for e in client.hardware.events(since_s=since_s)))
    assert jobs_in_log(client, since_s) == set()

    for supply in others:
        client.hardware.inject_fault({"kind": "supply", "target": f"kunlun/{supply}"})
    assert eventually(lambda: jobs_in_log(client, since_s)) == {job.id}


def test_the_commands_name_them_after_the_trays_have_restarted(client, server):
    def run(*arguments):
        done = command(server.home.root, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    job = running(client, gang(8, pool="hopper"))
    tray, since_s = job.placement[0].tray, client.cluster().time_s
    client.hardware.inject_fault({"kind": "disk", "target": tray})
    eventually(lambda: client.job(job.id).placement[0].tray != tray)
    client.apply_cluster(servers.MIXED | {"allow_commands": ["vision"]})

    (line,) = (line for line in run("events", tray).splitlines() if "The drive failed" in line)
    assert line.endswith(job.id)
    assert f"jobs hit   {job.id}" in run("diagnose", tray)
    client.hardware.repair(tray)
    eventually(lambda: client.hardware.diagnose(tray)[0].cleared)
    assert "drive failed (cleared)\n" in run("diagnose", tray)
    assert jobs_in_log(client, since_s) == {job.id}
