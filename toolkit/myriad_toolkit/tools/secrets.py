"""Keys that an app names as `${NAME}`, so that its source, exports and traces never hold them."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from myriad.errors import Conflict
from myriad.home import Home
from myriad.urls import SECRET_MENTION
from myriad_kernel.access.secrets import SecretStore

# Hiding a shorter one would mangle ordinary text.
_SHORTEST_HIDDEN = 6


class Secrets:
    """A user's and their tenant's. Each is a file on the server, which is read at every use."""

    def __init__(self, tenant: str, user: str = "") -> None:
        self._tenant, self._user = tenant, user
        self._names: dict[str, str] = {}

    def in_values(self, fields: Mapping[str, str]) -> dict[str, str]:
        return {name: self._revealed(value, str) for name, value in fields.items()}

    def in_url(self, url: str) -> str:
        return self._revealed(url, lambda secret: quote(secret, safe=""))

    def hide(self, secret: str, name: str) -> None:
        if len(secret) >= _SHORTEST_HIDDEN:
            self._names[secret] = name

    def hidden(self, value: Any) -> Any:
        """Without the secrets used so far. Some services echo a key when they refuse it."""
        if not self._names:
            return value
        match value:
            case str():
                for secret, name in self._names.items():
                    value = value.replace(secret, f"${{{name}}}")
            case list():
                return [self.hidden(each) for each in value]
            case dict():
                return {self.hidden(key): self.hidden(each) for key, each in value.items()}
        return value

    def _revealed(self, text: str, escape: Callable[[str], str]) -> str:
        def reveal(mention: re.Match[str]) -> str:
            secret = self._read(mention[1])
            self.hide(secret, mention[1])
            self.hide(escape(secret), mention[1])
            return escape(secret)

        return SECRET_MENTION.sub(reveal, text)

    def _read(self, name: str) -> str:
        store = SecretStore(Home.from_environment().secrets_folder)
        secret = (store.read(self._tenant, name, self._user) or "").strip()
        # A line break would start another header.
        if not (secret and secret.isascii() and secret.isprintable()):
            raise Conflict(
                f"The secret {name} is not set, as one line of ASCII. Set it with "
                f"`myriad secret set {name}`, or in the file secrets/{self._tenant}/{name} of the "
                "server's home.",
                "SECRET_MISSING",
            )
        return secret
