"""Calls a job's `webhook` once the job has ended: at least once, and apart from the controller."""

import asyncio
import contextvars
import html
import ssl
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx
import structlog

from myriad.errors import InvalidInput, MyriadError, Unavailable
from myriad.resources import Role
from myriad.specs.jobs import HIDDEN
from myriad.urls import SECRET_MENTION, require_allowed
from myriad_kernel.access import Caller
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.api.jobs import redact
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.writes import Writes
from myriad_kernel.store.webhooks import due_webhooks, note_try

log = structlog.get_logger()

_PAUSES_WALL_S = (1.0, 5.0, 30.0, 120.0, 600.0, 1800.0, 3600.0)
_TIMEOUT_WALL_S = 10.0
# So that one tenant's slow host delays no other's calls.
_MOST_AT_ONCE_FOR_TENANT = 4
_TOLD = {"id", "name", "tenant", "kind", "state", "reason", "exit_status", "attempts", "metrics"}
_TOLD |= {"output", "sweep", "owner", "submitted_by"}


class Webhooks:
    """No result and no log line holds any part of a URL, or of a reply."""

    def __init__(
        self,
        controller: Controller,
        secrets: SecretStore,
        pauses_wall_s: Sequence[float] = _PAUSES_WALL_S,
    ) -> None:
        self._controller, self._secrets, self._pauses_wall_s = controller, secrets, pauses_wall_s
        self._engine = controller.store.engine
        self._slots = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(_MOST_AT_ONCE_FOR_TENANT)
        )
        self._due: asyncio.Queue[tuple[int, int]] = asyncio.Queue()
        for owed in due_webhooks(self._engine).items():
            self._due.put_nowait(owed)
        controller.turn_observers.append(self._note)
        controller.check_webhook = self._check

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                number, tries = await self._due.get()
                group.create_task(self._deliver(number, tries), context=contextvars.Context())
                await asyncio.sleep(0)

    def _check(self, tenant: str, user: str, url: str) -> None:
        self._destination(tenant, user, url)

    def _note(self, writes: Writes | None, _wall_s: float) -> None:
        for job in writes.owing_webhooks if writes else ():
            self._due.put_nowait((job.number, 0))

    async def _deliver(self, number: int, tries: int) -> None:
        """A try is counted only afterwards, so one that a crash cuts short is made again."""
        try:
            while True:
                result, may_pass = await self._try(number)
                tries += 1
                is_due = may_pass and tries <= len(self._pauses_wall_s)
                if may_pass:
                    result += (
                        " It will be tried again." if is_due else f" Gave up after {tries} tries."
                    )
                log.info("webhook_called", job=f"job-{number}", tries=tries, detail=result)
                try:
                    await asyncio.to_thread(note_try, self._engine, number, tries, is_due, result)
                except Unavailable as error:
                    log.warning("webhook_not_noted", job=f"job-{number}", detail=str(error))
                if not is_due:
                    return
                await asyncio.sleep(self._pauses_wall_s[tries - 1])
        except Exception as error:
            # It stays due for the next server. A traceback could show the URL.
            log.error("webhook_failed", job=f"job-{number}", detail=type(error).__name__)

    async def _try(self, number: int) -> tuple[str, bool]:
        """What came of it, and whether another try might do better."""
        job = self._controller.find(number)
        if job is None or job.tenant not in self._controller.state.accounts:
            return "Not sent: its tenant was removed.", False
        async with self._slots[job.tenant]:
            try:
                url = self._destination(job.tenant, job.owner, job.spec.webhook or "")
            except MyriadError:
                return "Not sent: its host is no longer allowed, or its secret has gone.", False
            try:
                status = await _post(url, self._message(job))
            except (httpx.HTTPError, TimeoutError) as error:
                return f"The host could not be reached ({type(error).__name__}).", True
        if 200 <= status < 300:
            return "Delivered.", False
        if 300 <= status < 400:
            return f"The host answered {status}, a redirect, which is not followed.", False
        return f"The host answered {status}.", status in (408, 425, 429) or status >= 500

    def _destination(self, tenant: str, user: str, url: str) -> httpx.URL:
        """Asked again for each try, since an admin may have revoked the host."""
        if url == HIDDEN:
            raise InvalidInput("webhook: this spec was read with a viewer's token. Give the URL.")
        require_allowed(url, self._controller.state.spec.allow_hosts, "Webhooks")
        values = {
            name: self._secrets.read(tenant, name, user) for name in SECRET_MENTION.findall(url)
        }
        for name in (name for name, value in values.items() if value is None):
            raise InvalidInput(
                f"webhook: the secret {name} is not set. `myriad secret set {name}` stores it.",
                "SECRET_NOT_FOUND",
            )
        try:
            # A secret stands after the host, and may be several steps of the path.
            return httpx.URL(SECRET_MENTION.sub(lambda m: quote(values[m[1]] or ""), url))
        except (httpx.InvalidURL, UnicodeError):
            raise InvalidInput("webhook: this is not a URL that can be called.") from None

    def _message(self, job: JobRecord) -> dict[str, Any]:
        told = self._controller.view(job).model_dump(mode="json", include=_TOLD)
        told["reason"] = redact(
            self._controller, told["reason"], Caller("", job.tenant, Role.VIEWER)
        )
        name = f" ({job.spec.name})" if job.spec.name else ""
        # Chat services show `text`, and would read <!channel> in a name as markup.
        text = html.escape(f"{job.id}{name}: {job.state}. {told['reason']}".strip(), quote=False)
        return {"event": "job.ended", "text": text, "job": told}


async def _post(url: httpx.URL, message: dict[str, Any]) -> int:
    headers = {"User-Agent": "myriad", "Idempotency-Key": f"{message['job']['id']}.ended"}
    request = httpx.Request("POST", url, headers=headers, json=message)
    # A bare transport follows no redirect, keeps no cookie and uses no proxy.
    transport = httpx.AsyncHTTPTransport(verify=await asyncio.to_thread(_tls))
    async with asyncio.timeout(_TIMEOUT_WALL_S), transport:
        response = await transport.handle_async_request(request)
        await response.aclose()
    return response.status_code


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
