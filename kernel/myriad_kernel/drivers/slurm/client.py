"""Slurm's commands. Each takes a list of arguments, and none goes through a shell."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from subprocess import PIPE
from typing import TypeVar

from myriad_kernel.drivers.node.hardware.stacks import SITE_PREFIXES
from myriad_kernel.drivers.node.terms import own_term
from myriad_kernel.drivers.slurm import containers, parsing
from myriad_kernel.drivers.slurm.parsing import JobInfo, NodeInfo, Topology
from myriad_kernel.drivers.slurm.script import time_limit

T = TypeVar("T")

_COMMAND_WALL_S = 60.0
# Slurm stores `sbatch`'s environment and gives it to the job, so the server's keys must not be in
# it. Nor may SBATCH_* or SQUEUE_*, which would override the script and the formats.
_KEPT = {
    *("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "HOME", "USER", "LOGNAME", "LANG", "TZ"),
    *("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "KRB5CCNAME"),
}
_SUBMISSION_FAILED = "Batch job submission failed: "
_PASSING = re.compile(
    "unable to contact|timed out|temporarily|zero bytes|connection refused|standby mode|munge"
    "|authentication error|communication (connection|send|receive) failure|rate limit exceeded",
    re.IGNORECASE,
)


class SlurmDown(Exception):
    """No usable answer came. What was asked may have been done all the same."""


class SlurmRefused(Exception):
    """In Slurm's words, or the site's."""


class Slurm:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        prefixes = (*SITE_PREFIXES, *containers.PREFIXES)
        self._environment = {
            name: value
            for name, value in environment.items()
            if name in _KEPT or name.startswith(prefixes)
        } | {"SLURM_TIME_FORMAT": "%s"}

    async def nodes(self) -> dict[str, NodeInfo]:
        command = "scontrol", "--all", "--details", "--oneliner", "show", "nodes"
        return await self._read(parsing.read_nodes, *command)

    async def topology(self) -> Topology:
        try:
            return _parsed(parsing.read_topology, await self._run("scontrol", "show", "topology"))
        except SlurmRefused:  # The site describes none.
            return Topology()

    async def containers(self) -> str | None:
        """What the login node has, and so probably the nodes."""
        with suppress(SlurmRefused):
            if "--container-image" in await self._run("srun", "--help"):
                return "pyxis"
        return "apptainer" if shutil.which("apptainer") else None

    async def jobs(self, prefix: str) -> list[JobInfo]:
        """This user's whose names begin so. Slurm lists an ended job for `MinJobAge`."""
        options = "--me", "--all", "--noheader", "--states=all", f"--Format={parsing.JOB_FORMAT}"
        return await self._read(lambda text: parsing.read_jobs(text, prefix), "squeue", *options)

    async def history(self, ids: Iterable[int]) -> dict[int, str]:
        """The last states of jobs that `squeue` has forgotten, where the site keeps accounts."""
        options = "--noheader", "--parsable2", "--allocations", "--format=JobIDRaw,State"
        with suppress(SlurmDown, SlurmRefused):
            return parsing.read_history(await self._run("sacct", *options, f"--jobs={_list(ids)}"))
        return {}

    async def submit(self, script: str) -> int:
        return _parsed(parsing.read_job_id, await self._run("sbatch", "--parsable", stdin=script))

    async def cancel(self, ids: Iterable[int]) -> None:
        with suppress(SlurmRefused):  # One has ended meanwhile.
            await self._run("scancel", "--quiet", *map(str, sorted(ids)))

    async def unpin(self, id: int, switches: str | None) -> None:
        """Let a waiting job have any nodes. It keeps its age. 22.05 takes only one id here."""
        changes = ["ReqNodeList=", *([f"Switches={switches}"] if switches else [])]
        await self._run("scontrol", "update", f"JobId={id}", *changes)

    async def set_time_limit(self, id: int, limit_s: float) -> None:
        await self._run("scontrol", "update", f"JobId={id}", f"TimeLimit={time_limit(limit_s)}")

    async def _read(self, parse: Callable[[str], T], *command: str) -> T:
        try:
            text = await self._run(*command)
        except SlurmRefused as error:
            raise SlurmDown(f"{command[0]} failed: {error}") from None
        return await asyncio.to_thread(_parsed, parse, text)

    async def _run(self, *command: str, stdin: str = "") -> str:
        own_term.require_current()
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=self._environment, cwd="/"
            )
        except OSError as error:
            raise SlurmDown(f"{command[0]} cannot be run: {error.strerror}") from None
        try:
            async with asyncio.timeout(_COMMAND_WALL_S):
                output, errors = await process.communicate(stdin.encode())
        except TimeoutError:
            raise SlurmDown(f"{command[0]} gave no answer in {_COMMAND_WALL_S:g} s") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            text = errors.decode(errors="replace")
            words = _words(text) or f"status {process.returncode}"
            # Slurm's own verdict follows a site's words, which may be any.
            verdict = text.rpartition(_SUBMISSION_FAILED)[2]
            may_pass = process.returncode < 0 or _PASSING.search(verdict)
            raise SlurmDown(words) if may_pass else SlurmRefused(words)
        return output.decode(errors="replace")


def _parsed(parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise SlurmDown(f"its answer cannot be read: {error}") from None


def _list(ids: Iterable[int]) -> str:
    return ",".join(map(str, sorted(ids)))


def _words(errors: str) -> str:
    preamble = rf"^\w+: (error: )?({_SUBMISSION_FAILED})?"
    lines = (re.sub(preamble, "", line).strip().rstrip(".") for line in errors.splitlines())
    return "; ".join(dict.fromkeys(filter(None, lines)))[:1000]
