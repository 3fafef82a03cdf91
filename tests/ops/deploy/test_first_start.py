"""The steps of the Compose file, as plain processes."""

import os
import ssl
import subprocess
import sys
from pathlib import Path

import httpx

from myriad_ops.server.child import ChildServer
from tests.ops.deploy.test_files import DEPLOY, needs
from tests.servers import eventually


@needs("openssl")
def test_a_first_start_gives_prometheus_what_it_needs_and_a_second_changes_nothing(tmp_path):
    home, tls, scrape = (tmp_path / name for name in ("home", "tls", "scrape"))
    for folder in (tls, scrape):
        folder.mkdir()

    def run(script, *arguments):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = os.environ | {"PATH": path, "MYRIAD_HOME": str(home)}
        return subprocess.run([DEPLOY / "docker" / script, *arguments], env=variables).returncode

    assert run("myriad-first-start", "certificate", tmp_path) == 0
    options = f"--tls-cert={tls}/tls.crt", f"--tls-key={tls}/tls.key", "--tray-actors=1"
    with ChildServer(home, *options) as server, server.client() as admin:
        url = admin.cluster().http_url
        eventually(lambda: run("myriad-ready", url) == 0)
        assert run("myriad-ready", f"{url}/elsewhere") == 1
        for step in ("token", "certificate", "token"):
            assert run("myriad-first-start", step, tmp_path) == 0
        assert [it.role for it in admin.tokens.list() if it.name == "prometheus"] == ["viewer"]
        metrics = httpx.get(
            f"{url}/metrics",
            headers={"authorization": f"Bearer {(scrape / 'token').read_text().strip()}"},
            verify=ssl.create_default_context(cafile=scrape / "ca.crt"),
            trust_env=False,
            timeout=120,
        )
        assert "myriad_ready 1.0" in metrics.text
