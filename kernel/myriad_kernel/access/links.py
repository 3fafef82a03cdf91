"""Apps' links that a restore has suspended."""

from collections.abc import Callable, Collection, Mapping

from sqlalchemy import Engine

from myriad_kernel.access.gate import Gate, token_hash
from myriad_kernel.store.access import confirm_links, read_suspended_links


class SuspendedLinks:
    """They are known by their keys' hashes, so a link that is reset works at once."""

    def __init__(self, engine: Engine, gate: Gate) -> None:
        self._engine = engine
        self._hashes = gate.suspended_links = read_suspended_links(engine)
        # Every app's present key, by `TENANT/APP`. Assembly sets it.
        self.keys: Callable[[], Mapping[str, str]] = dict

    def names(self) -> list[str]:
        return sorted(name for name, key in self.keys().items() if token_hash(key) in self._hashes)

    def confirm(self, names: Collection[str]) -> None:
        hashes = {token_hash(key) for name, key in self.keys().items() if name in names}
        confirm_links(self._engine, hashes)
        self._hashes -= hashes
