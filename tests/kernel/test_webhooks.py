import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from structlog.testing import capture_logs

from myriad.errors import InvalidInput, PermissionDenied
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.api.webhooks import Webhooks
from myriad_kernel.store.webhooks import due_webhooks
from tests.kernel.job_service import ADMIN, LONG, OUTSIDER, VIEWER, exiting, in_loop


class Receiver:
    """Answers with each status in turn, and then with the last. None is no answer at all."""

    def __init__(self, *statuses):
        self.statuses, self.heard = statuses, []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._answer, "127.0.0.1", 0)
        self.host = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.url = f"http://{self.host}/hook"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _answer(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.lower().partition("content-length: ")[2].split()[0])
        self.heard.append((head.split()[1], json.loads(await reader.readexactly(length))))
        if status := self.statuses[min(len(self.heard), len(self.statuses)) - 1]:
            reply = (
                f"HTTP/1.1 {status} X\r\nLocation: {self.url}/moved\r\nContent-Length: 0\r\n\r\n"
            )
            writer.write(reply.encode())
        else:
            await reader.read()
        writer.close()


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """So that a busy machine causes no further try."""
    monkeypatch.setattr("myriad_kernel.api.webhooks._TIMEOUT_WALL_S", 600)


@asynccontextmanager
async def calling(site, *hosts, pauses_s=(0, 0)):
    async with site.server(allow_hosts=list(hosts)) as controller:
        site.secrets = SecretStore(controller.folders.root / "secrets")
        site.calling = asyncio.create_task(Webhooks(controller, site.secrets, pauses_s).run())
        yield controller


async def result(site, job):
    await site.ended(job)
    await site.until(lambda: int(job.id[4:]) not in due_webhooks(site.store.engine))
    return (await site.job(job, ADMIN)).webhook_result


@in_loop
async def test_the_end_is_told_and_the_url_is_kept_from_viewers_and_logs(site):
    async with Receiver(503, 204) as receiver, calling(site, receiver.host):
        site.secrets.write("default", "HOOK", "T1/hush?#")
        url = f"{receiver.url}/${{HOOK}}"
        with capture_logs() as logs:
            job = await site.send(exiting(3, name="<!all>", env={"A": "hush"}, webhook=url))
            assert await result(site, job) == "Delivered."
        (path, message), again = receiver.heard
        assert (path, again) == ("/hook/T1/hush%3F%23", (path, message))
        assert message["text"] == "job-1 (&lt;!all&gt;): failed. It exited with status 3."
        assert (message["job"]["state"], message["job"]["exit_status"]) == ("failed", 3)
        assert "hush" not in f"{message}{logs}" and receiver.host not in str(logs)
        assert (await site.job(job)).spec.webhook == url
        assert (await site.job(job, VIEWER)).spec.webhook == "(hidden)"


@in_loop
async def test_tries_are_bounded_and_no_redirect_is_followed(site):
    for status, tries, told in (500, 3, "Gave up after 3"), (307, 1, "redirect"), (404, 1, "404"):
        async with Receiver(status) as receiver, calling(site, receiver.host):
            assert told in await result(site, await site.send(exiting(0, webhook=receiver.url)))
            assert [path for path, _ in receiver.heard] == ["/hook"] * tries


@in_loop
async def test_only_a_host_that_is_still_allowed_is_called(site):
    async with Receiver(200) as receiver:
        async with calling(site, receiver.host):
            job = await site.send(LONG | {"webhook": receiver.url})
            with pytest.raises(InvalidInput, match="the secret KEY is not set"):
                await site.send(LONG | {"webhook": f"{receiver.url}?${{KEY}}"})
        async with calling(site):
            with pytest.raises(PermissionDenied, match="myriad cluster allow-host"):
                await site.send(LONG | {"webhook": receiver.url})
            await site.cancel(job.id)
            assert "no longer allowed" in await result(site, job)
        assert receiver.heard == []


@in_loop
async def test_a_silent_host_holds_nothing_up_and_is_called_again_after_a_crash(site):
    async with Receiver(*[None] * 4, 200) as silent, Receiver(200) as other:
        async with calling(site, silent.host, other.host):
            jobs = await site.send(exiting(0, sweep={"N": list(range(5))}, webhook=silent.url))
            await site.until(lambda: len(silent.heard) == 4)
            assert (await site.ended(jobs[-1])).state == "succeeded"
            others = await site.send(exiting(0, webhook=other.url), OUTSIDER)
            assert await result(site, others) == "Delivered."
        async with calling(site, silent.host, other.host):
            assert [await result(site, job) for job in jobs] == ["Delivered."] * 5
        assert len(other.heard) == 1
