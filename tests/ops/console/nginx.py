"""A real nginx on loopback, with the configuration that the manual gives."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.manual import examples
from tests.servers import eventually

PROGRAM = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
needs_nginx = pytest.mark.skipif(not PROGRAM, reason="nginx is not installed")

# What a distribution's nginx.conf supplies, with every path in the test's folder. Debian's
# turns gzip on.
_AROUND = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
    gzip on; access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include myriad.conf;
}
"""


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


@contextmanager
def nginx(folder, port, http_port, grpc_port, tls_cert, tls_key):
    (site,) = examples("deploying.md", "nginx")
    for shown, used in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:7471": f"127.0.0.1:{http_port}",
        "127.0.0.1:7470": f"127.0.0.1:{grpc_port}",
        "/etc/myriad/tls.crt": str(tls_cert),
        "/etc/myriad/tls.key": str(tls_key),
    }.items():
        assert site.count(shown) == 1, shown
        site = site.replace(shown, used)
    (folder / "myriad.conf").write_text(site)
    (folder / "nginx.conf").write_text(_AROUND)
    with subprocess.Popen([PROGRAM, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            # It writes this file once it listens.
            eventually(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None, "nginx did not start"
            yield
        finally:
            process.terminate()
