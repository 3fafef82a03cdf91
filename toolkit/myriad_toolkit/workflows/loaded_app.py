"""One version of an app, ready to run."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from pathlib import Path

from myriad_toolkit.store.apps import VersionRecord
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.tools.toolbox import Toolbox
from myriad_toolkit.values.json_schemas import with_references
from myriad_toolkit.workflows.block import Workflow
from myriad_toolkit.workflows.graph import Graph, blocks_behind
from myriad_toolkit.workflows.spec import BaseAppSpec


class LoadedApp:
    """`folder` holds its files."""

    def __init__(
        self, spec: BaseAppSpec, version: VersionRecord, folder: Path, rights: Rights
    ) -> None:
        self.spec, self.folder, self.rights = spec, folder, rights
        self.tools = {tool.name: _as_deployed(tool, spec) for tool in version.tools}
        self.toolbox = Toolbox(self.spec.tools, folder, rights)
        needs = {
            block.name: [need.rpartition("/")[2] for need in block.needs]
            for block in version.blocks
        }
        self._graphs = dict(_graphs(self.spec, "", needs))
        self._behind = {each: blocks_behind(self._graphs, each) for each in (False, True)}
        self._served_here: set[str] | None = None
        # Models that have used up the default limit on tokens by thinking.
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


def _as_deployed(tool: Tool, spec: BaseAppSpec) -> Tool:
    """Only an HTTP tool does not check its own arguments."""
    if not (entry := spec.tools[tool.source]).http:
        return tool
    parameters = with_references(tool.parameters, entry.http_parameters)
    return tool.model_copy(update={"parameters": parameters})


def _graphs(
    workflow: Workflow, prefix: str, needs: Mapping[str, list[str]]
) -> Iterator[tuple[str, Graph]]:
    yield prefix, Graph(workflow, {name: needs[prefix + name] for name in workflow.blocks})
    for name, block in workflow.blocks.items():
        if isinstance(block, Workflow):
            yield from _graphs(block, f"{prefix}{name}/", needs)


def _block_names(path: str) -> list[str]:
    return [part for part in path.split("/") if part and not part.isdecimal()]
