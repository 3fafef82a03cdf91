"""`MYRIAD_HOME`: where a server keeps its state, and where local clients find it."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("MYRIAD_HOME") or "~/.myriad").expanduser().absolute())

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
