"""A server whose home is on a small disk of its own, which jobs and others fill."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from myriad import Client, Unavailable
from tests.builders import cluster
from tests.ops.server.commands import command, output, run, started
from tests.servers import UNSANDBOXED, eventually, gang, write_yaml

UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """An admin's client, and the home as this process reaches it."""
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs unshare, and user namespaces")
    folder = tmp_path_factory.mktemp("small")
    (home := folder / "home").mkdir()
    file = write_yaml(folder / "cluster.yaml", cluster(16) | UNSANDBOXED)
    up = ["up", "--port=0", "--http-port=0", "--tray-actors=0", "--cpus=4", f"--cluster={file}"]
    script = 'mount -t tmpfs -o size=200m small "$MYRIAD_HOME" && exec "$@"'
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*UNSHARE, "sh", "-c", script, "sh", sys.executable, "-m", "myriad_ops", *up],
            env=os.environ | {"MYRIAD_HOME": str(home)},
            stderr=log,
        ) as server,
    ):
        try:
            home = Path(f"/proc/{server.pid}/root{home}")
            eventually((home / "address").exists)
            with Client(*((home / name).read_text() for name in ("address", "token"))) as client:
                yield client, home
        finally:
            server.terminate()


def test_a_job_that_fills_the_disk_is_stopped_once_and_its_neighbours_go_on(small):
    client, _ = small
    neighbour, simulated = started(client, "echo little > note"), client.submit(gang())
    hog = run(client, "trap '' TERM; echo go; while :; do cat /dev/zero >> big 2>&-; done")
    assert (hog.state, hog.restarts, output(client, hog)) == ("failed", 0, "go\n")
    assert "disk is full" in hog.reason and f"myriad delete {hog.id}" in hog.reason
    assert client.cancel(simulated.id).state == "cancelled"

    waiting = client.submit(command("true"))
    assert waiting.state == "pending" and "disk is full" in client.why(waiting.id).summary
    assert client.delete(hog.id).freed_bytes > 10**8
    assert client.wait(waiting.id).state == "succeeded"
    assert client.job(neighbour.id).state == "running"
    client.cancel(neighbour.id)


def test_jobs_can_be_cancelled_on_a_disk_that_something_else_has_filled(small):
    client, home = small
    job = started(client, "true")
    eventually(lambda: (home / "jobs/ballast").stat().st_size > 3_000_000)
    subprocess.run(["cp", "/dev/zero", home / "filler"], capture_output=True)

    def cancelled():
        with suppress(Unavailable):
            return client.cancel(job.id)

    assert eventually(cancelled).state == "cancelled"
    client.delete(job.id)
    (home / "filler").unlink()
    assert run(client, "true").state == "succeeded"


def test_a_job_that_keeps_filling_the_disk_outside_its_folder_can_be_cancelled(small):
    client, home = small
    eventually(lambda: (home / "jobs/ballast").stat().st_size > 3_000_000)
    job = client.submit(command("while :; do cat /dev/zero >> ../../out 2>&-; done"))
    eventually(lambda: (home / "jobs/ballast").stat().st_size < 1_000_000)

    def is_refused():
        with suppress(Unavailable):
            client.cancel(client.submit(gang()).id)
            return False
        return True

    eventually(is_refused)
    with suppress(Unavailable):
        client.cancel(job.id)
    eventually(lambda: client.job(job.id).state == "cancelled", wall_s=60)
    (home / "jobs/out").unlink()
    assert run(client, "true").state == "succeeded"
