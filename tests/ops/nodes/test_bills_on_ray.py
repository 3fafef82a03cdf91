import time

from tests.builders import cluster
from tests.ops.nodes.test_ray_cluster import command, output, ray, up  # noqa: F401
from tests.servers import eventually


def test_jobs_that_outlive_their_server_are_billed_for_as_long_as_they_ran(up, tmp_path):  # noqa: F811
    server, client = up("--speed=1000")
    submitted_s = time.monotonic()
    job = client.submit(command("echo begun; sleep 600"))
    allowed = dict.fromkeys(("allow_commands", "allow_unsandboxed"), ("default", "t"))
    client.apply_cluster(cluster(32, tenants=[{"name": "t"}]) | allowed)
    line = f"echo begun; until [ -e {tmp_path}/go ]; do sleep 0.1; done; touch {tmp_path}/done"
    short = client.submit(command(line, tenant="t"))
    eventually(lambda: all("begun" in output(client, each) for each in (job, short)))
    begun_s = time.monotonic()
    server.process.kill()
    server.process.wait()
    (tmp_path / "go").touch()
    eventually((tmp_path / "done").exists)
    ended_s = time.monotonic()
    time.sleep(3)
    _, client = up("--speed=2")
    client.wait(short.id)
    asked_s = time.monotonic()
    bill, short_bill = client.usage()
    assert (bill.chip_hours - short_bill.chip_hours) * 3600 > 0.5 * (asked_s - ended_s)
    billed_s = bill.chip_hours * 3600 / job.spec.chips
    assert 0.9 * (asked_s - begun_s) <= billed_s <= time.monotonic() - submitted_s
    assert client.cancel(job.id).restarts == 0
