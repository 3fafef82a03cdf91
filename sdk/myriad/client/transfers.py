"""Files to and from the registry, in chunks. Either way, a broken transfer resumes."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from myriad.client.parts import Sender
from myriad.client.rpc import Methods, raw
from myriad.errors import InvalidInput, MyriadError
from myriad.registry import CHUNK_BYTES, LARGEST_FILE_BYTES, Progress, StoredFile, Transfer
from myriad.units import format_bytes
from myriad.v1 import registry_pb2

_methods = Methods(registry_pb2)
call, pages = _methods.call, _methods.pages


@dataclass
class Meter:
    """Counts the bytes of one step, and tells `progress`."""

    progress: Progress | None
    action: Any
    name: str
    total_bytes: int
    done_bytes: int = 0

    def add(self, count: int) -> None:
        self.done_bytes += count
        if self.progress:
            sizes = {"done_bytes": self.done_bytes, "total_bytes": self.total_bytes}
            self.progress(Transfer(action=self.action, name=self.name, **sizes))


@contextmanager
def file_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "UNREADABLE_FILE" if verb == "read" else "UNWRITABLE_FILE"
        place = error.filename or path
        raise InvalidInput(f"Cannot {verb} {place}: {error.strerror}.", reason) from None


def upload(
    sender: Sender,
    paths: Mapping[str, Path],
    name: str,
    tenant: str | None,
    progress: Progress | None,
) -> list[StoredFile]:
    """Send whatever the server lacks of these files, which are given by their stored names."""
    sizes = {stored: _size_bytes(path) for stored, path in paths.items()}
    meter = Meter(progress, "hashing", name, sum(sizes.values()))
    files = [
        StoredFile(path=stored, digest=_digest(path, meter), size_bytes=sizes[stored])
        for stored, path in paths.items()
    ]
    digests = [file.digest for file in files]
    states = sender.send(call("CheckUploads", raw, tenant=tenant, digests=digests)).uploads
    meter = Meter(progress, "uploading", name, meter.total_bytes)
    meter.done_bytes = sum(state.received_bytes for state in states)
    for file, state in zip(files, states, strict=True):
        with file_errors("read", paths[file.path]), paths[file.path].open("rb") as source:
            while not state.complete:
                offset = source.seek(min(state.received_bytes, file.size_bytes))
                data = source.read(min(CHUNK_BYTES, file.size_bytes - offset))
                if not data and offset < file.size_bytes:
                    raise InvalidInput(f"{source.name} changed while it was being uploaded.")
                chunk = {"digest": file.digest, "size_bytes": file.size_bytes, "offset": offset}
                state = sender.send(call("UploadChunk", raw, tenant=tenant, data=data, **chunk))
                meter.add(state.received_bytes - offset)
    return files


def download(sender: Sender, tenant: str, file: StoredFile, path: Path, meter: Meter) -> None:
    """Complete the file at `path`, which may hold its start already."""
    with file_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as target:
            target.seek(0)
            hasher = hashlib.file_digest(target, "sha256")
            meter.add(target.tell())
            while (offset := target.tell()) < file.size_bytes:
                wanted = {"tenant": tenant, "digest": file.digest, "offset": offset}
                if not (data := sender.send(call("DownloadChunk", raw, **wanted)).data):
                    break
                hasher.update(data)
                meter.add(target.write(data))
        if f"sha256:{hasher.hexdigest()}" != file.digest:
            path.unlink()
            raise MyriadError(f"{file.path} arrived damaged. Pull it again.", "DIGEST_MISMATCH")


def _size_bytes(path: Path) -> int:
    with file_errors("read", path):
        size_bytes = path.stat().st_size
    if not path.is_file():
        raise InvalidInput(f"{path} is not a plain file.", "UNREADABLE_FILE")
    if size_bytes > LARGEST_FILE_BYTES:
        limit = format_bytes(LARGEST_FILE_BYTES)
        raise InvalidInput(f"{path}: larger than the limit of {limit}.", "FILE_TOO_LARGE")
    return size_bytes


def _digest(path: Path, meter: Meter) -> str:
    hasher = hashlib.sha256()
    with file_errors("read", path), path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            hasher.update(chunk)
            meter.add(len(chunk))
    return f"sha256:{hasher.hexdigest()}"
