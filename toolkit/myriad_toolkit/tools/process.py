"""The server's side of a tool's process, which `host.py` runs."""

import asyncio
import itertools
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog
from pydantic_core import from_json, to_json

from myriad.errors import InvalidInput, MyriadError, Overloaded, Unavailable
from myriad_kernel.drivers.node.sandbox import Contents, Mount, Sandbox, supervised
from myriad_kernel.drivers.node.supervision import pipes
from myriad_kernel.drivers.node.supervision.supervisor import Supervisor, SupervisorGone
from myriad_toolkit.tools.protocol import LARGEST_RESULT_BYTES, ToolDescription, failed

log = structlog.get_logger()

IDLE_S = 300.0
MOST_A_TENANT = 32
_KEPT_OUTPUT_BYTES = 1000
_LAST_OUTPUT_S = 1.0
# For a local MCP server to exit, once its input has ended.
_GRACE_S = 2.0
_HOST = [sys.executable, "-P", "-m", "myriad_toolkit.tools.host"]

_living: defaultdict[str, set["ToolProcess"]] = defaultdict(set)


@dataclass(frozen=True)
class ProcessSpec:
    tenant: str
    settings: dict[str, Any] = field(repr=False)
    folder: Path
    environment: dict[str, str] = field(repr=False)
    sandbox: Sandbox
    # What it needs of the server's files, besides Myriad's own.
    software: tuple[Path, ...]


class ToolProcess:
    """One process. Once it is `retired` it takes no more requests, and ends after the last."""

    def __init__(self, launch: ProcessSpec) -> None:
        _make_room(launch.tenant)
        self.launch, self.retired = launch, False
        self.idle_since: float | None = None
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._outbox.put_nowait(to_json(launch.settings))
        self._output, self._has_answered = b"", False
        self._dismissal: asyncio.TimerHandle | None = None
        self._over = asyncio.Event()
        self.life = asyncio.create_task(self._live())
        _living[launch.tenant].add(self)

    async def started(self) -> None:
        """Wait for that, so that a slow start does not count against a call's time."""
        if not self._has_answered:
            await self._ask(do="nothing")

    async def offers(self) -> list[ToolDescription]:
        offers: list[ToolDescription] = await self._ask(do="list")
        return offers

    async def call(self, name: str, arguments: Mapping[str, Any], key: str) -> Any:
        return await self._ask(do="call", name=name, arguments=arguments, key=key)

    def retire(self) -> None:
        self.retired = True
        if not self._waiting:
            self.end()

    async def _ask(self, **request: Any) -> Any:
        if self._over.is_set():
            raise _stopped()
        loop, number = asyncio.get_running_loop(), next(self._numbers)
        self._outbox.put_nowait(to_json({"id": number, **request}))
        reply = self._waiting[number] = loop.create_future()
        self.idle_since = None
        if self._dismissal:
            self._dismissal.cancel()
        try:
            return await reply
        except asyncio.CancelledError:
            # A function can be stopped only by ending its process.
            self.retired = True
            raise
        finally:
            del self._waiting[number]
            if not self._waiting and self.retired:
                self.end()
            elif not self._waiting:
                self.idle_since = time.monotonic()
                self._dismissal = loop.call_later(IDLE_S, self.end)

    def end(self, cause: MyriadError | None = None) -> None:
        self.retired = True
        self._over.set()
        _living[self.launch.tenant].discard(self)
        if self._dismissal:
            self._dismissal.cancel()
        cause = cause or _stopped()
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(type(cause)(str(cause), cause.reason))

    async def _live(self) -> None:
        launch = self.launch
        # What a tool wrote there would be lost at the next deployment or restart.
        folder = Mount(launch.folder, launch.folder, writable=False)
        try:
            supervisor = await supervised(launch.sandbox, Contents([folder], (), launch.software))
            try:
                await self._run(supervisor)
            finally:
                await supervisor.stop(0.0)
        except MyriadError as error:
            self.end(Unavailable(str(error), error.reason))
        except (OSError, SupervisorGone) as error:
            self.end(Unavailable(f"The tool's process does not start: {error}."))
        finally:
            self.end()

    async def _run(self, supervisor: Supervisor) -> None:
        (stdin, requests), (replies, stdout), (printed, stderr) = os.pipe(), os.pipe(), os.pipe()
        launch = self.launch
        host = supervisor.start(_HOST, launch.folder, launch.environment, (stdin, stdout, stderr))
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
        with ExitStack() as stack:
            writer = await pipes.writing(requests)
            stack.callback(writer.close)
            lines, transport = await pipes.reading(replies, 2 * LARGEST_RESULT_BYTES)
            stack.callback(transport.close)
            errors, transport = await pipes.reading(printed)
            stack.callback(transport.close)
            async with asyncio.TaskGroup() as tasks:
                output = tasks.create_task(self._keep_output(errors))
                others = [self._send(writer), self._receive(lines, output)]
                running = [output, *map(tasks.create_task, others)]
                await self._over.wait()
                supervisor.signal(host, signal.SIGKILL)
                if "mcp" in launch.settings:
                    await asyncio.wait([output], timeout=_GRACE_S)
                for task in running:
                    task.cancel()

    async def _send(self, requests: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while True:
                requests.write(await self._outbox.get() + b"\n")
                await requests.drain()

    async def _keep_output(self, printed: asyncio.StreamReader) -> None:
        while piece := await printed.read(2**16):
            self._output = (self._output + piece)[-_KEPT_OUTPUT_BYTES:]
            await asyncio.sleep(0.01)  # A tool that prints without end slows only itself.

    async def _receive(self, replies: asyncio.StreamReader, output: asyncio.Task[None]) -> None:
        try:
            async for line in replies:
                reply = from_json(line)
                if "id" not in reply:
                    await asyncio.wait([output], timeout=_LAST_OUTPUT_S)
                    return self.end(self._with_output(_error_in(reply)))
                self._settle(reply)
        except (ValueError, TypeError, KeyError):
            return self.end(failed("The tool's process sent something that is no reply."))
        if self._over.is_set():
            return None
        self.retired = True
        await asyncio.wait([output], timeout=_LAST_OUTPUT_S)
        log.warning("tool_process_died", tenant=self.launch.tenant)
        return self.end(self._with_output(Unavailable("The tool's process died.", "TOOL_DIED")))

    def _settle(self, reply: dict[str, Any]) -> None:
        self._has_answered = True
        if (waiting := self._waiting.get(reply["id"])) and not waiting.done():
            if "error" in reply:
                waiting.set_exception(_error_in(reply))
            else:
                waiting.set_result(reply["result"])

    def _with_output(self, error: MyriadError) -> MyriadError:
        printed = self._output.decode(errors="replace").strip()
        if not printed or isinstance(error, InvalidInput):
            return error
        return type(error)(f"{error} It last printed: {printed}", error.reason)


def _stopped() -> MyriadError:
    return Unavailable("The tool's process was stopped.", "TOOL_DIED")


def _error_in(reply: dict[str, Any]) -> MyriadError:
    reason = str(reply["reason"])
    if reason == "TOOL_DIED":
        return Unavailable(str(reply["error"]), reason)
    return (MyriadError if reason == "TOOL_FAILED" else InvalidInput)(str(reply["error"]), reason)


def _make_room(tenant: str) -> None:
    if len(_living[tenant]) < MOST_A_TENANT:
        return
    idle = {child: child.idle_since for child in _living[tenant] if child.idle_since is not None}
    if not idle:
        raise Overloaded(f"A tenant's tools may keep {MOST_A_TENANT} processes busy at once.")
    min(idle, key=idle.__getitem__).end()
