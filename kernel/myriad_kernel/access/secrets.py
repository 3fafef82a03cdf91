"""Tenants' secrets. Each is the file `TENANT/NAME`, so an admin may also write or mount it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from myriad.access import SECRET_NAME, check_secret, check_secret_name
from myriad.errors import Conflict, NotFound, Unavailable
from myriad_kernel.store.disk import flush

# No secret can have this name.
DRAFT = ".draft"
_MOST_SECRETS = 500


class SecretStore:
    """No message repeats a value, nor a name that is not stored: it may be a misplaced value."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, tenant: str, name: str) -> str | None:
        """None unless it is set to text. A single line comes without its line end."""
        if not SECRET_NAME.fullmatch(name):
            return None
        try:
            text = (self._folder / tenant / name).read_bytes().decode("utf-8-sig")
        except (OSError, UnicodeError):
            return None
        if not text.strip() or "\0" in text:
            return None
        line = text.rstrip("\r\n")
        return text if "\n" in line else line

    def list(self, tenant: str) -> dict[str, float]:
        """When each was last set, by name."""
        folder = self._folder / tenant
        with _disk_errors():
            paths = sorted(folder.iterdir()) if folder.is_dir() else []
            return {
                path.name: path.stat().st_mtime
                for path in paths
                if SECRET_NAME.fullmatch(path.name) and path.is_file()
            }

    def write(self, tenant: str, name: str, value: str) -> None:
        """A link of that name is replaced, and what it leads to is left alone."""
        check_secret(name, value)
        folder = self._own_folder(tenant)
        if len(self.list(tenant).keys() | {name}) > _MOST_SECRETS:
            raise Conflict(f"A tenant may have {_MOST_SECRETS} secrets.", "TOO_MANY_SECRETS")
        draft = folder / DRAFT
        with _disk_errors():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            draft.unlink(missing_ok=True)
            try:
                draft.touch(mode=0o600, exist_ok=False)
                draft.write_bytes(value.encode())
                flush(draft)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            for each in (folder, self._folder, self._folder.parent):
                flush(each)

    def delete(self, tenant: str, name: str) -> None:
        check_secret_name(name)
        folder = self._own_folder(tenant)
        if name not in self.list(tenant):
            raise NotFound(
                f"Tenant {tenant} has no secret of that name. `myriad secret list` shows them.",
                "SECRET_NOT_FOUND",
            )
        with _disk_errors():
            (folder / name).unlink()
            flush(folder)

    def _own_folder(self, tenant: str) -> Path:
        """Through a link, a user would write outside the home, or among another's secrets."""
        folder = self._folder / tenant
        if folder.is_symlink():
            raise Conflict(
                f"secrets/{tenant} in the server's home is a link, so an admin changes these "
                "secrets where it leads.",
                "SECRETS_READ_ONLY",
            )
        return folder


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The server cannot use its folder of secrets ({error.strerror}).", "STORAGE_FAILED"
        ) from None
