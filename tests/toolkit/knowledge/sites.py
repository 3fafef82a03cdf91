"""The knowledge service behind real gRPC and a real gate, beside a gateway that tests script."""

import asyncio
import math
import re
import threading
import zlib
from contextlib import contextmanager
from dataclasses import dataclass

from myriad import Client
from myriad.errors import NotFound, Overloaded
from myriad.resources import Role
from myriad.specs.loading import load_cluster
from myriad.v1 import inference_pb2 as pb
from myriad_kernel.access import Caller, Gate
from myriad_kernel.api.rpc import RpcServer, needs
from myriad_toolkit.knowledge.api import KnowledgeService
from myriad_toolkit.tenancy import Tenancy
from tests.servers import MIXED

_SYNONYMS = {"automobile": "car", "reimbursement": "refund"}


class Gateway:
    """Answers as `bag`, with counts of English words. `heard` has `(tenant, text)`."""

    descriptor = pb.DESCRIPTOR.services_by_name["InferenceService"]

    def __init__(self):
        self.reset()

    def reset(self):
        self.version, self.dimensions, self.heard = "bag@1", 256, []
        # What the coming calls raise, in turn. None lets one through.
        self.failures = []
        self.is_served, self.is_ready = True, True

    @needs(Role.USER, audited=False)
    async def Embed(self, request, caller):
        if not self.is_served:
            raise NotFound("Nothing answers.", "MODEL_NOT_FOUND")
        if not self.is_ready:
            await asyncio.Event().wait()
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        self.heard += [(caller.tenant, text) for text in request.input]
        vectors = [pb.Embedding(values=self._vector(text)) for text in request.input]
        return pb.EmbedResponse(model="bag", version=self.version, embeddings=vectors)

    @needs(Role.VIEWER)
    async def ListEndpoints(self, request, caller):
        bag = pb.Endpoint(name="bag", task="embedding", version=self.version)
        bag.job_id = "" if self.is_ready else "job-1"
        return pb.ListEndpointsResponse(endpoints=[bag] * self.is_served)

    Chat = StreamChat = GetModelUsage = ListEndpoints

    def _vector(self, text):
        vector = [0.01] * self.dimensions
        for word in re.findall("[a-z]+", text.lower()):
            vector[zlib.crc32(_SYNONYMS.get(word, word).encode()) % self.dimensions] += 1
        return vector


@dataclass
class Site:
    folder: object
    gateway: Gateway
    gate: Gate
    address: str = ""
    room_bytes: float = math.inf

    def require_storage(self, tenant, more_bytes):
        if more_bytes > self.room_bytes:
            raise Overloaded("Raise its `storage`.", "STORAGE_QUOTA")

    def client(self, tenant="default", role="user"):
        self.gate.grant(token := f"{tenant}-{role}", Caller(role, tenant, Role(role)))
        return Client(self.address, token)


@contextmanager
def running(folder, limits=None):
    site, cluster = Site(folder, Gateway(), Gate()), load_cluster(MIXED)
    started, stop = threading.Event(), threading.Event()

    async def serve():
        server = RpcServer("127.0.0.1", 0, site.gate)
        site.address = server.address
        tenancy = Tenancy(site.gate, server.address, lambda: cluster)
        service = KnowledgeService(folder, tenancy, site.require_storage, limits)
        await server.start([service, site.gateway])
        background = asyncio.create_task(service.run())
        started.set()
        await asyncio.to_thread(stop.wait)
        for tenant in cluster.all_tenants:
            await tenancy.rights(tenant.name).client.close()
        await server.stop()
        background.cancel()
        await asyncio.wait([background])

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    assert started.wait(60)
    try:
        yield site
    finally:
        stop.set()
        thread.join()
