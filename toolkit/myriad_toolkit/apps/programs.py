"""The versions that are loaded, with their files on disk and their tools' processes."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import accumulate
from pathlib import Path
from tempfile import mkdtemp

from myriad.specs.apps import unpack
from myriad.validation import validate
from myriad_toolkit.apps.block import Workflow
from myriad_toolkit.apps.outputs import Graph, blocks_behind
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.store.apps import AppRecord, AppStore, VersionRecord
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.toolbox import Toolbox


class Program:
    """One version of an app, ready to run. `folder` holds its files."""

    def __init__(self, version: VersionRecord, folder: Path, rights: Rights) -> None:
        self.spec = validate(AppSpec, version.spec)
        self.folder, self.rights = folder, rights
        self.tools = {tool.name: tool for tool in version.tools}
        self.toolbox = Toolbox(self.spec.tools, folder, rights)
        needs = {
            block.name: [need.rpartition("/")[2] for need in block.needs]
            for block in version.blocks
        }
        self._graphs = dict(_graphs(self.spec, "", needs))
        self._behind = {each: blocks_behind(self._graphs, each) for each in (False, True)}
        self._served_here: set[str] | None = None
        # Those that have used up the default limit on tokens by thinking.
        self.thinking_models: set[str] = set()

    def graph(self, path: str) -> Graph:
        """Of the app, or of the map whose item has this path."""
        return self._graphs["".join(f"{name}/" for name in _block_names(path))]

    def is_behind_output(self, path: str, verbatim: bool = False) -> bool:
        """Whether the text of the step at `path` may reach the output."""
        outer = accumulate(_block_names(path), "{}/{}".format)
        return not self._behind[verbatim].isdisjoint(outer)

    async def is_served_here(self, model: str) -> bool:
        """Whether a serving job answered to this name when it was first asked."""
        if self._served_here is None:
            endpoints = await self.rights.client.endpoints()
            self._served_here = {each.name for each in endpoints if each.source == "job"}
        return model in self._served_here


def _graphs(
    workflow: Workflow, prefix: str, needs: Mapping[str, list[str]]
) -> Iterator[tuple[str, Graph]]:
    yield prefix, Graph(workflow, {name: needs[prefix + name] for name in workflow.blocks})
    for name, block in workflow.blocks.items():
        if isinstance(block, Workflow):
            yield from _graphs(block, f"{prefix}{name}/", needs)


def _block_names(path: str) -> list[str]:
    return [part for part in path.split("/") if part and not part.isdecimal()]


class Programs:
    def __init__(self, store: AppStore, folder: Path, rights: Callable[[str], Rights]) -> None:
        self._store, self._folder, self._rights = store, folder, rights
        self._loaded: dict[tuple[str, str, int], Program] = {}
        self._retired: list[Program] = []
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def get(self, app: AppRecord, version: int) -> Program:
        key = (app.tenant, app.name, version)
        if key not in self._loaded:
            record, rights = self._store.version(app, version), self._rights(app.tenant)
            assert record is not None, "a version is kept while it is live or has unfinished runs"
            program = Program(record, Path(mkdtemp(dir=self._folder)), rights)
            unpack(self._store.files(app, version), program.folder)
            self._loaded[key] = program
        return self._loaded[key]

    def retire(self, app: AppRecord) -> None:
        """Runs that are using one of its versions go on, and the next load it afresh."""
        for key in [key for key in self._loaded if key[:2] == (app.tenant, app.name)]:
            self._retired.append(self._loaded.pop(key))

    async def tidy(self, in_use: Collection[Program]) -> None:
        idle = [program for program in self._retired if program not in in_use]
        self._retired = [program for program in self._retired if program in in_use]
        for program in idle:
            await program.toolbox.close()
            shutil.rmtree(program.folder, ignore_errors=True)

    async def close(self) -> None:
        self._retired += self._loaded.values()
        self._loaded.clear()
        await self.tidy(())
