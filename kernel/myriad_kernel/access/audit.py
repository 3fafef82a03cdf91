"""The audit log: every change that a caller asked for, and every refusal."""

import asyncio
import re
import threading
import time
from collections import defaultdict, deque
from typing import Any

import structlog
from sqlalchemy import Engine

from myriad.errors import Unavailable
from myriad.resources import Role
from myriad_kernel.access.caller import Caller
from myriad_kernel.access.calls import OK, Call
from myriad_kernel.access.rate_limiter import RateLimiter
from myriad_kernel.store.access import save_audit_entries
from myriad_kernel.store.database import ConnectionLost

Entry = dict[str, Any]
log = structlog.get_logger()

_STORE_EVERY_S = 0.25
# While the disk fails, the oldest go. The server's own log still has them.
_MOST_UNSTORED = 10_000
_LONGEST_SUBJECT = 200
# For each token, and for all unknown ones together. Beyond this, failures are only counted.
_FAILURES_PER_S, _FAILURES_BURST = 0.1, 100
_SUM_UP_EVERY_S = 60.0
# A token, or the key in an app's link.
_SECRET = re.compile(r"(myriad|link)_[\w-]{32,}")


class AuditLog:
    """Entries are stored in batches, so that no call waits for a second write to the disk."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._unstored: deque[Entry] = deque(maxlen=_MOST_UNSTORED)
        self._batch: deque[Entry] = deque(maxlen=_MOST_UNSTORED)
        self._storing = threading.Lock()
        self._allowances: dict[Caller | None, RateLimiter] = defaultdict(
            lambda: RateLimiter(_FAILURES_PER_S, _FAILURES_BURST)
        )
        # The first of each kind of failure that is only being counted.
        self._floods: dict[tuple[Caller | None, str], Entry] = {}

    def note(self, call: Call) -> None:
        if not (call.audited or call.is_refused):
            return
        if call.outcome == OK or self._allowances[call.caller].spend():
            self._add(_entry(call))
        elif flood := self._floods.get((call.caller, call.outcome)):
            flood["calls"] += 1
        else:
            self._floods[call.caller, call.outcome] = _entry(call)

    def store(self) -> None:
        """From any thread."""
        with self._storing:
            self._batch.extend(self._unstored.popleft() for _ in range(len(self._unstored)))
            try:
                if self._batch:
                    save_audit_entries(self.engine, list(self._batch))
                    self._batch.clear()
            except ConnectionLost:  # The controller logs that, and only once.
                pass
            except Unavailable as error:
                log.warning("audit_unstored", entries=len(self._batch), detail=str(error))

    def sum_up(self) -> None:
        """Give each flood so far its one entry."""
        while self._floods:
            self._add(self._floods.popitem()[1] | {"unix_s": time.time()})

    async def run(self) -> None:
        try:
            while True:
                for _ in range(round(_SUM_UP_EVERY_S / _STORE_EVERY_S)):
                    await asyncio.sleep(_STORE_EVERY_S)
                    if self._unstored or self._batch:
                        await asyncio.to_thread(self.store)
                self.sum_up()
        finally:
            self.sum_up()
            self.store()

    def _add(self, entry: Entry) -> None:
        self._unstored.append(entry)
        log.info("call", **{name: value for name, value in entry.items() if name != "unix_s"})


def _entry(call: Call) -> Entry:
    caller = call.caller or Caller("", "", Role.VIEWER)
    # A token may have been pasted where a name belongs.
    subject = _SECRET.sub("(a token)", call.subject[: 2 * _LONGEST_SUBJECT])[:_LONGEST_SUBJECT]
    return {
        "unix_s": time.time(),
        "caller": caller.name,
        "token_id": caller.token_id,
        "tenant": caller.tenant,
        "action": call.action,
        "subject": "".join(each if each.isprintable() else "?" for each in subject),
        "outcome": call.outcome,
        "peer": call.peer,
        "request_id": call.request_id,
        "calls": 1,
    }
