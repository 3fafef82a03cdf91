"""The format of a backup: a zip of a home's files, and a manifest of their digests.

Zip rather than tar, because its index is read first: a file that is cut short, foreign or too new
is refused before a byte is unpacked. Its members also need not know their size in advance.
"""

import hashlib
import json
import os
import stat
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import IO, Annotated

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from myriad.errors import InvalidInput, MyriadError
from myriad.home import Home
from myriad.problems import problem_in
from myriad_kernel.store.database import newer

FORMAT = 1
MANIFEST = "myriad-backup.json"
# A member is named by its path in the home.
LAYOUT = Home(Path())
DATABASE = LAYOUT.database.name
_FOLDERS = (
    LAYOUT.registry_folder,
    LAYOUT.jobs_folder,
    LAYOUT.knowledge_folder,
    LAYOUT.secrets_folder,
    LAYOUT.systems_folder,
)
# In the order of restoring: a home that has its database has everything.
KEPT = (*_FOLDERS, LAYOUT.token_file, LAYOUT.database)
# Those that hold jobs' folders.
JOBS_FOLDERS = (LAYOUT.jobs_folder / "work", LAYOUT.jobs_folder / "unclaimed")
LONGEST_NAME_BYTES = 1024

_CHUNK_BYTES = 2**20
# Enough for about a million files.
_LARGEST_MANIFEST_BYTES = 2**28
# What the manifest holds for an entry, besides its name.
_MOST_ENTRY_BYTES = 170
# A server's commit may have to wait for whatever else is on its way to the same disk.
_MOST_UNFLUSHED_BYTES = 2**24
# What the zipfile module raises on bytes that are not as it wrote them.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def _inside_home(name: str) -> str:
    first, *rest = name.encode().split(b"/")
    places = _FOLDERS if rest else (LAYOUT.token_file, LAYOUT.database)
    is_plain = all(0 < len(part) < 256 and part not in (b".", b"..") for part in rest)
    if Path(first.decode()) not in places or not is_plain or "\0" in name:
        raise ValueError(f"{name[:100]!r} is no place in a home")
    if len(name.encode()) > LONGEST_NAME_BYTES:
        raise ValueError(f"a name has over {LONGEST_NAME_BYTES:,} bytes")
    return name


def _inside_a_job(name: str) -> str:
    """The server trusts the rest of its home, so no link may stand there."""
    path = Path(_inside_home(name))
    if not any(folder in path.parents[1:] for folder in JOBS_FOLDERS):
        raise ValueError(f"{name[:100]!r} is not in a job's folder")
    return name


_Name = Annotated[str, AfterValidator(_inside_home)]
_Nanoseconds = Annotated[int, Field(gt=-(2**63), lt=2**63)]
_LinkTarget = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class Member(BaseModel):
    sha256: str
    size_bytes: NonNegativeInt
    executable: bool = False
    # Programs go by it to find their newest checkpoint.
    modified_ns: _Nanoseconds | None = None


class _Heading(BaseModel):
    """What the manifests of all formats, to come too, have in common."""

    format: PositiveInt


class Manifest(_Heading):
    myriad_version: str
    created: datetime
    files: dict[_Name, Member]
    # These two are for what jobs' folders hold, and have no member in the zip.
    folders: dict[_Name, _Nanoseconds] = {}
    links: dict[Annotated[str, AfterValidator(_inside_a_job)], _LinkTarget] = {}

    @property
    def size_bytes(self) -> int:
        return sum(member.size_bytes for member in self.files.values())


class Writer:
    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile) -> None:
        self.manifest = Manifest(
            format=FORMAT, myriad_version=version("myriad-os"), created=datetime.now(UTC), files={}
        )
        self._file, self._archive = file, archive
        self._flushed_bytes = 0

    def add(self, name: str, source: IO[bytes], compress: bool = False) -> Member:
        """What a file gains from now on is left out, so that a busy log cannot hold it up."""
        status, hasher, size_bytes = os.fstat(source.fileno()), hashlib.sha256(), 0
        with self._archive.open(_header(name, compress), "w", force_zip64=True) as target:
            while chunk := source.read(min(_CHUNK_BYTES, status.st_size - size_bytes)):
                hasher.update(chunk)
                size_bytes += target.write(chunk)
                if self._file.tell() > self._flushed_bytes + _MOST_UNFLUSHED_BYTES:
                    self._flushed_bytes = self._file.tell()
                    _flush(self._file)
        member = self.manifest.files[name] = Member(
            sha256=hasher.hexdigest(),
            size_bytes=size_bytes,
            executable=bool(status.st_mode & stat.S_IXUSR),
            modified_ns=status.st_mtime_ns,
        )
        return member

    @property
    def manifest_room_bytes(self) -> int:
        return _LARGEST_MANIFEST_BYTES - len(self.manifest.model_dump_json().encode())


def manifest_bytes(names: Iterable[str]) -> int:
    """The most that these entries take in a manifest."""
    return sum(len(json.dumps(name)) + _MOST_ENTRY_BYTES for name in names)


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    with _private(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            writer = Writer(file, archive)
            yield writer
            manifest = writer.manifest.model_dump_json().encode()
            if len(manifest) > _LARGEST_MANIFEST_BYTES:
                raise MyriadError(
                    f"No backup was made: {len(writer.manifest.files):,} files are too many to "
                    "restore. Delete some models, data sets or ended jobs.",
                    "STORAGE_FAILED",
                )
            archive.writestr(_header(MANIFEST, True), manifest)
        _flush(file)


class Reader:
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive = path, archive
        self.manifest = self._read_manifest()
        if DATABASE not in self.manifest.files:
            raise damaged(path, "it has no database")
        if sorted(archive.namelist()) != sorted([MANIFEST, *self.manifest.files]):
            raise damaged(path, "its files are not those of its manifest")
        # A folder is given a child, so that only files and links can begin another's path.
        paths = [f"{name}/" for name in (*self.manifest.files, *self.manifest.links)]
        paths += (f"{name}//" for name in self.manifest.folders)
        if any(later.startswith(name) for name, later in pairwise(sorted(paths))):
            raise damaged(path, "one name is both a file and a folder")

    def extract(self, name: str, root: Path) -> None:
        """Always as a plain file, whatever the zip says, so that no link can lead out of `root`."""
        member, hasher = self.manifest.files[name], hashlib.sha256()
        _make_folders(root, Path(name).parent)
        with _private(root / name, 0o700 if member.executable else 0o600) as target:
            for chunk in self._chunks(name, member.size_bytes):
                hasher.update(chunk)
                target.write(chunk)
        if hasher.hexdigest() != member.sha256:
            raise damaged(self._path, f"{name} does not match its digest")
        if member.modified_ns is not None:
            os.utime(root / name, ns=(member.modified_ns,) * 2)

    def make_folders_and_links(self, root: Path) -> None:
        """After every file. All folders precede all links, so nothing is made through a link."""
        folders, links = self.manifest.folders, self.manifest.links
        for folder in (*map(Path, folders), *(Path(name).parent for name in links)):
            _make_folders(root, folder)
        for name, target in links.items():
            (root / name).symlink_to(target)
        for name, modified_ns in folders.items():
            os.utime(root / name, ns=(modified_ns,) * 2)

    def _read_manifest(self) -> Manifest:
        if MANIFEST not in self._archive.namelist():
            raise InvalidInput(f"{self._path} is a zip, but not a Myriad backup.", "NOT_A_BACKUP")
        text = b"".join(self._chunks(MANIFEST, _LARGEST_MANIFEST_BYTES))
        try:
            if _Heading.model_validate_json(text).format > FORMAT:
                raise newer(self._path)
            return Manifest.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            is_json = first["type"] != "json_invalid"
            where = f"{first['loc'][0]}: " if first["loc"] else ""
            problem = where + problem_in([first]) if is_json else "it is not JSON"
            raise damaged(self._path, f"its manifest is wrong ({problem})") from None

    def _chunks(self, name: str, most_bytes: int) -> Iterator[bytes]:
        header = self._archive.getinfo(name)
        if header.file_size > most_bytes:
            raise damaged(self._path, f"{name} is larger than it should be")
        if header.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(self._path, f"{name} is packed in an unknown way")
        try:
            with self._archive.open(header) as source:
                while chunk := source.read(_CHUNK_BYTES):
                    yield chunk
        except _ZIP_ERRORS:
            raise damaged(self._path, f"{name} cannot be unpacked") from None


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.", "UNREADABLE_FILE") from None
    with file:
        try:
            archive = zipfile.ZipFile(file)
        except _ZIP_ERRORS:
            raise InvalidInput(
                f"{path} is not a Myriad backup, or has been cut short.", "NOT_A_BACKUP"
            ) from None
        yield Reader(path, archive)


def damaged(path: Path, problem: str) -> InvalidInput:
    return InvalidInput(f"{path} is damaged: {problem}. Use another backup.", "DAMAGED_BACKUP")


def _header(name: str, compress: bool) -> zipfile.ZipInfo:
    header = zipfile.ZipInfo(name, time.localtime()[:6])
    header.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    return header


def _make_folders(root: Path, folder: Path) -> None:
    if not (root / folder).is_dir():
        for each in (*reversed(folder.parents), folder):
            (root / each).mkdir(mode=0o700, exist_ok=True)


def _private(path: Path, mode: int = 0o600) -> IO[bytes]:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def _flush(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
