"""A chat pays for neither the queue nor other tenants' calls."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from myriad import Overloaded
from myriad_modelbuilder.models.registry.versions import Remote, ResolvedModel
from myriad_modelbuilder.models.serving import remote
from myriad_modelbuilder.models.serving.requests import ChatRequest, Message
from myriad_ops.server.models import RealWork
from tests.builders import Hosted
from tests.modelbuilder.serving.scripted import in_a_loop
from tests.ops.serving.provider import completion, providing


def test_a_request_looks_only_at_its_tenants_serving_jobs():
    site = Hosted(tenants=[{"name": "default"}, {"name": "other"}])
    own, cancelled = (site.submit("serve", name=name) for name in "ab")
    theirs = site.submit("serve", "other", name="a")
    site.submit("command")
    site.kernel.cancel(cancelled, "me", 0.0)
    site.settle()
    work = SimpleNamespace(_controller=site.kernel)
    site.kernel.state.jobs_with_tasks = site.kernel.state.jobs = None

    def seen(tenant):
        return [job_id for job_id, *_ in RealWork._serving_jobs(work, tenant)]

    assert (seen("default"), seen("nobody"), seen(None)) == ([own.id], [], [own.id, theirs.id])
    assert list(site.kernel.state.serving_jobs["default"]) == [own.number]


@in_a_loop
async def test_a_tenant_whose_provider_hangs_holds_no_connection_of_anothers(monkeypatch):
    monkeypatch.setattr(remote, "_MOST_CONNECTIONS", 1)
    monkeypatch.setattr(remote, "_TIMEOUT_S", remote.httpx.Timeout(600, pool=0.05))
    providers, arrived, go = remote.Providers(None), threading.Event(), threading.Event()

    def answer(body):
        if body["messages"][0]["content"] == "Hang":
            arrived.set()
            go.wait()
        return 200, completion(content="Hello")

    async def ask(tenant, text):
        model = ResolvedModel("m@1", "chat", "m@1", 0, None, None, Remote(provider.url, "m", ""))
        chunks = providers.connect(tenant, "m", model).chat(
            ChatRequest((Message("user", (text,)),)), False
        )
        return "".join([chunk.delta.text async for chunk in chunks])

    with providing() as provider:
        provider.answer = answer
        hanging = asyncio.create_task(ask("a", "Hang"))
        try:
            await asyncio.to_thread(arrived.wait)
            with pytest.raises(Overloaded):
                await ask("a", "Hi")
            assert await ask("b", "Hi") == "Hello"
        finally:
            go.set()
        assert await hanging == "Hello"
    await providers.close()
