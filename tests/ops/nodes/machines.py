"""A real server, and machines that join it with the real `myriad join`.

with Lab(tmp_path) as lab:
    gpu01 = lab.join("gpu01", "gpus", cards=4)
    gpu01.cards.xid(2, 79)
"""

import os
import subprocess
import sys

import psutil

from tests.ops.nodes.cards import Cards
from tests.servers import Server, eventually, logged, write_yaml

CLUSTER = {
    "pools": [
        {"name": "cores", "driver": "ray", "system": "cpu"},
        {"name": "gpus", "driver": "ray", "system": "l40s"},
    ],
    "allow_commands": ["default"],
}


def all_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(is_gone, processes)))


class JoinedMachine:
    def __init__(self, folder, command, environment, cards=None):
        """`folder` is its own. Nothing works merely because the real machine is shared."""
        self.folder, self.cards, self.log = folder, cards, folder / "join.log"
        self._command = command
        self._environment = environment | (cards.environment if cards else {})
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                self._command,
                env=os.environ | {"MYRIAD_NODE_FOLDER": str(self.folder)} | self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until_joined(self, times=1):
        eventually(lambda: len(logged(self, "joined")) >= times or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def refusal(self):
        """Its exit status, and what it said."""
        return self.process.wait(180), self.log.read_text()

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self):
        self.process.terminate()
        self.process.wait(180)


class Lab:
    def __init__(self, folder, cluster=CLUSTER, *options):
        self._folder, self.machines = folder, []
        file = write_yaml(folder / "cluster.yaml", cluster)
        self._options = f"--cluster={file}", "--tray-actors=0", *options
        self.start_server()

    def start_server(self):
        """Again too, on the same home and port."""
        self.server = Server(self._folder / "home", *self._options)
        try:
            self.client = self.server.client()
        except BaseException:
            self.server.stop()
            raise
        self.address = self.client.cluster().address
        self._options += (f"--port={self.address.rpartition(':')[2]}",)

    def stop_server(self):
        self.client.close()
        self.server.stop()

    def join(self, name, pool="cores", *options, cards=0, wait=True, by_home=False, **environment):
        """`cards` is a number of stand-in GPUs, or `Cards`. `by_home` gives no address or token."""
        folder = self._folder / f"machine-{len(self.machines)}"
        if isinstance(cards, int):
            cards = Cards(folder / "cards", cards) if cards else None
        arguments = ["join", f"--pool={pool}", f"--name={name}", *options]
        if by_home:
            access = {"MYRIAD_HOME": str(self.server.home.root)}
        else:
            arguments.insert(1, self.address)
            access = {"MYRIAD_TOKEN": self.server.home.token_file.read_text()}
        command = sys.executable, "-m", "myriad_ops", *arguments
        self.machines.append(machine := JoinedMachine(folder, command, access | environment, cards))
        return machine.wait_until_joined() if wait else machine

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for machine in self.machines:
            machine.process.terminate()
        for machine in self.machines:
            machine.process.wait(180)
        self.stop_server()
