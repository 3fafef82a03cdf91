"""For tests of apps: a model that says what a test tells it to, behind a real gateway."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.ops.serving.provider import USAGE, chunk, completion


def call(name, **arguments):
    """A reply that calls a tool."""
    return {"name": name, "arguments": json.dumps(arguments)}


class CutOff(str):
    """A reply that ends with the reason `length`."""


def last_text(request):
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def echo(request):
    return f"You said: {last_text(request)}"


class ScriptedModel(ThreadingHTTPServer):
    """`reply` is given each request's body, in a thread of its own, and may block.

    It returns text, a `call(...)` or a list of them, an HTTP status, or a generator of pieces
    of text. `heard` has the bodies. Every reply takes 5 + 2 tokens.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()

    def reset(self):
        self.reply, self.heard = echo, []

    def will_say(self, *replies):
        """One after another."""
        remaining = iter(replies)
        self.reply = lambda request: next(remaining)

    def register(self, client, name="scripted", **options):
        return client.models.add_remote(name, name, base_url=self.url, api_key="none", **options)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.heard.append(request)
        reply = self.server.reply(request)
        with suppress(ConnectionError):
            if isinstance(reply, int):
                self._begin(reply, "application/json")
                self.wfile.write(b'{"error": {"message": "As the script says."}}')
            else:
                self._answer(reply, request.get("stream"), len(request["messages"]))

    def _answer(self, reply, streams, turn):
        reply = [reply] if isinstance(reply, dict) else reply
        calls = [
            {"index": index, "id": f"call-{turn}-{index}", "type": "function", "function": each}
            for index, each in enumerate(reply if isinstance(reply, list) else ())
        ]
        pieces = (
            () if calls else re.findall(r"\s*\S+|\s+", reply) if isinstance(reply, str) else reply
        )
        reason = "tool_calls" if calls else "length" if isinstance(reply, CutOff) else "stop"
        if not streams:
            self._begin(200, "application/json")
            whole = completion(reason, content="".join(pieces), tool_calls=calls)
            self.wfile.write(json.dumps(whole).encode())
            return
        self._begin(200, "text/event-stream")
        for piece in pieces:
            self._event(chunk(content=piece))
        self._event(chunk(reason, tool_calls=calls) | {"usage": USAGE})
        self.wfile.write(b"data: [DONE]\n\n")

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()

    def _event(self, document):
        self.wfile.write(f"data: {json.dumps(document)}\n\n".encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def scripted_model():
    with ScriptedModel() as model:
        threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
        yield model
        model.shutdown()


def ask(prompt="{{ text }}", **fields):
    """A block that asks the scripted model."""
    return {"type": "model", "model": "scripted", "prompt": prompt} | fields


def template(text, **fields):
    return {"type": "template", "template": text} | fields


def case(name):
    """The file of an app in which a fault was first seen."""
    return Path(__file__).with_name("ops") / "apps" / "cases" / f"{name}.yaml"


def app(name="demo", fields=None, **blocks):
    return {"name": name, "blocks": blocks or {"answer": ask()}} | (fields or {})
