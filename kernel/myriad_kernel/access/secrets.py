"""Secrets. One that a tenant shares is the file `TENANT/NAME`, which an admin may write or mount.

A user's own are in a folder beside those.
"""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from myriad.access import SECRET_NAME, check_secret, check_secret_name
from myriad.errors import Conflict, NotFound, Unavailable
from myriad_kernel.store.disk import flush

# No secret's name begins so.
DRAFT = ".draft"
_MOST_SECRETS = 500


class SecretStore:
    """No message repeats a value, nor a name that is not stored: it may be a misplaced value."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, tenant: str, name: str, user: str = "") -> str | None:
        """The user's own, or else the shared one. None unless it is set to text."""
        own = self._read(self._place(tenant, user), name) if user else None
        return own or self._read(self._place(tenant, ""), name)

    def _read(self, folder: Path, name: str) -> str | None:
        """A single line comes without its line end."""
        if not SECRET_NAME.fullmatch(name):
            return None
        try:
            text = (folder / name).read_bytes().decode("utf-8-sig")
        except (OSError, UnicodeError):
            return None
        if not text.strip() or "\0" in text:
            return None
        line = text.rstrip("\r\n")
        return text if "\n" in line else line

    def list(self, tenant: str, user: str = "") -> dict[str, float]:
        """When each was last set, by name. Here and below, no `user` means the shared ones."""
        folder = self._place(tenant, user)
        with _disk_errors():
            paths = sorted(folder.iterdir()) if folder.is_dir() else []
            return {
                path.name: path.stat().st_mtime
                for path in paths
                if SECRET_NAME.fullmatch(path.name) and path.is_file()
            }

    def write(self, tenant: str, name: str, value: str, user: str = "") -> None:
        """A link of that name is replaced, and what it leads to is left alone."""
        check_secret(name, value)
        folder = self._own_folder(tenant, user)
        if len(self.list(tenant, user).keys() | {name}) > _MOST_SECRETS:
            raise Conflict(
                f"A tenant or a user may have {_MOST_SECRETS} secrets.", "TOO_MANY_SECRETS"
            )
        # With a fixed name, a former leader that wakes could store another secret's value here.
        draft = folder / f"{DRAFT}-{uuid.uuid4().hex}"
        with _disk_errors():
            for each in (self._folder, self._folder / tenant, folder):
                each.mkdir(mode=0o700, exist_ok=True)
            delete_drafts(folder)
            try:
                draft.touch(mode=0o600, exist_ok=False)
                draft.write_bytes(value.encode())
                flush(draft)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            for each in {folder, folder.parent, self._folder, self._folder.parent}:
                flush(each)

    def delete(self, tenant: str, name: str, user: str = "") -> None:
        check_secret_name(name)
        folder = self._own_folder(tenant, user)
        if name not in self.list(tenant, user):
            whose = f"{user} has no secret" if user else f"Tenant {tenant} shares no secret"
            raise NotFound(
                f"{whose} of that name. `myriad secret list` shows them.",
                "SECRET_NOT_FOUND",
            )
        with _disk_errors():
            (folder / name).unlink()
            flush(folder)

    def _place(self, tenant: str, user: str) -> Path:
        """A user's name may be any text, and no secret's begins with @."""
        own = f"@{hashlib.sha256(user.encode()).hexdigest()[:32]}" if user else ""
        return self._folder / tenant / own

    def _own_folder(self, tenant: str, user: str) -> Path:
        """Through a link, a user would write outside the home, or among another's secrets."""
        if (self._folder / tenant).is_symlink():
            raise Conflict(
                f"secrets/{tenant} in the server's home is a link, so an admin changes these "
                "secrets where it leads.",
                "SECRETS_READ_ONLY",
            )
        return self._place(tenant, user)


def delete_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{DRAFT}*"):
        draft.unlink(missing_ok=True)


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The server cannot use its folder of secrets ({error.strerror}).", "STORAGE_FAILED"
        ) from None
