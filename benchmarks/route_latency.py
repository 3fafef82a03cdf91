"""The time that a learned route adds to a request, on a live server.

It is the median of a request through a route less one straight to its model, over gRPC to remote
models on loopback.
"""

import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median

from benchmarks.harness import Figure, Inputs, at_most, measured
from benchmarks.support.scores import MMLU, read_table, split
from benchmarks.support.servers import running, wall_s
from myriad_modelbuilder.models.routing.trainer import Trainer

REQUESTS, LONG_REQUESTS = 500, 200
LONG_CHARACTERS = 100_000


def run(inputs: Inputs) -> Iterator[Figure]:
    taught, test = split(read_table(inputs.file(MMLU)), 0)
    trained, prompts = Trainer(taught).route(0.96)[0], test.prompts
    starts = range(inputs.size(LONG_REQUESTS, 2))
    long = [" ".join(prompts[n:] + prompts * 2)[:LONG_CHARACTERS] for n in starts]
    with (
        HTTPServer(("127.0.0.1", 0), InstantModel) as provider,
        running(inputs, None, "--tray-actors=1") as (_, client),
    ):
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{provider.server_port}/v1"
        for name in taught.models:
            client.models.add_remote(name, name, base_url=url)
        client.routes.apply({"name": "route", "trained": trained})
        for what, asked in (
            ("MMLU's prompts", prompts[: inputs.size(REQUESTS, 2)]),
            ("100,000 characters", long),
        ):
            pairs = [
                (wall_s(client.chat, "strong", p), wall_s(client.chat, "route", p)) for p in asked
            ]
            added_s = median(routed_s - direct_s for direct_s, routed_s in pairs)
            yield measured(f"Time added by a route, for {what}", added_s, "ms", at_most(0.005))
        provider.shutdown()


class InstantModel(BaseHTTPRequestHandler):
    """A provider on loopback that answers at once."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "message": {"content": "A"}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass
