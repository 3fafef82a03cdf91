import ipaddress
import re
import shutil
import subprocess
import sys

import psutil
import pytest


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def test_the_server_and_ray_listen_on_loopback_alone(server):
    root = psutil.Process(server.process.pid)
    sockets = [s for p in [root, *root.children(recursive=True)] for s in p.net_connections()]
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) >= 4
    assert [s for s in sockets if not is_loopback(s.laddr.ip)] == []


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_demo_runs_a_job_and_touches_loopback_alone(tmp_path):
    trace = tmp_path / "calls"
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "-qq", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace]
    # strace returns only when every process has, so this also shows that none is left behind.
    demo = subprocess.run(
        [*strace, sys.executable, "-m", "myriad_ops", "demo"], capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    for word in ("succeeded", "runner-up", "compute", "communication", "bubble"):
        assert word in demo.stdout
    text = trace.read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', text))
    assert addresses
    assert {address for address in addresses if not is_loopback(address)} == set()
    assert "htons(53)" not in text
