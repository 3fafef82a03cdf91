"""A server's claim on its home, and the files by which local clients find it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from myriad.errors import Conflict, MyriadError
from myriad.home import Home
from myriad.resources import Role
from myriad.specs.cluster import DEFAULT_TENANT
from myriad_kernel.access import Caller, new_token, token_hash
from myriad_kernel.store.records import Store


@contextmanager
def owned(home: Home) -> Iterator[None]:
    """Hold the home's lock. The system drops it however the process ends, so none goes stale."""
    try:
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = home.lock_file.open("a+")
    except OSError as error:
        raise MyriadError(
            f"Cannot use {home.root} as the home: {error.strerror}. Set MYRIAD_HOME to a folder "
            "that you can write."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pid = home.lock_file.read_text()
            raise Conflict(
                f"A server is already running in {home.root} (process {pid}). "
                "Stop it, or set another MYRIAD_HOME.",
                "HOME_IN_USE",
            ) from None
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        home.address_file.unlink(missing_ok=True)
        try:
            yield
        finally:
            home.address_file.unlink(missing_ok=True)


def load_callers(home: Home, store: Store) -> dict[str, Caller]:
    """Every token's holder. A home whose admin token is missing or wrong gets a new one."""
    token = home.token_file.read_text().strip() if home.token_file.exists() else ""
    if token_hash(token) not in store.callers():
        token = new_token()
        store.add_caller(token_hash(token), Caller("admin", DEFAULT_TENANT, Role.ADMIN))
        write_private(home.token_file, token)
    return store.callers()


def write_private(path: Path, line: str) -> None:
    """Readers see the old content or the new, and other users see neither."""
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(f"{line}\n")
    draft.replace(path)
