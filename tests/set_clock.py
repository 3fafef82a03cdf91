"""A server's clock that stands still at the date in a file, until a test moves it on."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from myriad.dates import parse_date_unix_s
from myriad_kernel.core import clock
from myriad_kernel.store import records


class SetClock:
    def __init__(self, folder, date):
        self.file = folder / "clock"
        self.set(date)

    def set(self, date):
        draft = self.file.with_suffix(".draft")
        draft.write_text(str(parse_date_unix_s(date)))
        draft.replace(self.file)

    def start(self, server, *arguments):
        with mock.patch.dict(os.environ, WARM_FIRST=__file__, CLOCK_FILE=str(self.file)):
            return server(*arguments)


def follow(file):
    def now():
        return float(file.read_text())

    clock.time = records.time = SimpleNamespace(time=now, monotonic=now)


if __name__ == "__main__":
    follow(Path(os.environ["CLOCK_FILE"]))
