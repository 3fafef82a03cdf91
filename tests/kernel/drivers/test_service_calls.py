"""The way from the server to a rank's HTTP server, with that server in this process."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest

from myriad import MyriadError
from myriad_kernel.drivers.node.launch import Service
from myriad_kernel.drivers.node.ranks.service import SOCKET_NAME, Request, ServiceCalls
from myriad_kernel.drivers.tasks import service_link
from myriad_kernel.drivers.tasks.service_link import Broken, ServiceLink
from myriad_modelbuilder.models.serving.control_tokens import ControlTokens
from myriad_modelbuilder.models.serving.outside import calls
from tests.modelbuilder.serving.scripted import in_a_loop

GET = Request("GET", "/")
HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


class Twice:
    """A rank whose agent gets each call twice, as after a connection has dropped."""

    def __init__(self, folder):
        self.calls = ServiceCalls(Service("label", "key"), None, folder, 0, False)

    async def service(self, method, *arguments):
        await getattr(self.calls, method)(*arguments)
        return await getattr(self.calls, method)(*arguments)


@asynccontextmanager
async def answering(folder, reply):
    """With None it never does."""
    heard = []

    async def answer(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        await reader.read() if reply is None else writer.write(reply)
        writer.close()

    rank = Twice(folder)
    async with await asyncio.start_unix_server(answer, folder / SOCKET_NAME):
        link = ServiceLink(rank)
        yield link, heard
        link.close()
        await rank.calls.close()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """By a path that is short enough for a socket."""
    monkeypatch.chdir(tmp_path)
    return tmp_path.relative_to(tmp_path)


async def body_of(link):
    with link.calling(GET) as reply:
        await reply.head()
        return b"".join([part async for part in reply])


@in_a_loop
async def test_many_long_replies_arrive_whole_and_each_is_asked_for_once(folder):
    pieces = [b"%05d" % number for number in range(1000)]
    reply = HEAD + b"".join(b"5\r\n%b\r\n" % piece for piece in pieces) + b"0\r\n\r\n"
    async with answering(folder, reply) as (link, heard):
        assert await asyncio.gather(*(body_of(link) for _ in range(8))) == [b"".join(pieces)] * 8
        assert len(heard) == 8 and b"Authorization: Bearer key\r\n" in heard[0]


@pytest.mark.parametrize("reply", [b"", b"Hello\r\n\r\n", HEAD + b"5\r\nab"])
@in_a_loop
async def test_a_reply_that_is_not_whole_is_broken(folder, reply):
    async with answering(folder, reply) as (link, _):
        with pytest.raises(Broken):
            await body_of(link)


@in_a_loop
async def test_a_link_in_place_of_the_socket_is_not_followed(folder):
    with socket.socket(socket.AF_UNIX) as others:
        others.bind("others.sock")
        others.listen()
        (folder / SOCKET_NAME).symlink_to("others.sock")
        link = ServiceLink(Twice(folder))
        with pytest.raises(Broken, match="non-socket"):
            await body_of(link)
        link.close()


@in_a_loop
async def test_a_reader_that_falls_far_behind_loses_its_stream(folder, monkeypatch):
    monkeypatch.setattr(service_link, "_MOST_UNREAD_BYTES", 4)
    async with answering(folder, HEAD + b"5\r\nabcde\r\n0\r\n\r\n") as (link, _):
        with pytest.raises(MyriadError, match="too far behind"):
            await body_of(link)


@in_a_loop
async def test_an_engine_that_hangs_is_given_up_with_its_requests(folder, monkeypatch):
    monkeypatch.setattr(calls, "_CHECK_EVERY_S", 0.001)
    monkeypatch.setattr(calls, "_CHECK_TIMEOUT_S", 0.01)
    async with answering(folder, None) as (link, _):
        server, waiting = (
            calls.EngineServer(link, "/health", ControlTokens(())),
            asyncio.create_task(body_of(link)),
        )
        await server.keep_checking()
        assert "3 health checks" in server.lost.result()
        with pytest.raises(Broken):
            await waiting
