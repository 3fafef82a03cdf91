"""One version of an app, ready to run."""

from collections.abc import Mapping
from pathlib import Path

from myriad.validation import validate
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.store.apps import VersionRecord
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.toolbox import Toolbox


class Program:
    def __init__(self, version: VersionRecord, folder: Path, rights: Rights) -> None:
        """`folder` holds the version's files."""
        self.spec = validate(AppSpec, version.spec)
        self.folder, self.rights = folder, rights
        self.tools = {tool.name: tool for tool in version.tools}
        self.toolbox = Toolbox(self.spec.tools, folder, rights)
        self._needs: Mapping[str, list[str]] = {
            block.name: [need.rpartition("/")[2] for need in block.needs]
            for block in version.blocks
        }

    def needs(self, path: str) -> list[str]:
        """The blocks beside it that the step at `path` waits for."""
        return self._needs["/".join(part for part in path.split("/") if not part.isdecimal())]
