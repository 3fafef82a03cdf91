import ipaddress
import re
import shutil
import subprocess
import sys

import pytest


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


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
