"""What an agent leaves in `work_dir` when it ends without a server's word.

It answers the server's calls in the agent's place, so a job that ended while no server ran is
collected by the same code as any other.
"""

import asyncio
import pickle
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from myriad_kernel.drivers.node.agent import RankId, Unknown
from myriad_kernel.drivers.node.launch import Ending
from myriad_kernel.drivers.node.ranks.report_file import Item
from myriad_kernel.drivers.slurm.work_dir import RequestFolder, read_own


@dataclass(frozen=True)
class SavedRank:
    # None if it was cut short.
    ending: Ending | None
    ended_unix_s: float
    # What no server had read, each with the position of its end.
    output: tuple[bytes, int]
    reports: tuple[Sequence[Item], int]
    # It was stopped because another rank had failed, whose ending is the job's.
    gave_way: bool = False

    async def answer(self, method: str, *arguments: Any) -> Any:
        match method:
            case "wait":
                return await asyncio.Future() if self.gave_way else self.ending
            case "read" | "reports":
                items, end = self.output if method == "read" else self.reports
                return items[max(len(items) - end + arguments[0], 0) :], end
            case "idle_wall_s":
                return max(time.time() - self.ended_unix_s, 0.0)
            case "port" | "start" | "stop":
                return 0
        return Unknown()


@dataclass(frozen=True)
class SavedRanks:
    ranks: dict[RankId, SavedRank] = field(default_factory=dict)

    @property
    def has_outcome(self) -> bool:
        return bool(self.ranks) and all(it.ending or it.gave_way for it in self.ranks.values())

    def save(self, folder: RequestFolder, job_id: int, node: str) -> None:
        """The name ends with a verdict, by which the other agents know whether to go on."""
        endings = (each.ending for each in self.ranks.values())
        has_failed = any(ending and (ending.status or ending.error) for ending in endings)
        verdict = "failed" if has_failed else "done" if self.has_outcome else "lost"
        folder.write(f"{job_id}.{node}.{verdict}", pickle.dumps(self))

    async def answer(self, method: str, arguments: tuple[Any, ...]) -> Any:
        match method:
            case "ask":
                rank = self.ranks.get(arguments[0])
                return await rank.answer(*arguments[1:]) if rank else Unknown()
            case "ranks":
                return list(self.ranks)
            case "remember":
                return set()
            case "is_ending":
                return not self.has_outcome
        return None


def load(folder: RequestFolder, job_id: int, node: str) -> SavedRanks | None:
    for name in folder.names():
        if name.rpartition(".")[0] == f"{job_id}.{node}":
            saved: SavedRanks = pickle.loads(read_own(folder.path / name))
            return saved
    return None


def verdicts(folder: RequestFolder, job_id: int) -> set[str]:
    return {name.rpartition(".")[2] for name in folder.names() if name.startswith(f"{job_id}.")}
