"""The program that a batch script runs on each of its nodes: `python -m … REQUEST_FOLDER`.

It is a node's `Agent` for one Slurm job, and outlives the server. Without a server it holds the
node only while its rank runs, and then saves the outcome. It exits with 0 unless it fails itself,
which makes `srun` end the others.
"""

import asyncio
import math
import os
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from myriad_kernel.drivers.node.agent import Agent, RankId
from myriad_kernel.drivers.node.files.disk import VERSION
from myriad_kernel.drivers.node.hardware.stacks import SITE_PREFIXES, STACKS, Stack, listed_in
from myriad_kernel.drivers.node.launch import Allocation, Ending, Launch
from myriad_kernel.drivers.node.ranks.rank import Rank
from myriad_kernel.drivers.node.sandbox import Mount
from myriad_kernel.drivers.node.supervision import cgroups
from myriad_kernel.drivers.slurm import containers, saved_ranks, wire
from myriad_kernel.drivers.slurm.saved_ranks import SavedRank, SavedRanks
from myriad_kernel.drivers.slurm.work_dir import KEY, Contact, RequestFolder

# How long nodes are held for a server that has yet to start anything on them.
UNCLAIMED_WALL_S = 300.0
# A server whose connection has merely dropped is back sooner.
_ALONE_WALL_S = 3.0
_LOOK_WALL_S, _LOOK_AT_PEERS_WALL_S = 0.1, 2.0
# Slurm signals a job's processes one after another.
_SIGNALLING_WALL_S = 0.1
_PEERS_GRACE_WALL_S, _SLURMS_GRACE_WALL_S = 30.0, 86400.0


class SlurmAgent(Agent):
    def __init__(self, folder: RequestFolder, environment: Mapping[str, str]) -> None:
        super().__init__(environment)
        self._folder, self._settings, self._environment = folder, folder.settings(), environment
        self._stack = STACKS.get(self._settings.stack, Stack())
        self._job_id, self._name = int(environment["SLURM_JOB_ID"]), environment["SLURMD_NODENAME"]
        self._memory_bytes = int(environment.get("SLURM_MEM_PER_NODE", 0)) * 2**20
        self._endings: dict[RankId, asyncio.Task[Ending | None]] = {}
        self._servers: set[asyncio.StreamWriter] = set()
        self._alone_since_s = time.monotonic()
        self._may_leave = asyncio.Event()

    async def run(self) -> None:
        family = socket.AF_INET6 if (both := socket.has_dualstack_ipv6()) else socket.AF_INET
        listener = socket.create_server(("", 0), family=family, dualstack_ipv6=both)
        tls = wire.tls_context(self._folder.path / KEY, is_agent=True)
        server = await asyncio.start_server(self._serve, sock=listener, ssl=tls)
        self._folder.announce(self._job_id, self._name, self._contact(listener.getsockname()[1]))
        verdicts = await self._reason_to_end()
        if self._may_leave.is_set():
            return
        # Those that a server has told to stop have no outcome of their own.
        ranks = {id: rank for id, rank in self._ranks.items() if not rank.is_stopping}
        ended = {id for id, ending in self._endings.items() if ending.done()}
        if not _is_ending():
            server.close()
        grace_wall_s = _SLURMS_GRACE_WALL_S if _is_ending() else _PEERS_GRACE_WALL_S
        await asyncio.gather(*(rank.stop(grace_wall_s) for rank in self._ranks.values()))
        server.close()
        for writer in self._servers:
            writer.transport.abort()
        saved = {
            id: await self._saved(id, rank, id in ended, "failed" in verdicts)
            for id, rank in ranks.items()
        }
        SavedRanks(saved).save(self._folder, self._job_id, self._name)

    async def open(self, id: RankId, mark: str, allocation: Allocation) -> None:
        if id not in self._ranks:  # A replica's engine may be started again.
            self._endings.pop(id, None)
        await super().open(id, mark, allocation)

    async def ask(self, id: RankId, method: str, *arguments: Any) -> Any:
        if method == "wait" and id in self._endings:
            return await asyncio.shield(self._endings[id])
        if method == "start" and arguments[0] and id in self._ranks:
            arguments = (self._in_container(arguments[0]),)
            if id not in self._endings:
                self._endings[id] = asyncio.create_task(self._ending(self._ranks[id]))
        return await super().ask(id, method, *arguments)

    async def is_ending(self) -> bool:
        return _is_ending()

    async def leave(self) -> None:
        self._may_leave.set()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._servers.add(writer)
        try:
            await wire.serve(reader, writer, self._name, lambda m, given: getattr(self, m)(*given))
        finally:
            self._servers.discard(writer)
            self._alone_since_s = time.monotonic()

    async def _reason_to_end(self) -> set[str]:
        """Returns the verdicts of the job's other agents, if they are the reason."""
        looked_s = -math.inf
        while not (self._may_leave.is_set() or _is_ending()):
            alone_s = 0.0 if self._servers else time.monotonic() - self._alone_since_s
            if alone_s > self._most_alone_wall_s():
                break
            if alone_s > _ALONE_WALL_S and time.monotonic() > looked_s + _LOOK_AT_PEERS_WALL_S:
                looked_s = time.monotonic()
                found = await asyncio.to_thread(saved_ranks.verdicts, self._folder, self._job_id)
                if found - {"done"} and not self._servers:
                    return found
            await asyncio.sleep(_LOOK_WALL_S)
        return set()

    def _most_alone_wall_s(self) -> float:
        if not self._endings:
            return UNCLAIMED_WALL_S
        return _ALONE_WALL_S if all(each.done() for each in self._endings.values()) else math.inf

    async def _ending(self, rank: Rank) -> Ending | None:
        """A program that Slurm stops may save its work and exit with 0, and has not succeeded."""
        ending = await rank.wait()
        await asyncio.sleep(_SIGNALLING_WALL_S)
        if ending is None or _is_ending():
            return None
        if ending.status and cgroups.has_killed_for_memory():
            return replace(ending, outgrown_bytes=self._memory_bytes)
        return ending

    async def _saved(self, id: RankId, rank: Rank, has_ended: bool, peer_failed: bool) -> SavedRank:
        pieces, end = await _unread(rank.read)
        output = b"".join(pieces)
        for secret in sorted(map(str.encode, rank.output.remember(())), key=len, reverse=True):
            output = output.replace(secret, b"*" * len(secret))  # Positions must still hold.
        reports, reports_end = await _unread(rank.reports)
        return SavedRank(
            self._endings[id].result() if has_ended else None,
            time.time() - await rank.idle_wall_s(),
            (output, end),
            ([item for piece in reports for item in piece], reports_end),
            gave_way=peer_failed and not has_ended,
        )

    def _in_container(self, launch: Launch) -> Launch:
        if not launch.image:
            return launch
        # They may hold a registry's password, so only a job with an image gets them.
        tools = {k: v for k, v in self._environment.items() if k.startswith(containers.PREFIXES)}
        launch = replace(launch, variables={**tools, **launch.variables})
        scratch = self._node.scratch  # It holds the file of step reports.
        mounts = (Mount(scratch, scratch, writable=True), *launch.sandbox.mounts)
        if self._settings.containers == "pyxis":
            return containers.in_pyxis(launch, mounts, self._environment)
        return containers.in_apptainer(launch, mounts, self._stack, self._folder.root / "images")

    def _contact(self, port: int) -> Contact:
        given, stack, chips = self._environment, self._stack, self._settings.chips
        site = {name: value for name, value in given.items() if name.startswith(SITE_PREFIXES)}
        if chips == 1:  # Not every site binds a job to its cores.
            site["OMP_NUM_THREADS"] = given.get("SLURM_CPUS_PER_TASK", "1")
        devices, cores = devices_given(stack, chips, given), sorted(os.sched_getaffinity(0))
        return Contact(VERSION, port, devices, [*stack.variables], cores, self._memory_bytes, site)


def devices_given(stack: Stack, chips: int, environment: Mapping[str, str]) -> list[str]:
    """As the stack's variable must list them."""
    lists = [listed_in(environment.get(name, "")) for name in (*stack.numbering, *stack.variables)]
    # One such as ROCR_VISIBLE_DEVICES has chosen already, and the others count within its choice.
    is_chosen = any(each and each[0].isdecimal() for each in lists[: len(stack.numbering)])
    listed = next(filter(None, lists[len(stack.numbering) :]), [])
    # A site that gives whole nodes may list more than was asked for.
    return listed[:chips] if listed[chips - 1 :] and not is_chosen else [*map(str, range(chips))]


async def _unread(
    read: Callable[[int], Awaitable[tuple[Sequence[Any], int]]],
) -> tuple[list[Any], int]:
    pieces: list[Any] = []
    done = 0
    while True:
        piece, done = await read(done)
        if not piece:
            return pieces, done
        pieces.append(piece)


def _is_ending() -> bool:
    return signal.SIGTERM in signal.sigpending()


async def _main(folder: Path) -> None:
    await SlurmAgent(RequestFolder.at(folder), dict(os.environ)).run()
    os._exit(0)  # Its supervisors clear up, and no call that still waits may hold the node.


if __name__ == "__main__":
    # Slurm may signal every process of the job. Bubblewrap inherits the block, or it would die of
    # that and take the rank's grace period with it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    asyncio.run(_main(Path(sys.argv[1])))
