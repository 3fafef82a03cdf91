"""A plug-in's model has no replica and no address, so the gateway notes how its calls go."""

import asyncio
from contextlib import suppress

from myriad import Endpoint, Unavailable
from myriad.resources import Role
from myriad.specs.chat import ChatSpec
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.backend import Capabilities, Chunk, Origin
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.requests import Delta


class Plugin:
    capabilities = Capabilities("chat")
    works = False

    def endpoints(self, tenant):
        return [Endpoint(name="own/model", tenant=tenant, source="plugin", task="chat")]

    def backend(self, tenant, name):
        return self

    async def chat(self, request, stream):
        if not self.works:
            raise Unavailable("It is down.")
        yield Chunk(Delta(text="Hi", finish_reason="stop"), Origin("own/model"))


def test_a_plugins_model_is_failing_until_it_answers():
    gateway, plugin = Gateway(), Plugin()
    gateway.add_source(plugin)

    async def state_after_a_call():
        spec = ChatSpec(model="own/model", messages=[{"role": "user", "content": "Hi"}])
        with suppress(Unavailable):
            _ = [
                chunk
                async for chunk in gateway.chat(Caller("", "a", Role.USER), spec, stream=False)
            ]
        return gateway.models("a")[0].state

    assert asyncio.run(state_after_a_call()) == "failing"
    assert gateway.models("b")[0].state == "not called yet"
    plugin.works = True
    assert asyncio.run(state_after_a_call()) == "served"
