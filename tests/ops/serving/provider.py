"""An OpenAI-compatible provider on loopback, which says what a test tells it to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant"} | message, "logprobs": None}
    return {"choices": [choice | {"finish_reason": finish_reason}], "usage": USAGE}


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class Provider(ThreadingHTTPServer):
    """`answer` is a document or bytes, or an iterable of events. `heard` has the requests.

    It may also be a function from a request's body to a status and one of those.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()

    def reset(self):
        self.status, self.answer = 200, completion(content="Hello there")
        self.heard, self.hung_up = [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider, answer = self.server, self.server.answer
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        provider.heard.append((self.path, self.headers["authorization"], body))
        status, answer = answer(body) if callable(answer) else (provider.status, answer)
        streams = not isinstance(answer, dict | bytes)
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        self.send_header("location", f"{provider.url}/elsewhere")
        self.end_headers()
        try:
            if streams:
                for event in answer:
                    self.wfile.write(b": a comment\r\ndata: %b\r\n\r\n" % _encoded(event))
            else:
                self.wfile.write(_encoded(answer))
        except ConnectionError:
            provider.hung_up.set()

    def log_message(self, *arguments):
        pass


def _encoded(document):
    if isinstance(document, bytes):
        return document
    return json.dumps(document, ensure_ascii=False).encode()


@contextmanager
def providing():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.05], daemon=True).start()
        yield provider
        provider.shutdown()
