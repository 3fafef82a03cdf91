"""An engine of the least kind. It says what it serves, or does what the prompt names.

Its arguments: `socket` or `port`, `open` to ask for no key, and `vllm`'s own, if it is that.
"""

import json
import os
import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RUN = os.urandom(4).hex()
ailing = threading.Event()


def about(body):
    config = Path(os.environ.get("MYRIAD_MODEL") or sys.argv[2], "config.json")
    return {
        "run": RUN,
        "asked": {name: value for name, value in body.items() if name != "messages"},
        "messages": body.get("messages"),
        "label": json.loads(config.read_text()).get("label"),
        "interfaces": [name for _, name in socket.if_nameindex()],
        "network": os.readlink("/proc/self/ns/net"),  # noqa: PTH115
        "arguments": sys.argv[1:],
        "variables": dict(os.environ),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.begin(503 if ailing.is_set() else 200)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = os.environ["MYRIAD_ENGINE_KEY"]
        if "open" not in sys.argv and self.headers["authorization"] != f"Bearer {key}":
            self.begin(401)
        elif self.path == "/v1/embeddings":
            self.begin(200)
            data = [{"index": at, "embedding": [len(it), 0]} for at, it in enumerate(body["input"])]
            self.wfile.write(json.dumps({"data": data, "usage": {"prompt_tokens": 3}}).encode())
        elif (prompt := body["messages"][0]["content"]) in ("fail", "ail"):
            ailing.set() if prompt == "ail" else None
            self.begin(500)
        elif prompt != "drop":
            self.chat(prompt, body)

    def chat(self, prompt, body):
        self.begin(200, "text/event-stream")
        self.say({"choices": [{"delta": {"role": "assistant"}}]})
        self.say({"choices": [{"delta": {"content": json.dumps(about(body))}}]})
        if prompt == "hold":
            self.rfile.read(1)
            print("The client hung up.")
            return
        self.say({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        self.say({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}})

    def begin(self, status, content_type="application/json"):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()

    def say(self, event):
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


def main():
    print("Starting with the key", os.environ["MYRIAD_ENGINE_KEY"])
    if about({})["label"] == "bad":
        sys.exit("This model is bad.")
    if "--headless" in sys.argv:
        print("Following:", *sys.argv[1:])
        threading.Event().wait()
    if "port" in sys.argv:
        ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    path = os.environ["MYRIAD_ENGINE_SOCKET"]
    socketserver.ThreadingUnixStreamServer(path, Handler).serve_forever()


if __name__ == "__main__":
    main()
