"""The folder of knowledge bases, and access to each from the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from myriad.errors import Conflict, InvalidInput, NotFound, suggest
from myriad.knowledge import KnowledgeBase
from myriad.validation import Name, validate
from myriad_toolkit.knowledge import base_file
from myriad_toolkit.knowledge.base_file import BaseFile

T = TypeVar("T")

MOST_BASES = 100
# Of the usual 255, less the suffixes that SQLite adds.
_FILE_NAME_BYTES = 245


@dataclass(frozen=True)
class Base:
    """Its work runs in threads, which SQLite and NumPy leave free of the interpreter's lock."""

    tenant: str
    name: str
    path: Path
    # Held by whoever writes, so that the others wait here, and not in a thread with a time limit.
    writing: asyncio.Lock

    async def read(self, work: Callable[[BaseFile], T]) -> T:
        return await asyncio.to_thread(self.in_transaction, work)

    async def write(self, work: Callable[[BaseFile], T]) -> T:
        async with self.writing:
            return await asyncio.to_thread(self.in_transaction, work, True)

    def in_transaction(self, work: Callable[[BaseFile], T], writes: bool = False) -> T:
        with base_file.transaction(self.path, writes) as file:
            return work(file)

    async def described(self) -> KnowledgeBase:
        return KnowledgeBase(name=self.name, tenant=self.tenant, **await self.read(BaseFile.totals))

    async def described_or_broken(self) -> KnowledgeBase:
        try:
            return await self.described()
        except (Conflict, NotFound) as error:
            return KnowledgeBase(name=self.name, tenant=self.tenant, problem=str(error))


class BaseStore:
    """Each base is `TENANT@NAME.db`. No name has `@` or `/`, or begins with a dot."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    def all(self, tenant: str) -> list[Base]:
        names = (path.stem.partition("@")[2] for path in self._folder.glob(f"{tenant}@*.db"))
        return [self._base(tenant, name) for name in sorted(names)]

    def size_bytes(self, tenant: str) -> int:
        total = 0
        for path in self._folder.glob(f"{tenant}@*.db*"):
            with suppress(FileNotFoundError):  # SQLite's own files come and go.
                total += path.stat().st_size
        return total

    def get(self, tenant: str, name: str) -> Base:
        if (base := self._checked(tenant, name)).path.exists():
            return base
        names = [each.name for each in self.all(tenant)]
        hint = suggest(name, names) if names else "Make one with `myriad knowledge add`."
        raise NotFound(f"Unknown knowledge base {name!r}. {hint}", "KNOWLEDGE_BASE_NOT_FOUND")

    async def get_or_create(self, tenant: str, name: str) -> Base:
        base = self._checked(tenant, name)
        async with base.writing:
            if not base.path.exists():
                if len(self.all(tenant)) >= MOST_BASES:
                    raise Conflict(f"A tenant has at most {MOST_BASES} bases. Delete one first.")
                await asyncio.to_thread(base_file.create, base.path)
        return base

    def _checked(self, tenant: str, name: str) -> Base:
        base = self._base(tenant, validate(Name, name, lambda _: "base"))
        if len(base.path.name.encode()) > _FILE_NAME_BYTES:
            raise InvalidInput("base: the name is too long for a file's. Choose a shorter one.")
        return base

    def _base(self, tenant: str, name: str) -> Base:
        path = self._folder.absolute() / f"{tenant}@{name}.db"
        return Base(tenant, name, path, self._locks.setdefault(path, asyncio.Lock()))
