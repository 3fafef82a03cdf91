"""Real servers for tests: a process, gRPC and SQLite, and Ray once something needs it."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil
import yaml

from myriad import NotFound
from myriad_ops.server.child import ChildServer
from tests.warm import forks

MIXED = {
    "pools": [
        {"name": "kunlun", "system": "kunlun-64", "chips": 128},
        {"name": "hopper", "system": "dgx-h100", "chips": 64, "price_per_chip_hour": 2.5},
    ],
    "tenants": [{"name": "default", "quota": 128}, {"name": "vision", "quota": 64}],
}
# For programs that tell a test their process ids, or write to its files.
UNSANDBOXED = {"allow_commands": ["default"], "allow_unsandboxed": ["default"]}
# With this in its cluster, a command that has `mounts: [tmp_path]` can wait for a test's file.
TEMPORARY_MOUNTS = {"allow_mounts": [{"path": tempfile.gettempdir(), "writable": True}]}


class Server(ChildServer):
    def _launch(self, arguments, environment, log):
        return forks.myriad(arguments, environment, log, log)


def write_yaml(path, data):
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    return path


def start(folder, cluster=MIXED, speed=100, actors=0, cpus=8):
    file = write_yaml(folder / "cluster.yaml", cluster)
    options = f"--cluster={file}", f"--speed={speed}", f"--tray-actors={actors}"
    options += (f"--cpus={cpus}",)
    return Server(folder / "home", *options)


def gang(chips=8, duration="100d", **fields):
    return {"kind": "gang", "chips": chips, "duration": duration, **fields}


def remove_all_but(client, jobs, models):
    for job in client.jobs():
        if job.id not in jobs and not job.state.ended:
            client.cancel(job.id)
    for model in reversed(client.models.list()):
        if model.reference not in models:
            client.models.delete(model.reference, tenant=model.tenant)


def restore(client, cluster):
    """Leave the cluster whole and idle. Its jobs must have been cancelled."""
    for pool in client.cluster().pools:
        with suppress(NotFound):
            client.hardware.repair(pool.name)
    for hold in client.holds.list():
        client.holds.delete(hold.id)
    # A change restarts the trays, or a repaired fault's late alarms would hit the next test's jobs.
    client.apply_cluster(cluster | {"policy": {"max_grace": 1}})
    client.apply_cluster(cluster)
    eventually(lambda: (now := client.cluster()).chips_free == now.chips)


def asked(processes, method):
    """Each process with its answer. Any may end at any moment, and is then left out."""
    answers = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            answers[process] = getattr(process, method)()
    return answers


def eventually(condition, wall_s=180):
    """It asks less often as it waits, since asking takes CPU time from what is awaited."""
    began_s = time.monotonic()
    while not (result := condition()):
        waited_s = time.monotonic() - began_s
        assert waited_s < wall_s, "the condition never held"
        time.sleep(min(0.01 + waited_s / 10, 0.2))
    return result


def myriad(home, *arguments, stdin="", **environment):
    environment = os.environ | {"MYRIAD_HOME": str(home)} | environment
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = forks.myriad(arguments, environment, stdout, stderr, stdin)
        try:
            status = process.wait(360)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(process.args, status, stdout.read(), stderr.read())


def logged(server, event):
    lines = (json.loads(line) for line in server.log.read_text().splitlines() if line[:1] == "{")
    return [line for line in lines if line["event"] == event]
