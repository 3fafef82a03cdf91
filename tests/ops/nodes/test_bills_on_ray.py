import time

from tests.ops.nodes.test_ray_cluster import command, output, ray, up  # noqa: F401
from tests.servers import eventually


def test_a_job_that_outlives_its_server_is_billed_for_all_its_real_time(up):  # noqa: F811
    server, client = up("--speed=1000")
    submitted_s = time.monotonic()
    job = client.submit(command("echo begun; sleep 600"))
    eventually(lambda: "begun" in output(client, job))
    begun_s = time.monotonic()
    server.process.kill()
    server.process.wait()
    _, client = up("--speed=2")
    asked_s = time.monotonic()
    (bill,) = client.usage()
    billed_s = bill.chip_hours * 3600 / job.spec.chips
    assert 0.9 * (asked_s - begun_s) <= billed_s <= time.monotonic() - submitted_s
    assert client.cancel(job.id).restarts == 0
