"""The guide, typed on three hosts that share only a network, while things go wrong."""

import json
import re
import shutil
from collections import deque

import psutil

from tests.manual import ROOT, blocks
from tests.ops.nodes.machines import all_gone
from tests.ops.nodes.network import Network
from tests.servers import eventually

ADDRESSES = {"server": "10.0.0.1", "node1": "10.0.0.2", "node2": "10.0.0.3"}
PAUSE_AT, STEPS = 6, 12
# The first attempt cannot finish before it is cut off, however slow this test is.
PAUSE = f"""
        if step == {PAUSE_AT + 1} and os.environ["MYRIAD_RESTARTS"] == "0":
            print("Paused")
            time.sleep(3600)
        sums.zero_()"""


def replace(path, *pairs):
    text = path.read_text()
    for shown, typed in pairs:
        text, count = re.subn(shown, lambda _, typed=typed: typed, text)
        assert count == 1, shown
    path.write_text(text)


def put_short_example(folder):
    example = shutil.copytree(ROOT / "examples/gpt", folder / "examples/gpt")
    replace(example / "job.yaml", (r"steps: \d+", f"steps: {STEPS}\ngrace: 1s\nstep_timeout: 1h"))
    saving = r"time.monotonic\(\) - saved > SAVE_EVERY_S", f"step == {PAUSE_AT}"
    replace(example / "train.py", (r"\n +sums.zero_\(\)", PAUSE), saving)


def events(log, name):
    lines = (json.loads(line) for line in log.read_text().splitlines() if line[:1] == "{")
    return [line for line in lines if line["event"] == name]


def wait_for(started, event, times=1):
    process, log = started
    eventually(lambda: len(events(log, event)) >= times or process.poll() is not None)
    assert process.poll() is None, log.read_text()
    return started


def test_a_gpt_trains_on_two_machines_through_a_restart_and_a_lost_node(tmp_path):
    page = blocks(ROOT / "docs/guides/own-machines.md")
    _install, *scripts = (text for kind, text in page if kind == "sh")
    # A block's last command takes the shell's place, so that signals reach it.
    scripts = deque(re.sub(r"^(?=myriad (up|join) )", "exec ", s, flags=re.M) for s in scripts)
    with Network(tmp_path, ADDRESSES) as network:
        server, *machines = network.hosts
        put_short_example(server.folder)
        server.run(scripts.popleft())
        assert ("yaml", (server.folder / "cluster.yaml").read_text()) in page
        up = wait_for(server.start(starting := scripts.popleft()), "ready")
        server.run(f"scp() {{ :; }}\n{scripts.popleft()}")
        for machine in machines:
            for file in ("cert.pem", "join.token"):
                shutil.copy(server.folder / file, machine.folder)
        joining = scripts.popleft()
        joins = {machine: machine.start(joining) for machine in machines}
        for started in joins.values():
            wait_for(started, "joined")
        assert re.search(r"node1 +cpu +up +10.0.0.2", server.run(scripts.popleft()))

        server.run(scripts.popleft())
        jobs = server.folder / ".myriad/jobs"
        log = jobs / "logs/job-1.log"
        eventually(lambda: log.exists() and log.read_text().count("Paused") == 2)
        eventually((jobs / "work/job-1/checkpoint.pt").exists)

        up[0].terminate()
        assert up[0].wait(180) == 0
        up = wait_for(server.start(starting[starting.index("exec ") :]), "ready")
        job = json.loads(server.run("myriad job job-1 --json"))
        assert (job["state"], job["restarts"], job["layout"]["dp"]) == ("running", 0, 2)
        assert {share["tray"] for share in job["placement"]} == {"cpu/node1", "cpu/node2"}

        # The first rank's machine, which alone has written checkpoints.
        (checkpoint,) = tmp_path.glob("node*/.cache/myriad/*/*/leases/*/job/checkpoint.pt")
        lost = next(machine for machine in machines if checkpoint.is_relative_to(machine.folder))
        left = psutil.Process(joins[lost][0].pid).children(recursive=True)
        network.cut_off(lost)
        checkpoint.with_name("unsent.txt").write_text("written while cut off")
        wait_for(up, "node_lost")
        wait_for(joins[lost], "connection_lost")
        all_gone(left)
        network.reconnect(lost)

        eventually(lambda: f"myriad-recovered/{lost.name}" in log.read_text())
        printed = server.run(scripts.popleft())
        assert f"Resumed from step {PAUSE_AT}" in printed and f"Step {STEPS}: loss" in printed
        result = server.folder / "result"
        assert (result / "checkpoint.pt").stat().st_size > 10**6
        (recovered,) = result.glob(f"myriad-recovered/{lost.name}-*/unsent.txt")
        assert (recovered.read_text(), list(scripts)) == ("written while cut off", [])

        contacts, allowed = network.contacts(), {*ADDRESSES.values(), "127.0.0.1", "::1"}
        assert [contact for contact in contacts if contact[2] not in allowed] == []
        assert {address for _, _, address in contacts} >= set(ADDRESSES.values())
        assert [host.unrouted_packets() for host in network.hosts] == [0, 0, 0]
