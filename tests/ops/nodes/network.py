"""Hosts with a network, a name and a folder each, on a switch that leads nowhere else."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

_NEEDED = "ip", "unshare", "nsenter", "taskset", "strace", "openssl"
_CONTACT = re.compile(
    r'^\d+<(.*?)> +connect\(.*sin6?_port=htons\((\d+)\).*?"(?:::ffff:)?([\d.a-f:]+)"', re.M
)


class Host:
    def __init__(self, network, name, address, core):
        self.name, self.address, self.folder = name, address, network.folder / name
        self._network, self._core = network, core
        self.folder.mkdir()
        # The namespaces last until this ends, which it does with the test, however that ends.
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        network.cleanup.enter_context(self._holder)
        self._holder.stdout.readline()
        self.pid = self._holder.pid

    def run(self, script):
        """What it prints on both streams. It must succeed."""
        (process, log) = self.start(script)
        assert process.wait(600) == 0, f"{script}\n{log.read_text()}"
        return log.read_text()

    def start(self, script):
        """Every connection that it or its offspring make is noted, even after it has ended."""
        logs = self._network.folder / "logs"
        log = logs / f"{self.name}-{len(list(logs.glob('*.log')))}.log"
        tracing = "strace", "-DfYqq", "--seccomp-bpf", "--trace=connect", "--signal=none"
        command = [
            *("nsenter", f"--target={self.pid}", "--net", "--uts", "--mount"),
            *("taskset", "--cpu-list", self._core, *tracing, f"--output={log}.trace"),
            *("bash", "-ec", f"cd {shlex.quote(str(self.folder))}\n{script}"),
        ]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        inherited = {name: text for name, text in os.environ.items() if "MYRIAD" not in name}
        own = {"HOME": str(self.folder), "PATH": path, "CUDA_VISIBLE_DEVICES": ""}
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=inherited | own, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self._network.cleanup.callback(_end, process)
        return process, log

    def configure(self, script):
        entering = "nsenter", f"--target={self.pid}", "--net", "--uts", "--mount"
        return subprocess.check_output([*entering, "sh", "-ec", script], text=True)

    def unrouted_packets(self):
        """The kernel counts each try to reach an address that is not on the switch."""
        names, counts = Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()[:2]
        return int(dict(zip(names.split(), counts.split(), strict=True))["OutNoRoutes"])


class Network(ExitStack):
    """The first host has the switch and all cores, and each of the others has one core."""

    def __init__(self, folder, addresses):
        super().__init__()
        if missing := [program for program in _NEEDED if not shutil.which(program)]:
            pytest.skip(f"needs {', '.join(missing)}")
        if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
            pytest.skip("making network namespaces needs root")
        self.folder, self.cleanup, self._addresses = folder, self, addresses

    def __enter__(self):
        (self.folder / "logs").mkdir()
        cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
        self.hosts = [
            Host(self, name, address, cores[number % len(cores)] if number else ",".join(cores))
            for number, (name, address) in enumerate(self._addresses.items())
        ]
        self._switch, *others = self.hosts
        # torch looks its peers' names up. Any other look-up would show as a contact of port 53.
        names = "".join(f"{h.address} {h.name}\n::ffff:{h.address} {h.name}.\n" for h in self.hosts)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        (self.folder / "resolv.conf").write_text("nameserver 127.0.0.53\n")
        self._switch.configure("ip link add name eth0 type bridge")
        for host in others:
            far_end = f"peer name eth0 netns {host.pid}"
            cable = f"name {host.name} master eth0 up type veth {far_end}"
            self._switch.configure(f"ip link add {cable}")
        for host in self.hosts:
            hidden = (shlex.quote(str(other.folder)) for other in self.hosts if other is not host)
            host.configure(
                f"hostname {host.name}; ip link set lo up\n"
                f"ip address add {host.address}/24 dev eth0; ip link set eth0 up\n"
                f"for f in hosts resolv.conf; do mount --bind {self.folder}/$f /etc/$f; done\n"
                f"for folder in {' '.join(hidden)}; do mount -t tmpfs none $folder; done"
            )
        return self

    def cut_off(self, host):
        """Its packets vanish, and nobody is told."""
        self._switch.configure(f"ip link set {host.name} nomaster")

    def reconnect(self, host):
        self._switch.configure(f"ip link set {host.name} master eth0")

    def contacts(self):
        """The program, the port and the address of every connection that was tried."""
        traces = (self.folder / "logs").glob("*.trace")
        return {contact for trace in traces for contact in _CONTACT.findall(trace.read_text())}


def _end(process):
    process.terminate()
    try:
        process.wait(180)
    except subprocess.TimeoutExpired:
        for each in psutil.Process(process.pid).children(recursive=True):
            each.kill()
        process.kill()
