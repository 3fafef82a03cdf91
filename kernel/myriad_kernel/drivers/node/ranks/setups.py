"""What jobs' `setup` and `requirements` have made on this node, kept by tenant and by content.

TENANT/DIGEST/        where the setup ran, with a virtual environment in .venv
TENANT/DIGEST.done    present once it has succeeded, and touched at each use
.locks/               held while each is made or used, since Slurm's nodes all share one folder
"""

import asyncio
import fcntl
import os
import sys
import sysconfig
import venv
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

from myriad_kernel.drivers.node.files import tree
from myriad_kernel.drivers.node.launch import Setup
from myriad_kernel.drivers.node.sandbox import python_packages

_MOST_FOR_A_TENANT = 20
_LOCK_WALL_S = 0.2


class Setups:
    def __init__(self) -> None:
        self._making: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._users: Counter[Path] = Counter()

    @asynccontextmanager
    async def using(
        self, setup: Setup, run: Callable[[Path], Awaitable[None]]
    ) -> AsyncIterator[Path]:
        """Its folder. Unless that is there already, `run` fills it or raises."""
        # A virtual environment is tied to the Python under it.
        folder = setup.cache / setup.digest(sys.version, sys.prefix)
        self._users[folder] += 1
        try:
            async with _locked(_lock(folder, "using"), fcntl.LOCK_SH):
                making = _locked(_lock(folder, "making"), fcntl.LOCK_EX)
                async with self._making.setdefault(folder, asyncio.Lock()), making:
                    if not (_receipt(folder).exists() and folder.exists()):
                        await self._make(folder, setup, run)
                    _receipt(folder).touch()
                yield folder
        finally:
            self._users -= Counter([folder])

    async def _make(
        self, folder: Path, setup: Setup, run: Callable[[Path], Awaitable[None]]
    ) -> None:
        for old in _surplus(folder.parent, self._users):
            async with self._making.setdefault(old, asyncio.Lock()):
                if old not in self._users:
                    await _finish(_remove_unused, old)
        try:
            await _finish(lambda folder: _begin(folder, setup.files), folder)
            await run(folder)
        except BaseException:
            await _finish(_remove, folder)
            raise


def variables_for(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """What puts a setup's programs and packages first."""
    programs = folder / ".venv/bin"
    packages = [str(_packages(folder)), *filter(None, [environment.get("PYTHONPATH")])]
    return {
        "MYRIAD_SETUP": str(folder),
        "VIRTUAL_ENV": str(programs.parent),
        "PATH": f"{programs}{os.pathsep}{environment['PATH']}",
        # These are for programs that came with Myriad's Python and name it, as torchrun does.
        "PYTHONPATH": os.pathsep.join(packages),
        "PYTHON_EXEC": str(programs / "python"),
    }


@asynccontextmanager
async def _locked(path: Path, how: int) -> AsyncIterator[None]:
    """By polling, so that the wait can be cancelled."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a+b") as file:
        while not _try_lock(file, how):  # noqa: ASYNC110
            await asyncio.sleep(_LOCK_WALL_S)
        yield


def _try_lock(file: BinaryIO, how: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, how | fcntl.LOCK_NB)
        return True
    return False


def _remove_unused(folder: Path) -> None:
    with _lock(folder, "using").open("a+b") as file:
        if _try_lock(file, fcntl.LOCK_EX):
            _remove(folder)


async def _finish(work: Callable[[Path], None], folder: Path) -> None:
    """Even if the caller is cancelled, since the next one would find the thread still at it."""
    thread = asyncio.ensure_future(asyncio.to_thread(work, folder))
    try:
        await asyncio.shield(thread)
    finally:
        await asyncio.wait([thread])


def _begin(folder: Path, files: Mapping[str, bytes]) -> None:
    """The environment has Myriad's own packages behind it, so torch is not fetched again."""
    _remove(folder)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    venv.EnvBuilder(symlinks=True, with_pip=not find_spec("pip")).create(folder / ".venv")
    (_packages(folder) / "myriad.pth").write_text(
        "".join(f"{path}\n" for path in python_packages())
    )
    pip = b'#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'
    for name, content in {**files, ".venv/bin/pip": pip, ".venv/bin/pip3": pip}.items():
        (path := tree.make_way(folder, name)).unlink(missing_ok=True)
        path.write_bytes(content)
        path.chmod(0o700)


def _packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": folder / ".venv"}))


def _surplus(cache: Path, in_use: Collection[Path]) -> list[Path]:
    """Those that have gone unused the longest, and those that a crash left unfinished."""
    folders = [path for path in cache.glob("*") if not path.suffix and path not in in_use]
    used_s = {path: _receipt(path).stat().st_mtime for path in folders if _receipt(path).exists()}
    kept = sorted(used_s, key=used_s.__getitem__)[1 - _MOST_FOR_A_TENANT :]
    return [path for path in folders if path not in kept]


def _remove(folder: Path) -> None:
    _receipt(folder).unlink(missing_ok=True)
    tree.remove(folder)


def _lock(folder: Path, purpose: str) -> Path:
    return folder.parents[1] / ".locks" / f"{folder.parent.name}.{folder.name}.{purpose}"


def _receipt(folder: Path) -> Path:
    return folder.with_suffix(".done")
