"""Keeps a job's folder on the server in step with the copies on its gang's nodes.

The copies are saved together or not at all, since one rank's shard of a checkpoint is worth nothing
without the others'. What cannot be saved so goes into `RECOVERED`, from which nothing resumes.
"""

import asyncio
import re
import shutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from myriad.errors import MyriadError
from myriad.units import counted
from myriad_kernel.drivers.node.files import copies, tree
from myriad_kernel.drivers.node.files.copies import Snapshot, Stamps
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.terms import own_term
from myriad_kernel.drivers.tasks.transfers import Copy
from myriad_kernel.store.disk import require_room

T = TypeVar("T")

# In the job's folder, so that it is pulled, counted and deleted with it. No node is sent it.
RECOVERED = "myriad-recovered"
_RESTLESS = "something still writes to it"
_RANK_SUFFIX = re.compile(r"\.rank-\d+(?=/|$)")


class _Source(NamedTuple):
    rank: int
    name: str
    stamp: tree.Stamp


class FolderMirror:
    def __init__(
        self,
        kept: Path,
        epoch: int,
        nodes: Mapping[int, Node | None],
        log: Callable[[str], None],
        is_result: bool = True,
    ) -> None:
        """`kept` is on the server. `nodes` go by their first ranks, and None is a lost one."""
        self._kept, self._epoch, self._log, self._is_result = kept, epoch, log, is_result
        self.copies = {rank: Copy(node, epoch) for rank, node in sorted(nodes.items()) if node}
        self._is_whole = all(nodes.values())
        self._turn = asyncio.Lock()
        self._is_filled = False
        # What the last save found to have been deleted.
        self._deleted: set[str] = set()
        # The copies that hold nothing which the server lacks.
        self._collected: set[Copy] = set()

    async def fill(self) -> None:
        """All at once, so that no rank runs while another node has no copy."""
        async with self._turn:
            if not self._is_filled:
                self._kept.mkdir(exist_ok=True)
                given = copies.Given(self._kept.name, self._is_result, await self._ours(""))
                await _all(copy.fill(self._kept, given) for copy in self.copies.values())
                self._is_filled = True

    async def save(self, part: str = "") -> None:
        """It goes on if the caller is cancelled, since half a save may be half a checkpoint."""

        async def in_turn() -> None:
            async with self._turn:
                await self._save(part, is_last=False)

        await asyncio.shield(in_turn())

    async def collect(self) -> list[str]:
        """Bring back all that a stopped gang wrote.

        Returns a sentence for each thing that went wrong. A lost node raises
        `NodeLost`, once the others' files are safe.
        """
        if self._is_whole and not self.copies:  # It ran on the server's own machine.
            return []
        async with self._turn:
            try:
                if not self._is_whole:
                    raise NodeLost("one of its nodes was lost")
                if await self._save("", is_last=True):
                    self._collected |= set(self.copies.values())
                    return []
            except NodeLost:
                await self._recover_all()
                raise
            except (MyriadError, OSError) as error:
                elsewhere = f"Its folder could not be put together: {_cause(error)}."
                return await self._recover_all() or [f"{elsewhere} See {RECOVERED} in it."]
            return await self._recover_all()

    async def recover(self) -> None:
        """For the node of an attempt that is long over, and that others may have followed."""
        async with self._turn:
            await self._recover_all()

    async def remove(self, rank: int, cache_bytes: int) -> None:
        """A copy that may still hold results stays, until its node next joins or is adopted."""
        copy = self.copies[rank]
        if copy in self._collected or not self._is_result:
            async with self._turn:
                with suppress(NodeLost, MyriadError):
                    await copy.node.call(copies.remove, copy.root, copy.lease, cache_bytes)

    async def _save(self, part: str, is_last: bool) -> bool:
        """False if some node's copy was never filled, or has been cleared since."""
        ours = await self._ours(part)
        first, *others = self.copies.values()
        # Rank 0 marks a checkpoint as whole after the others have written theirs, so it goes first.
        found = [await first.snapshot(part, ours)]
        found += await _all(copy.snapshot(part, ours) for copy in others)
        snapshots = {rank: it for rank, it in zip(self.copies, found, strict=True) if it}
        if len(snapshots) < len(found):
            return False
        wanted = await self._merged(snapshots)
        lacking = {name: it for name, it in wanted.items() if it.stamp != ours.get(name)}
        deleted = ours.keys() - wanted.keys()
        # An old checkpoint goes only once its successor is safe. With several nodes, one may have
        # been looked at just before it wrote its part of that, so they get one more turn.
        doomed = deleted if is_last or not others else deleted & self._deleted
        has_all = await self._bring(lacking, snapshots, "")
        if is_last and not has_all:
            raise MyriadError(_RESTLESS)
        self._deleted = deleted if has_all else set()
        if doomed and has_all:
            await asyncio.to_thread(_delete, self._kept, doomed - lacking.keys())
        return True

    async def _merged(self, snapshots: Mapping[int, Snapshot]) -> dict[str, _Source]:
        """The folder as it should be. Where two nodes wrote one path, both are kept."""
        first = next(iter(snapshots))
        merged = {
            name: _Source(first, name, stamp)
            for name, stamp in snapshots[first].given.items()
            if all(name in each.entries for each in snapshots.values())
        }
        written: dict[str, _Source] = {}
        for rank, snapshot in snapshots.items():
            own = {}
            for name, stamp in snapshot.written.items():
                source = _Source(rank, name, stamp)
                if name not in written or not await self._is_same(source, written[name]):
                    own[_free_name(source, written) if written else name] = source
            written |= own
            for name in own:
                while (name := name.rpartition("/")[0]) and name not in written:
                    written[name] = _Source(rank, name, tree.FOLDER)
        return merged | written

    async def _is_same(self, one: _Source, other: _Source) -> bool:
        """Ranks in step write files of one size within one tick of the clock."""
        if one.stamp != other.stamp or not one.stamp.is_file:
            return one.stamp == other.stamp
        pairs = ((self.copies[each.rank], each.name) for each in (one, other))
        digests = await _all(it.node.call(copies.digest_of, it.lease, name) for it, name in pairs)
        return digests[0] == digests[1]

    async def _bring(
        self, lacking: Mapping[str, _Source], snapshots: Mapping[int, Snapshot], whose: str
    ) -> bool:
        """Nothing changes until every node has answered. False if a file would not hold still."""
        if not lacking:
            return True
        files = {name: source for name, source in lacking.items() if source.stamp.is_file}
        self._kept.mkdir(exist_ok=True)
        require_room(self._kept, sum(source.stamp.size_bytes for source in files.values()))
        staging = await asyncio.to_thread(_new_staging, self._kept, f"{self._epoch}{whose}")

        async def receive(rank: int) -> dict[str, Path]:
            its = {each.name: each.stamp for each in files.values() if each.rank == rank}
            return await self.copies[rank].receive(snapshots[rank], its, staging)

        try:
            staged = dict(zip(snapshots, await _all(map(receive, snapshots)), strict=True))
            await asyncio.to_thread(_commit, self._kept, lacking, staged)
        finally:
            await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)
        return all(source.name in staged[source.rank] for source in files.values())

    async def _recover_all(self) -> list[str]:
        return list(filter(None, await _all(map(self._recover_or_set_aside, self.copies))))

    async def _recover_or_set_aside(self, rank: int) -> str:
        copy, problem = self.copies[rank], ""
        try:
            await self._recover(rank)
        except (MyriadError, OSError) as error:
            name = f"{self._kept.name}-{self._epoch}"
            try:
                folder = await copy.node.call(copies.set_aside, copy.root, copy.lease, name)
            except MyriadError as failure:
                raise NodeLost(str(failure)) from None
            problem = (
                f"Its folder could not be copied to the server: {_cause(error)}. "
                f"It stays in {folder} on node {copy.node.name} ({copy.node.address})."
            )
            self._log(f"[{problem}]")
        self._collected.add(copy)
        return problem

    async def _recover(self, rank: int) -> None:
        """Put what was written on one node, and never saved, beside the job's own files."""
        copy, ours = self.copies[rank], await self._ours("")
        if (snapshot := await copy.snapshot("", ours)) is None:
            return
        has = {(_RANK_SUFFIX.sub("", name), stamp) for name, stamp in ours.items()}
        place = f"{RECOVERED}/{copy.node.name}-{self._epoch}"
        lacking = {
            f"{place}/{name}": _Source(rank, name, stamp)
            for name, stamp in snapshot.written.items()
            if stamp != tree.FOLDER and stamp != ours.get(name) and (name, stamp) not in has
        }
        if not await self._bring(lacking, {rank: snapshot}, f"-{rank}-{copy.node.name}"):
            raise MyriadError(_RESTLESS)
        if lacking:
            self._log(
                f"[{counted(len(lacking), 'file')} that node {copy.node.name} wrote had not been "
                f"saved when the attempt ended. The job's folder now has them in {place}.]"
            )

    async def _ours(self, part: str) -> Stamps:
        def look() -> Stamps:
            entries = tree.stamps(self._kept, part).items() if self._kept.exists() else ()
            return {name: it for name, it in entries if not copies.is_within(name, RECOVERED)}

        return await asyncio.to_thread(look)


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Waits for all even if one fails, so that none goes on behind the caller's back."""
    results = await asyncio.gather(*work, return_exceptions=True)
    failures = [each for each in results if isinstance(each, BaseException)]
    if failures:
        raise next((each for each in failures if isinstance(each, NodeLost)), failures[0])
    return [each for each in results if not isinstance(each, BaseException)]


def _free_name(source: _Source, taken: Mapping[str, _Source]) -> str:
    """Its own name, unless it or a folder above it would replace what another node wrote."""
    steps = source.name.split("/")
    for depth in range(1, len(steps) + 1):
        path, its = "/".join(steps[:depth]), source.stamp if depth == len(steps) else tree.FOLDER
        if path in taken and not taken[path].stamp == its == tree.FOLDER:
            return "/".join([f"{path}.rank-{source.rank}", *steps[depth:]])
    return source.name


def _new_staging(kept: Path, name: str) -> Path:
    """A former leader that wakes must not write into this one, nor move in what its own held."""
    for earlier in kept.glob(f"{name}-term-*{tree.DRAFT_SUFFIX}"):
        shutil.rmtree(earlier, ignore_errors=True)
    return kept / f"{name}-term-{own_term.number}{tree.DRAFT_SUFFIX}"


def _commit(
    kept: Path, lacking: Mapping[str, _Source], staged: Mapping[int, Mapping[str, Path]]
) -> None:
    for name, source in lacking.items():
        if not source.stamp.is_file:
            tree.make(kept, name, source.stamp)
        elif path := staged[source.rank].get(source.name):
            path.replace(tree.make_way(kept, name))


def _delete(kept: Path, names: Iterable[str]) -> None:
    """By a fresh listing, since a link may have taken a folder's place."""
    doomed = set(names)
    for name, stamp in reversed(tree.stamps(kept).items()):
        if name in doomed:
            with suppress(OSError):
                (Path.rmdir if stamp == tree.FOLDER else Path.unlink)(kept / name)


def _cause(error: Exception) -> str:
    cause = error.strerror if isinstance(error, OSError) else str(error).split(". ")[0]
    return str(cause).rstrip(".")
