"""Bounds what runs take in the database.

All count towards their tenant's `storage`. But that is unlimited by default, and strangers with a
link must not be able to use it up and so stop the tenant's jobs. So each link has a part of its
own, in which new runs replace the oldest.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from myriad.errors import Overloaded
from myriad_toolkit.store.apps import AppRecord
from myriad_toolkit.store.runs import RunStore

_LINK_BYTES = 10**9
_LINKS_SHARE_OF_STORAGE = 0.1
# Runs that wait, or have only just ended, are never deleted. They may fill the part this often.
_MOST_OVERFLOW = 2
# So that whoever started a run can still fetch its result.
_KEPT_AT_LEAST_S = 600.0
_MOST_DELETED_AT_ONCE = 500


@dataclass(frozen=True)
class RunStorage:
    store: RunStore
    # Raises unless the tenant's `storage` and the disk have this many bytes to spare.
    require_room: Callable[[str, int], None]
    quota_bytes: Callable[[str], int | None] = lambda tenant: None

    def make_room(self, app: AppRecord, by_link: bool) -> None:
        """For one more run, or else raise."""
        if not by_link:
            self.require_room(app.tenant, 1)
            return
        try:
            self._trim_link(app)
            self.require_room(app.tenant, 1)
        except Overloaded as error:  # What the tenant stores is no stranger's business.
            raise Overloaded(
                "This app has no room to store another run. Try again later, or tell its owners.",
                error.reason,
            ) from None

    def _trim_link(self, app: AppRecord) -> None:
        most_bytes = _LINK_BYTES
        if (quota_bytes := self.quota_bytes(app.tenant)) is not None:
            most_bytes = min(most_bytes, round(quota_bytes * _LINKS_SHARE_OF_STORAGE))
        if (held_bytes := self.store.link_bytes(app.tenant, app.name)) > most_bytes:
            held_bytes -= self.store.delete_oldest_by_link(
                app.tenant,
                app.name,
                wanted_bytes=held_bytes - most_bytes,
                ended_before_unix_s=time.time() - _KEPT_AT_LEAST_S,
                most=_MOST_DELETED_AT_ONCE,
            )
        if held_bytes > _MOST_OVERFLOW * most_bytes:
            raise Overloaded("The link's runs fill its part of the storage.", "STORAGE_QUOTA")
