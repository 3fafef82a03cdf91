"""Models at other providers: which addresses will do, and their keys, which are kept encrypted."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from myriad.client.connection import is_loopback
from myriad.errors import Conflict, InvalidInput
from myriad_kernel.store.disk import flush
from myriad_modelbuilder.models.registry.blobs import disk_errors

_LONGEST_KEY = 4096


def checked_url(base_url: str, has_key: bool) -> str:
    """Errors never repeat the address, in which a secret may have been typed."""
    try:
        url = urlsplit(base_url.strip())
        is_web = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_web = False
    if not is_web or len(base_url) > 2048 or not _is_one_word(base_url.strip()):
        raise InvalidInput("base_url: write it like https://example.com/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise InvalidInput("base_url: leave out any user, password or query, which would be shown.")
    if has_key and url.scheme == "http" and not is_loopback(url.hostname or ""):
        raise InvalidInput("base_url: use https, or the key would cross the network in the clear.")
    return url.geturl().rstrip("/").removesuffix("/chat/completions").removesuffix("/embeddings")


class Keys:
    """Encrypts with a secret that lies beside the database, so that a copy of that gives no key."""

    def __init__(self, secret_file: Path) -> None:
        self._secret_file = secret_file

    def seal(self, api_key: str) -> str | None:
        from cryptography.fernet import Fernet

        if not api_key:
            return None
        if len(api_key) > _LONGEST_KEY or not _is_one_word(api_key):
            raise InvalidInput("The API key holds characters that no key has. Copy it again.")
        with disk_errors():
            if not self._secret_file.exists():
                self._write_secret(Fernet.generate_key())
            return Fernet(self._secret_file.read_bytes()).encrypt(api_key.encode()).decode()

    def open(self, sealed: str | None, reference: str) -> str:
        from cryptography.fernet import Fernet, InvalidToken

        try:
            return Fernet(self._secret_file.read_bytes()).decrypt(sealed).decode() if sealed else ""
        except (OSError, ValueError, InvalidToken):
            raise Conflict(
                f"The key of {reference} cannot be decrypted, since the server's "
                f"{self._secret_file.name} is lost or changed. Add the model again, with its key.",
                "KEY_LOST",
            ) from None

    def _write_secret(self, secret: bytes) -> None:
        draft = self._secret_file.with_suffix(".part")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(secret)
        flush(draft)
        draft.replace(self._secret_file)
        flush(self._secret_file.parent)


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text
