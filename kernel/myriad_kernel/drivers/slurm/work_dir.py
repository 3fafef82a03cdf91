"""A home's folder in a pool's `work_dir`, which the server and the nodes share.

jobs/JOB/               a job's folder, to which the home has a link
requests/N/             one Slurm job's key, settings, id, log, and what its agents leave
contacts/N.ID.NODE      how to reach an agent. One listing shows all that have started
setups/, cache/         as on any node
"""

import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

KEY, SETTINGS, JOB_ID, LOG = "key.pem", "settings.json", "id", "slurm.log"


@dataclass(frozen=True)
class Settings:
    """What an agent must know before a server reaches it."""

    stack: str
    chips: int
    containers: str | None


@dataclass(frozen=True)
class Contact:
    """What Slurm has given an agent, and where it listens."""

    version: str
    port: int
    devices: list[str]
    device_variables: list[str]
    cores: list[int]
    memory_bytes: int
    environment: dict[str, str]


@dataclass(frozen=True)
class RequestFolder:
    root: Path
    number: int

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path.parents[1], int(path.name))

    @property
    def path(self) -> Path:
        return self.root / "requests" / str(self.number)

    def create(self, key: str, settings: Settings) -> None:
        """An earlier `sbatch` may have gone through, so its key is kept."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.root.lstat().st_uid != os.geteuid():
            raise PermissionError(0, f"{self.root} belongs to another user")
        self.root.chmod(0o700)
        for folder in (self.path, self.root / "contacts", self.root / "cache"):
            folder.mkdir(parents=True, exist_ok=True)
        if not (self.path / KEY).exists():
            self.write(KEY, key.encode())
        self.write(SETTINGS, json.dumps(asdict(settings)).encode())

    def settings(self) -> Settings:
        return Settings(**json.loads(read_own(self.path / SETTINGS)))

    def job_id(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(read_own(self.path / JOB_ID))
        return None

    def forget_job_id(self) -> None:
        with suppress(OSError):
            (self.path / JOB_ID).unlink()

    def announce(self, job_id: int, node: str, contact: Contact) -> None:
        self.write(self._contact(job_id, node), json.dumps(asdict(contact)).encode())

    def contact(self, job_id: int, node: str) -> Contact:
        return Contact(**json.loads(read_own(self._contact(job_id, node))))

    def names(self) -> list[str]:
        """Listing it also makes NFS forget that a file was missing."""
        return names_in(self.path)

    def last_words(self) -> str:
        with suppress(OSError):
            self.names()
            lines = read_own(self.path / LOG).decode(errors="replace").strip().splitlines()
            return " ".join(lines[-3:])[-600:]
        return ""

    def write(self, name: str | Path, content: bytes) -> None:
        """Whole, or not at all."""
        draft = self.path / f".{secrets.token_hex(8)}"
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / name)

    def _contact(self, job_id: int, node: str) -> Path:
        return self.root / "contacts" / f"{self.number}.{job_id}.{node}"


def started_agents(root: Path) -> dict[tuple[int, int], list[str]]:
    """Their nodes, by the request's number and the Slurm job's id."""
    found: dict[tuple[int, int], list[str]] = {}
    for name in names_in(root / "contacts"):
        with suppress(ValueError):
            number, job_id, node = name.split(".", 2)
            found.setdefault((int(number), int(job_id)), []).append(node)
    return found


def names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return [path.name for path in folder.iterdir()]
    return []


def read_own(path: Path) -> bytes:
    """Whoever may write to a folder above could have put another in this one's place."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_uid != os.geteuid():
            raise PermissionError(0, f"{path} belongs to another user")
        return file.read()
