"""Finds every RPC and HTTP route of a live server, and makes requests for them.

Run as a module, it is `myriad` with one addition: the server writes its routes to the home.
"""

import json
import os
import re
import runpy
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
import httpx
from google.protobuf import descriptor_pool, json_format
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from myriad.client.connection import CHANNEL_OPTIONS
from myriad_ops.server.child import ChildServer

_HTTP_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
_HTTP_STATUSES |= {404: "NOT_FOUND", 500: "INTERNAL"}
# The fields that say what a request is about. Each is given the value under test.
_NAMING = re.compile(r"ids?|job_id|name|reference|base|app|model|subject|digests?|sources|data")
# What else requests need in order to be valid, and so to reach the thing that they name.
_NEEDED = {
    "messages": [{"role": "CHAT_ROLE_USER", "content": [{"text": "Hi"}]}],
    "input": ["Hi"],
    "query": "report",
    "inputs_json": '{"text": "Hi"}',
    "alias": "prod",
    "approve": True,
    "all_versions": True,
    "until_waiting": True,
    "chips": 1,
    "command": ["true"],
    "port": 1,
    "changes": {"replicas": 2},
}
_TRAINING = {"kind": "train", "chips": 8, "global_batch": 8, "seq_len": 128, "steps": 1}
_BATCH = {"endpoint": "/v1/chat/completions", "completion_window": "24h"}
_MCP = {"jsonrpc": "2.0", "id": 1}


class TellingServer(ChildServer):
    def _launch(self, arguments, environment, log):
        command = [sys.executable, "-P", __file__, *arguments]
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )


@dataclass(frozen=True)
class Answer:
    # An RPC's name, or a method and a route.
    target: str
    sent: str
    # A gRPC status's name, for HTTP too.
    status: str
    text: str


class Walker(ExitStack):
    def __init__(self, server, cluster, **usual):
        """`usual` gives a `tenant`, and a `name` for what holds the thing that a path is about."""
        super().__init__()
        self._usual = usual
        self._channel = self.enter_context(grpc.insecure_channel(cluster.address, CHANNEL_OPTIONS))
        client = httpx.Client(base_url=cluster.http_url, trust_env=False, timeout=120)
        self._http = self.enter_context(client)
        database = ProtoReflectionDescriptorDatabase(self._channel)
        pool = descriptor_pool.DescriptorPool(database)
        self.services = [pool.FindServiceByName(name) for name in database.get_services()]
        own = (service for service in self.services if not service.full_name.startswith("grpc."))
        self.methods = {method.name: method for service in own for method in service.methods}
        self.routes = json.loads((server.home.root / "routes.json").read_text())

    def walk(self, token, values, tenants, only=""):
        """Send each RPC and route that matches `only` a request about each value and tenant."""
        cases, steps = [(value, tenant) for value in values for tenant in tenants], []
        for name, method in self.methods.items():
            for fields in _distinct(_filled(method.input_type, *case) for case in cases):
                steps.append((name, partial(self.call, token, name, fields)))
        for verb, path in self.routes:
            requests = (each for case in cases for each in self._requests(verb, path, *case))
            for url, body in _distinct(requests):
                steps.append(
                    (f"{verb} {path}", partial(self.request, token, verb, url, body, path))
                )
        # What would take a thing away goes last, or the rest would find nothing.
        steps.sort(
            key=lambda step: (step[0].startswith(("Delete", "DELETE")), "cancel" in step[0].lower())
        )
        return [send() for target, send in steps if re.search(only, target)]

    def call(self, token, name, fields):
        method = self.methods[name]
        request = json_format.ParseDict(fields, GetMessageClass(method.input_type)())
        path = f"/{method.containing_service.full_name}/{method.name}"
        parse = GetMessageClass(method.output_type).FromString
        replies = self._channel.unary_stream(path, response_deserializer=parse)(
            request.SerializeToString(), 120, tuple(_bearing(token).items())
        )
        try:
            status, text = "OK", str(next(replies, ""))
        except grpc.RpcError as error:
            status, text = error.code().name, error.details()
        replies.cancel()
        return Answer(method.name, json.dumps(fields), status, text)

    def request(self, token, verb, url, body, route=None):
        headers = _bearing(token) | {"accept": "application/json, */*"}
        with self._http.stream(verb, url, json=body, headers=headers) as response:
            is_endless = "event-stream" in response.headers.get("content-type", "")
            content = next(response.iter_bytes(), b"") if is_endless else response.read()
        code, text = response.status_code, content.decode(errors="replace")
        status = "OK" if code < 400 else _HTTP_STATUSES.get(code, str(code))
        return Answer(f"{verb} {route or url}", f"{url} {body}", status, text)

    def _requests(self, verb, path, value, tenant):
        def parameter(found):
            if found[1] == "tenant":
                return tenant or self._usual["tenant"]
            return self._usual["name"] if "{" in path[found.end() :] else value or "x"

        if "/" in value and re.search(r"\{\w+\}", path):
            return []  # It would lead to another route.
        url = re.sub(r"\{(\w+)(:\w+)?\}", parameter, path)
        named = {"tenant": tenant} if tenant and "{tenant}" not in path else {}
        if method := self.methods.get(path.rpartition("/")[2]):
            return [(url, _filled(method.input_type, value, tenant))]
        if verb != "POST":
            return [(str(httpx.URL(url, params=named)), None)]
        if path.endswith("/mcp"):
            call = {"method": "tools/call", "params": {"name": value, "arguments": {"text": "Hi"}}}
            url = str(httpx.URL(url, params=named))
            return [(url, _MCP | body) for body in ({"method": "tools/list"}, call)]
        bodies = [{}, {"approve": True}, {"inputs": {"text": "Hi"}, "wait": False}]
        if value and "{" not in path and not path.startswith("/console"):
            chat = {"messages": [{"role": "user", "content": "Hi"}]}
            bodies += [{"model": value} | chat, {"model": value, "input": "Hi"}]
            if path == "/v1/responses":
                bodies += [
                    {"model": self._usual["name"], "input": "Hi", "previous_response_id": value}
                ]
            elif path == "/v1/batches":
                bodies += [_BATCH | {"input_file_id": value}]
        elif value and "{" not in path:
            bodies = [{}, {"id": value}, {"job": _TRAINING | {"model": value}}]
        return [(url, body | named) for body in bodies] + [(url, body) for body in bodies]


def _bearing(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def _filled(descriptor, value, tenant):
    fields = {}
    for field in descriptor.fields:
        if field.name in _NEEDED and (field.name != "command" or field.is_repeated):
            fields[field.name] = _NEEDED[field.name]
        elif field.name == "tenant" and tenant:
            fields["tenant"] = tenant
        elif field.type == field.TYPE_STRING and value and _NAMING.fullmatch(field.name):
            fields[field.name] = [value] if field.is_repeated else value
        elif field.name in ("spec", "serve", "models") and field.message_type:
            inner = _filled(field.message_type, value, tenant)
            fields[field.name] = [inner] if field.is_repeated else inner
    if "ids" in fields:  # Beside those it is a filter, which nothing would pass.
        fields.pop("name", None)
    return fields


def _distinct(items):
    return {json.dumps(item): item for item in items}.values()


def _tell_routes():
    from myriad_ops.server.http import HttpServer

    start = HttpServer.serve

    def serve(server, sockets):
        routes = server.config.app.routes
        listed = [[verb, route.path] for route in routes for verb in route.methods - {"HEAD"}]
        Path(os.environ["MYRIAD_HOME"], "routes.json").write_text(json.dumps(listed))
        return start(server, sockets)

    HttpServer.serve = serve


if __name__ == "__main__":
    _tell_routes()
    runpy.run_module("myriad_ops", run_name="__main__")
