"""Executes each run whose stored state is `running`, also after a restart."""

import asyncio
import contextvars
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from myriad.apps import RunState
from myriad.errors import MyriadError, Unavailable
from myriad_kernel.store.database import ConnectionLost
from myriad_kernel.store.serial import storing
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.execution import Execution, conclude
from myriad_toolkit.store.runs import RunRecord, RunStore
from myriad_toolkit.workflows.journal import Journal

log = structlog.get_logger()

_SWEEP_EVERY_S = 2.0
_MOST_DELETED_AT_ONCE = 100


class Runner:
    def __init__(self, store: RunStore, catalog: AppCatalog, keep_s: Callable[[], float]) -> None:
        self._store, self._catalog, self._keep_s = store, catalog, keep_s
        self.executions: dict[str, Execution] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._watchers: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._is_halted = False
        catalog.on_delete = self._drop

    async def run(self) -> None:
        try:
            while True:
                await storing(self._sweep)
                await self._catalog.loaded_apps.close_retired(
                    [e.app for e in self.executions.values()]
                )
                await asyncio.sleep(_SWEEP_EVERY_S)
        finally:
            self.halt()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            await self._catalog.loaded_apps.close()

    def halt(self) -> None:
        """Leave all runs to the next server."""
        self._is_halted = True
        for run_id in list(self.executions):
            self.stop(run_id)

    def resume(self, run: RunRecord) -> None:
        if not (run.id in self.executions or self._is_halted):
            self._begin(run)
            self._notify_watchers(run.id)

    def stop(self, run_id: str) -> None:
        if run_id in self.executions:
            self._tasks[run_id].cancel()
        self._release(run_id)

    def journal(self, run: RunRecord) -> Journal:
        execution = self.executions.get(run.id)
        return execution.journal if execution else Journal(run.id, self._store, lambda _: None)

    @contextmanager
    def changes_to(self, run_id: str) -> Iterator[asyncio.Event]:
        """A flag that is set whenever the run starts or stops executing."""
        self._watchers[run_id].add(changed := asyncio.Event())
        try:
            yield changed
        finally:
            self._watchers[run_id].remove(changed)
            if not self._watchers[run_id]:
                del self._watchers[run_id]

    def _sweep(self) -> None:
        try:
            # An earlier server left these unfinished, or the disk was full when they ended.
            for run_id in self._store.running():
                if run_id not in self.executions and (run := self._store.get(run_id)):
                    self.resume(run)
            self._store.delete_ended(time.time() - self._keep_s(), _MOST_DELETED_AT_ONCE)
        except Unavailable as error:
            log.warning("runs_unstored", detail=str(error))

    def _begin(self, run: RunRecord) -> None:
        try:
            app = self._catalog.record(run.tenant, run.app)
            execution = Execution(run, self._catalog.loaded_apps.get(app, run.version), self._store)
        except ConnectionLost:
            return  # The next sweep finds it.
        except (MyriadError, OSError) as error:
            conclude(run, self.journal(run), self._store, RunState.FAILED, reason=str(error))
            return
        # A context of its own, since the run outlives the call that started it.
        task = asyncio.create_task(self._proceed(execution), context=contextvars.Context())
        task.add_done_callback(
            lambda _: self._tasks.get(run.id) is task and self._tasks.pop(run.id)
        )
        self.executions[run.id], self._tasks[run.id] = execution, task

    async def _proceed(self, execution: Execution) -> None:
        structlog.contextvars.bind_contextvars(run=execution.run.id)
        try:
            await execution.proceed()
        except Unavailable as error:
            log.warning("run_unstored", detail=str(error))
        self._release(execution.run.id)

    def _release(self, run_id: str) -> None:
        if execution := self.executions.pop(run_id, None):
            execution.close()
        self._notify_watchers(run_id)

    def _drop(self, tenant: str, app: str) -> None:
        for run_id, execution in list(self.executions.items()):
            if (execution.run.tenant, execution.run.app) == (tenant, app):
                self.stop(run_id)
        for run_id in self._watchers:
            self._notify_watchers(run_id)

    def _notify_watchers(self, run_id: str) -> None:
        for changed in self._watchers.get(run_id, ()):
            changed.set()
