"""Real servers for tests: a process, Ray, gRPC and SQLite."""

import json
import os
import subprocess
import sys
import tempfile
import time

import yaml

from myriad_ops.server.child import ChildServer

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


def write_yaml(path, data):
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    return path


def start(folder, cluster=MIXED, speed=100, actors=2, cpus=8):
    file = write_yaml(folder / "cluster.yaml", cluster)
    options = f"--cluster={file}", f"--speed={speed}", f"--tray-actors={actors}"
    options += (f"--cpus={cpus}",)
    return ChildServer(folder / "home", *options)


def gang(chips=8, duration="100d", **fields):
    return {"kind": "gang", "chips": chips, "duration": duration, **fields}


def remove_all_but(client, jobs, models):
    for job in client.jobs():
        if job.id not in jobs and not job.state.ended:
            client.cancel(job.id)
    for model in reversed(client.models.list()):
        if model.reference not in models:
            client.models.delete(model.reference, tenant=model.tenant)


def eventually(condition, wall_s=180):
    deadline = time.monotonic() + wall_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def myriad(home, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "myriad_ops", *map(str, arguments)],
        env=os.environ | {"MYRIAD_HOME": str(home)} | environment,
        capture_output=True,
        text=True,
        timeout=360,
    )


def logged(server, event):
    lines = (json.loads(line) for line in server.log.read_text().splitlines() if line[:1] == "{")
    return [line for line in lines if line["event"] == event]
