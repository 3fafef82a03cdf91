"""A web service on loopback, which tells each request back as JSON."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        heard = {
            "method": self.command,
            "target": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "body": json.loads(body or "null"),
        }
        self.server.heard.append(heard)
        told_back = 200, {"content-type": "application/json"}, json.dumps(heard).encode()
        status, headers, content = self.server.reply or told_back
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@contextmanager
def running_site():
    """Set its `reply` to a status, headers and a body, to have that instead."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as site:
        site.heard, site.reply, site.host = [], None, f"127.0.0.1:{site.server_port}"
        site.url = f"http://{site.host}"
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()
