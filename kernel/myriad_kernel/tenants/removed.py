"""What removed tenants have left. It is kept under an id such as `vision~1`.

No tenant's name has a `~`, so every check of a caller's tenant keeps it from all but admins.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from itertools import count
from typing import Protocol, TypeVar

import structlog
from sqlalchemy import Engine

from myriad.cluster import Holding, RemovedTenant
from myriad.errors import Conflict, InvalidInput, MyriadError, NotFound, Unavailable, suggest
from myriad_kernel.store import tenants as store
from myriad_kernel.store.serial import serially
from myriad_kernel.store.tenants import Removal, Stage

T = TypeVar("T")
log = structlog.get_logger()

_MOST_NAMES_SHOWN = 20


class TenantRecords(Protocol):
    """The cluster's own account of a tenant, such as its bills, which is never deleted with it."""

    def tenants(self) -> set[str]: ...

    async def move(self, old: str, new: str) -> None:
        """It replaces nothing of `new`'s, and can be run again if it is cut short."""


class TenantData(TenantRecords, Protocol):
    """What one part of the server keeps for tenants."""

    def holdings(self, tenant: str) -> list[Holding]: ...

    async def delete(self, tenant: str) -> None:
        """It can be run again if it is cut short."""


class RemovedTenants:
    """Every change, and every change of the cluster's tenants, goes through `exclusively`."""

    def __init__(
        self,
        engine: Engine,
        present: Callable[[], Collection[str]],
        data: Sequence[TenantData],
        records: Sequence[TenantRecords],
    ) -> None:
        self._engine, self._present = engine, present
        self._data, self._all = data, [*records, *data]
        self._changing = asyncio.Lock()

    async def exclusively(self, change: Awaitable[T]) -> T:
        """One at a time, and to its end even if the caller hangs up."""

        async def in_turn() -> T:
            async with self._changing:
                return await serially(change)

        return await asyncio.shield(in_turn())

    async def start(self) -> None:
        """Before any call is answered."""
        if store.has_unrecorded_removals(self._engine):
            left = {name for name in self._names_in_use() if name and "~" not in name}
            self._record(left.difference(self._present()), None)
        await self.set_aside()

    def next_id(self, name: str) -> str:
        # A backup can hold files of a removal that is newer than its database.
        taken = {each.id for each in store.read_removals(self._engine)}
        taken = taken.union(*(each.tenants() for each in self._data))
        ids = (f"{name}~{number}" for number in count(1))
        return next(each for each in ids if each not in taken)

    def expect(self, names: Collection[str]) -> None:
        """Before they are removed, so that no crash can leave their things under their names."""
        if names:
            self._record(names, time.time())

    async def set_aside(self) -> dict[str, str]:
        """Finish what `expect` began. Returns the problem of each name for which that fails."""
        problems = {}
        for removal in store.read_removals(self._engine):
            try:
                if removal.stage == Stage.LEAVING:
                    await self._set_aside(removal)
            except (MyriadError, OSError) as error:
                log.warning("tenant_not_set_aside", tenant=removal.name, detail=str(error))
                problems[removal.name] = (
                    f"What the removed tenant {removal.name} left cannot all be set aside, so no "
                    f"tenant can take that name yet: {error}"
                )
        return problems

    async def free(self, names: set[str]) -> None:
        """Before tenants take these names. Calls that were ending may have written under them."""
        problems = await self.set_aside()
        reused = names & {each.name for each in store.read_removals(self._engine)}
        if reused and not names & problems.keys():
            self.expect(reused & self._names_in_use())
            problems = await self.set_aside()
        for name in names & problems.keys():
            raise Conflict(problems[name], "TENANT_NOT_SET_ASIDE")

    def list(self) -> Sequence[RemovedTenant]:
        removals = store.read_removals(self._engine)
        return [self._view(each) for each in removals if each.stage != Stage.GONE]

    async def recover(self, given: str, into: str) -> RemovedTenant:
        removal = await self._find(given)
        if (into := into or removal.name) not in self._present():
            raise InvalidInput(
                f"There is no tenant {into[:80]!r}. Add it to the cluster, or name another to "
                "recover into.",
                "UNKNOWN_TENANT",
            )
        if clashes := sorted(self._named(removal.id) & self._named(into)):
            raise Conflict(
                f"Tenant {into} already has {', '.join(clashes[:_MOST_NAMES_SHOWN])}. Delete "
                "those, or recover into another tenant.",
                "NAME_TAKEN",
            )
        last = self._view(removal)
        # Another tenant must not be billed for this one, nor answer for its calls.
        parts: Sequence[TenantRecords] = self._all if into == removal.name else self._data
        await self._finish(removal, [each.move for each in parts], into)
        return last

    async def delete(self, given: str) -> RemovedTenant:
        removal = await self._find(given)
        last = self._view(removal)
        await self._finish(removal, [each.delete for each in self._data])
        return last

    async def _finish(
        self, removal: Removal, steps: Sequence[Callable[..., Awaitable[None]]], *more: str
    ) -> None:
        try:
            for step in steps:
                await step(removal.id, *more)
        except OSError as error:
            raise Unavailable(
                f"Part of {removal.id} is left: {error}. Mend that, and ask again.",
                "STORAGE_FAILED",
            ) from None
        store.set_stage(self._engine, removal, Stage.GONE)

    async def _set_aside(self, removal: Removal) -> None:
        if removal.name in self._present():
            store.set_stage(self._engine, removal, None)
            return
        for each in self._all:
            await each.move(removal.name, removal.id)
        store.set_stage(self._engine, removal, Stage.KEPT if self._held(removal.id) else Stage.GONE)
        log.info("tenant_set_aside", tenant=removal.name, id=removal.id)

    def _record(self, names: Collection[str], unix_s: float | None) -> None:
        store.add_removals(
            self._engine, [Removal(self.next_id(n), n, unix_s) for n in sorted(names)]
        )

    async def _find(self, given: str) -> Removal:
        problems = await self.set_aside()
        kept = {r.id: r for r in store.read_removals(self._engine) if r.stage != Stage.GONE}
        if given not in kept:
            raise NotFound(
                f"No removed tenant has the id {given[:80]!r}. {suggest(given, kept)}",
                "REMOVED_TENANT_NOT_FOUND",
            )
        if kept[given].stage == Stage.LEAVING:
            raise Conflict(problems[kept[given].name], "TENANT_NOT_SET_ASIDE")
        return kept[given]

    def _names_in_use(self) -> set[str]:
        return {name for each in self._all for name in each.tenants()}

    def _held(self, tenant: str) -> Sequence[Holding]:
        return [held for each in self._data for held in each.holdings(tenant) if held.count]

    def _named(self, tenant: str) -> set[str]:
        return {f"the {held.kind} {name}" for held in self._held(tenant) for name in held.names}

    def _view(self, removal: Removal) -> RemovedTenant:
        holdings = tuple(
            held.model_copy(update={"names": held.names[:_MOST_NAMES_SHOWN]})
            for held in self._held(removal.id)
        )
        return RemovedTenant(
            id=removal.id,
            name=removal.name,
            removed_unix_s=removal.removed_unix_s,
            holdings=holdings,
        )
