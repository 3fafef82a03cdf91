"""The server itself: its calls, its commits and its process."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import psutil
from prometheus_client import Histogram, Metric, ProcessCollector

from myriad_kernel.access import Call
from myriad_kernel.core.clock import Clock
from myriad_ops.monitoring.families import counter, gauge

_BUCKETS_S = (0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class ServerMetrics:
    def __init__(self, home: Path) -> None:
        self._home, self._version = home, version("myriad-os")
        self._calls: Counter[tuple[str, str, str]] = Counter()
        self._failed_commits = 0
        self._process = ProcessCollector(registry=None)
        self._call_s = Histogram(
            "myriad_call_seconds",
            "How long calls took, streams apart.",
            ["action"],
            buckets=_BUCKETS_S,
            registry=None,
        )
        self._turn_s = Histogram(
            "myriad_turn_seconds",
            "How long it took to schedule and commit, which holds up every call.",
            buckets=_BUCKETS_S,
            registry=None,
        )

    def note_call(self, call: Call) -> None:
        self._calls[call.protocol, call.action, call.outcome] += 1
        if not call.streams:
            self._call_s.labels(call.action).observe(call.elapsed_s)

    def note_turn(self, took_s: float, is_stored: bool) -> None:
        self._turn_s.observe(took_s)
        self._failed_commits += not is_stored

    def collect(self, clock: Clock, is_ready: bool) -> Iterator[Metric]:
        disk = psutil.disk_usage(str(self._home))
        failed = {(): self._failed_commits}
        yield gauge("build_info", "Always 1.", "version", {self._version: 1})
        yield gauge("ready", "1 if /readyz says so.", "", {(): is_ready})
        yield gauge("clock_speed", "Cluster seconds for each real second.", "", {(): clock.speed})
        yield gauge("disk_free_bytes", "On the disk of the home.", "", {(): disk.free})
        yield counter("commits_failed", "Commits that the disk refused.", "", failed)
        yield counter("calls", "Calls that have ended.", "protocol action outcome", self._calls)
        yield from self._call_s.collect()
        yield from self._turn_s.collect()
        yield from self._process.collect()
