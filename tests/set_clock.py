"""A server's clock that stands still at the date in a file, until a test moves it on."""

import json
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from myriad.dates import parse_date_unix_s
from myriad_kernel.core import clock
from myriad_kernel.store import records


class SetClock:
    def __init__(self, folder, date):
        self.file, self._behind_s = folder / "clock", 0.0
        self.set(date)

    def set(self, date, *, is_correction=False):
        """A correction sets the host's wall clock, while no time passes."""
        unix_s = parse_date_unix_s(date)
        if is_correction:
            self._behind_s = unix_s - json.loads(self.file.read_text())[1]
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps([unix_s, unix_s - self._behind_s]))
        draft.replace(self.file)

    def start(self, server, *arguments):
        with mock.patch.dict(os.environ, WARM_FIRST=__file__, CLOCK_FILE=str(self.file)):
            return server(*arguments)


def follow(file):
    def read(which):
        return lambda: json.loads(file.read_text())[which]

    clock.time = records.time = SimpleNamespace(time=read(0), monotonic=read(1))


if __name__ == "__main__":
    follow(Path(os.environ["CLOCK_FILE"]))
