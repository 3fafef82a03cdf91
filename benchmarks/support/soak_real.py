"""The soak's load on a joined node and on the gateway."""

import json
import shutil
import threading
from collections import deque
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import httpx

from benchmarks.harness import Inputs
from benchmarks.support import paced_engine
from benchmarks.support.models import SMALL, serve
from benchmarks.support.soak_simulated import Steps
from myriad import Client

REPORTS = (
    'for n in $(seq 20); do echo "{\\"step\\": $n, \\"loss\\": 1}" >> $MYRIAD_REPORT_FILE; done'
)
BATCH_REQUESTS = 20


class _Hook(BaseHTTPRequestHandler):
    calls = 0

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        _Hook.calls += 1
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments: object) -> None:
        pass


class RealLoad(ExitStack):
    def __init__(self, inputs: Inputs, user: Client, token: str) -> None:
        super().__init__()
        self.user, self.scratch, self.numbers = user, inputs.scratch, count()
        self.listener = self.enter_context(HTTPServer(("127.0.0.1", 0), _Hook))
        threading.Thread(target=self.listener.serve_forever, daemon=True).start()
        self.callback(self.listener.shutdown)
        self.api = self.enter_context(
            httpx.Client(
                base_url=f"{user.cluster().http_url}/v1",
                headers={"authorization": f"Bearer {token}"},
                trust_env=False,
                timeout=60,
            )
        )
        program = Path(paced_engine.__file__)
        engine = {"command": ["python", program.name, "0.001"], "files": [str(program)]}
        room = {"pool": "kunlun", "cpus": 0.1, "memory": "200MB", "preemptible": False}
        serve(user, "m", str(inputs.model(SMALL)), engine=engine, **room)
        self.commands: deque[str] = deque()
        self.batches: deque[str] = deque()
        self.requests = 0

    @property
    def webhook_calls(self) -> int:
        return _Hook.calls

    def periods_s(self) -> Steps:
        return {
            self.chat: 1,
            self.respond: 4,
            self.pull_and_delete: 10,
            self.submit_command: 20,
            self.submit_batch: 30,
            self.submit_sweep: 60,
        }

    def submit(self, line: str, **fields: object) -> list[str]:
        hook = f"http://127.0.0.1:{self.listener.server_port}/ended"
        made = self.user.submit(
            {"kind": "command", "command": line, "pool": "lab", "webhook": hook} | fields
        )
        ids = [job.id for job in (made if isinstance(made, list) else [made])]
        self.commands.extend(ids)
        return ids

    def submit_command(self) -> None:
        self.submit(f"{REPORTS}; seq 5000 | tee out.txt")

    def submit_sweep(self) -> None:
        swept = self.submit("echo $N > out.txt", sweep={"N": [1, 2, 3]})
        self.submit("cat out.txt", after=swept, resume_from=swept[0])

    def pull_and_delete(self) -> None:
        """The last few stay, since a job that waits may begin with one's folder."""
        while len(self.commands) > 8 and self.user.job(self.commands[0]).state.ended:
            job_id = self.commands.popleft()
            self.user.metrics(job_id)
            self.user.pull(job_id, out=self.scratch / "pulled")
            shutil.rmtree(self.scratch / "pulled", ignore_errors=True)
            self.user.delete(job_id)

    def question(self) -> dict[str, object]:
        """No two are alike, so that whatever remembers prompts must forget some."""
        self.requests += 1
        messages = [{"role": "user", "content": f"Question {next(self.numbers)}. " * 20}]
        return {"model": "m", "messages": messages, "max_tokens": 16}

    def chat(self) -> None:
        streamed = {"stream": self.requests % 2 == 0}
        self.api.post("/chat/completions", json=self.question() | streamed).raise_for_status()

    def respond(self) -> None:
        """A stored response, and a streamed one that continues it."""
        asked = {"model": "m", "input": self.question()["messages"], "max_output_tokens": 16}
        first = self.api.post("/responses", json=asked).raise_for_status().json()
        asked |= {"input": self.question()["messages"], "previous_response_id": first["id"]}
        self.api.post("/responses", json=asked | {"stream": True}).raise_for_status()

    def submit_batch(self) -> None:
        lines = ({"custom_id": str(n), "body": self.question()} for n in range(BATCH_REQUESTS))
        upload = {"file": ("requests.jsonl", "\n".join(map(json.dumps, lines)))}
        file = self.api.post("/files", data={"purpose": "batch"}, files=upload).raise_for_status()
        asked = {"endpoint": "/v1/chat/completions", "completion_window": "24h"}
        made = self.api.post("/batches", json=asked | {"input_file_id": file.json()["id"]})
        self.batches.append(made.raise_for_status().json()["id"])
        oldest = self.api.get(f"/batches/{self.batches[0]}").raise_for_status().json()
        if oldest["status"] == "completed":
            self.batches.popleft()
            self.api.get(f"/files/{oldest['output_file_id']}/content").raise_for_status()
            self.api.delete(f"/files/{oldest['input_file_id']}").raise_for_status()
