"""A server's claim on its home, and the files by which local clients find it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from myriad.errors import Conflict, InvalidInput, MyriadError
from myriad.home import Home
from myriad.resources import Role
from myriad.specs.cluster import DEFAULT_TENANT
from myriad_kernel.access import token_hash
from myriad_kernel.access.tokens import Tokens
from myriad_kernel.store.disk import network_mount


@contextmanager
def owned(home: Home, variable: str = "MYRIAD_HOME", has_sqlite: bool = True) -> Iterator[None]:
    """Keep all others out of the home."""
    if has_sqlite:
        mend = f"Set {variable} to a folder on a local disk"
        _require_local(home.root, f"{mend}, and move there whatever this one holds.")
        for linked in (home.database, home.knowledge_folder):
            _require_local(linked, "Move it to a local disk.")
    with _locked(home, variable, fcntl.LOCK_EX), without_address(home):
        yield


def shared(home: Home) -> AbstractContextManager[None]:
    """Keep out all but a leader and its standbys."""
    return _locked(home, "MYRIAD_HOME", fcntl.LOCK_SH)


@contextmanager
def without_address(home: Home) -> Iterator[None]:
    """Before a server is ready and after it has stopped, the home names none."""
    home.address_file.unlink(missing_ok=True)
    try:
        yield
    finally:
        home.address_file.unlink(missing_ok=True)


@contextmanager
def _locked(home: Home, variable: str, mode: int) -> Iterator[None]:
    """The system drops the lock however the process ends, so none goes stale."""
    try:
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.refuse_if_anothers(variable)  # Only now can nobody else make it.
        lock = home.lock_file.open("a+")
    except OSError as error:
        raise MyriadError(
            f"Cannot use {home.root} as the home: {error.strerror}. Set {variable} to a folder "
            "that you can write."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            pid = home.lock_file.read_text()
            raise Conflict(
                f"A server is already running in {home.root} (process {pid}). "
                f"Stop it, or set another {variable}.",
                "HOME_IN_USE",
            ) from None
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield


def _require_local(path: Path, mend: str) -> None:
    if mount := network_mount(path):
        raise InvalidInput(
            f"{path} is on a network file system ({mount}), where SQLite can corrupt it. {mend}",
            "HOME_ON_NETWORK",
        )


def keep_admin_token(home: Home, tokens: Tokens) -> None:
    """Whoever can read the home is an admin: its token is replaced if missing or revoked."""
    admins = {each.hash for each in tokens.active() if each.role == Role.ADMIN}
    if admin_token_hash(home) not in admins:
        write_private(home.token_file, tokens.create("admin", DEFAULT_TENANT, Role.ADMIN, "")[0])


def admin_token_hash(home: Home) -> str:
    file = home.token_file
    return token_hash(file.read_text(errors="replace").strip() if file.exists() else "")


def write_private(path: Path, line: str) -> None:
    """Readers see the old content or the new, and other users see neither."""
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(f"{line}\n")
    draft.replace(path)
