"""`MYRIAD_HOME`: where a server keeps its state, and where local clients find it."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from myriad.errors import InvalidInput


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("MYRIAD_HOME") or "~/.myriad").expanduser().absolute())

    def refuse_if_anothers(self, variable: str = "MYRIAD_HOME") -> None:
        """Anyone can make a folder in /var/tmp first, and then replace whatever is put below it."""
        real = Path(os.path.realpath(self.root))
        for path in (*reversed(self.root.parents), self.root, *real.parents, real):
            with suppress(OSError):
                is_anothers = path.lstat().st_uid not in (0, os.geteuid())
                if is_anothers and path.parent.stat().st_mode & stat.S_IWOTH:
                    raise InvalidInput(
                        f"{path} belongs to another user, who could take over a home there. "
                        f"Set {variable} to a folder of your own.",
                        "HOME_OF_ANOTHER_USER",
                    )

    @property
    def address_file(self) -> Path:
        return self.root / "address"

    @property
    def token_file(self) -> Path:
        return self.root / "token"

    @property
    def database(self) -> Path:
        return self.root / "myriad.db"

    @property
    def term_file(self) -> Path:
        """The latest leader's term. Only a home whose tables are in PostgreSQL has one."""
        return self.root / "term"

    @property
    def lock_file(self) -> Path:
        return self.root / "lock"

    @property
    def ray_folder(self) -> Path:
        return self.root / "ray"

    @property
    def registry_folder(self) -> Path:
        return self.root / "registry"

    @property
    def jobs_folder(self) -> Path:
        return self.root / "jobs"

    @property
    def knowledge_folder(self) -> Path:
        return self.root / "knowledge"

    @property
    def apps_folder(self) -> Path:
        """Only unpacked copies of what the database holds."""
        return self.root / "apps"

    @property
    def secrets_folder(self) -> Path:
        """Keys for jobs and apps, in a folder for each tenant."""
        return self.root / "secrets"

    @property
    def systems_folder(self) -> Path:
        return self.root / "systems"
