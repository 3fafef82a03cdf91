"""A program that knows only a release's descriptor set, and what it reads from a server."""

import json
import tarfile
from contextlib import contextmanager

import grpc
import httpx
from google.protobuf import descriptor_pool, json_format
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessageClass
from pytest import approx

from myriad.client.connection import CHANNEL_OPTIONS
from myriad.home import Home
from myriad_kernel.store.postgres import parse_url
from myriad_ops.upkeep.postgres import move_to_postgres
from tests.ops.access.walking import TellingServer
from tests.servers import eventually

# Cluster time all but stands still, so that running jobs stay as they were stored.
_OPTIONS = "--speed=0.000001", "--tray-actors=1", "--cpus=8"


class OldClient:
    def __init__(self, release, channel, home, http_url):
        pool, self._methods = descriptor_pool.DescriptorPool(), {}
        for file in FileDescriptorSet.FromString((release / "protos.binpb").read_bytes()).file:
            for service in pool.AddSerializedFile(
                file.SerializeToString()
            ).services_by_name.values():
                self._methods |= service.methods_by_name
        self.home, self._channel, self._http_url = home, channel, http_url
        self._metadata = [("authorization", f"Bearer {home.token_file.read_text().strip()}")]

    def ask(self, name, fields):
        """All the replies, of which there is one unless the method streams."""
        if name.startswith("GET "):
            url = self._http_url + name.removeprefix("GET ")
            reply = httpx.get(url, headers=self._metadata, trust_env=False, timeout=120)
            return [json.loads(line) for line in reply.raise_for_status().text.splitlines()]
        method = self._methods[name]
        request = json_format.ParseDict(fields, GetMessageClass(method.input_type)())
        call = self._channel.unary_stream(
            f"/{method.containing_service.full_name}/{name}",
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )
        replies = call(request.SerializeToString(), 120, self._metadata)
        return [
            json_format.MessageToDict(each, preserving_proto_field_name=True) for each in replies
        ]


def unpack(release, folder):
    with tarfile.open(release / "home.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder / "home"


@contextmanager
def reopened(release, folder, url=None):
    """Today's server on a copy of the release's home, once it serves again, and an old client."""
    home, options = unpack(release, folder), _OPTIONS
    if url:
        move_to_postgres(Home(home), parse_url(url))
        options += (f"--database={url}",)
    with TellingServer(home, *options) as server, server.client() as admin:
        serving = [job.id for job in admin.jobs() if job.kind == "serve" and not job.state.ended]
        eventually(lambda: all(admin.job(each).ready_replicas for each in serving))
        eventually(lambda: not any(getattr(j.spec, "cpus", 0) for j in admin.jobs(state="pending")))
        with grpc.insecure_channel(admin.cluster().address, CHANNEL_OPTIONS) as channel:
            yield server, OldClient(release, channel, server.home, admin.cluster().http_url)


def missing(then, now, path=""):
    """Where `now` lacks or contradicts `then`. It may have more fields and later items."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(value, now.get(key), f"{path}.{key}") for key, value in then.items()]
    elif isinstance(then, list) and isinstance(now, list) and len(then) <= len(now):
        pairs = [(item, now[n], f"{path}[{n}]") for n, item in enumerate(then)]
    else:
        expected = approx(then, rel=1e-6, abs=1e-3) if isinstance(then, float) else then
        return [] if now == expected else [f"{path} was {then!r}, and is {now!r}"]
    return [problem for pair in pairs for problem in missing(*pair)]
