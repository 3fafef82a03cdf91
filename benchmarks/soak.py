"""Whether a server's memory and descriptors stay flat through 20 minutes of use and abuse.

Three tenants share 1,024 chips. Each second brings a gang and three refused calls. Less often come
training jobs, commands, cancellations, faults that repair themselves, drains, runs of an app,
scrapes, the console's calls and revoked tokens. About 40 readers at a time have stopped reading a
job's events, a growing log or a run's events. Twelve stay to the end; the rest go after 30 s.

Resident memory and descriptors are sampled every 5 s. The first four minutes warm up. Growth is
from the median of the next minute to that of the last, and the slope is by least squares. The tree
is the server with all its descendants: Ray, the tray actors, the solvers and the workers.
"""

import random
import socket
import statistics
import struct
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
import psutil

from benchmarks.harness import Figure, Inputs, Unit, at_most, measured, shown
from benchmarks.support.servers import running
from myriad import Client, MyriadError
from myriad_ops.server.child import ChildServer

MINUTES, WARM_UP_MINUTES, SAMPLE_EVERY_S = 20, 4, 5
TENANTS = ("vision", "speech", "search")
CLUSTER = {
    "pools": [{"name": "kunlun", "system": "kunlun-64", "chips": 1024}],
    "tenants": [{"name": name, "quota": 320} for name in TENANTS],
    "allow_commands": ["vision"],
}
APP = {"name": "gate", "blocks": {"check": {"type": "approval", "question": "{{ text }}"}}}
TRAINING = {"kind": "train", "model": "llama3-8b", "chips": 16, "seq_len": 2048, "steps": 30}
FAULTS = ("card", "nic", "disk", "slow_chip", "hang")
# Readers that never read again, from the start to the end, and those that later vanish.
STUCK_READERS, VANISHING_READERS = 12, 30


class Sample(NamedTuple):
    minute: float
    server_bytes: int
    server_descriptors: int
    tree_bytes: int
    tree_descriptors: int


class Load(ExitStack):
    """What tenants, admins, monitors and broken clients do to a server."""

    def __init__(self, server: ChildServer, admin: Client) -> None:
        super().__init__()
        self.server, self.admin, self.draw = server, admin, random.Random(0)
        self.tokens = {name: admin.tokens.create(name, "user").token for name in TENANTS}
        self.users = [self.enter_context(server.client(token=it)) for it in self.tokens.values()]
        self.stranger = self.enter_context(server.client(token="myriad_unknown"))
        self.url = admin.cluster().http_url
        bearer = {"authorization": f"Bearer {server.home.token_file.read_text().strip()}"}
        self.web = self.enter_context(
            httpx.Client(base_url=self.url, headers=bearer, trust_env=False, timeout=60)
        )
        self.jobs: deque[str] = deque(maxlen=20)
        self.runs: deque[str] = deque()
        self.readers: deque[ExitStack] = deque()
        vision = self.users[0]
        vision.apps.deploy(APP)
        self.lasting_run = vision.apps.start("gate", text="Stay").id
        # The log starts at 11 MB, so that a stalled reader's buffers fill at once.
        self.lasting_job = vision.submit(command("seq 1500000; while sleep 1; do seq 500; done")).id
        for _ in range(STUCK_READERS // 3):
            self.enter_context(self.stalled_readers(self.lasting_job, self.lasting_run))
        self.callback(lambda: [each.close() for each in self.readers])

    def periods_s(self) -> dict[Callable[[], object], int]:
        return {
            self.submit_gang: 1,
            self.be_refused: 1,
            self.use_console: 2,
            self.stall_and_vanish: 3,
            self.cancel: 4,
            self.scrape: 5,
            self.run_app: 5,
            self.break_a_part: 10,
            self.submit_training: 15,
            self.drain: 20,
            self.revoke_a_watcher: 30,
            self.submit_command: 60,
        }

    def submit_gang(self) -> None:
        draw = self.draw
        job = {"kind": "gang", "chips": draw.choice([1, 8, 32, 64, 128])}
        job |= {"duration": draw.uniform(5, 30), "priority": draw.randrange(3)}
        self.jobs.append(draw.choice(self.users).submit(job).id)

    def submit_training(self) -> None:
        job = TRAINING | {"global_batch": self.draw.choice([16, 32, 64, 128])}
        self.jobs.append(self.draw.choice(self.users).submit(job).id)

    def submit_command(self) -> None:
        self.jobs.append(self.users[0].submit(command("seq 1000")).id)

    def cancel(self) -> None:
        job_id = self.draw.choice(self.jobs)
        self.admin.why(job_id)
        with suppress(MyriadError):  # It may have ended.
            self.admin.cancel(job_id)

    def break_a_part(self) -> None:
        # The first cabinet is spared, for the job whose log is followed.
        tray = f"kunlun/tray-{self.draw.randrange(16, 256)}"
        self.admin.hardware.inject_fault(
            {"target": tray, "kind": self.draw.choice(FAULTS), "repair": 45}
        )

    def drain(self) -> None:
        cabinet = f"kunlun/cabinet-{self.draw.randrange(1, 16)}"
        self.admin.holds.create({"targets": [cabinet], "mode": "drain", "duration": 15})

    def be_refused(self) -> None:
        for call in (self.stranger.cluster, self.users[1].tokens.list):
            with suppress(MyriadError):
                call()
        self.web.post("/v1/chat/completions", content=self.draw.randbytes(100))

    def scrape(self) -> None:
        self.web.get("/metrics").raise_for_status()

    def use_console(self) -> None:
        for name in ("floor", "job-rows", "sensors", "alarms"):
            self.web.post(f"/console/api/{name}").raise_for_status()
        self.web.post("/console/api/WatchJob", json={"id": self.jobs[-1]}).raise_for_status()

    def run_app(self) -> None:
        self.runs.append(self.users[0].apps.start("gate", text="May I?").id)
        if len(self.runs) > 3:
            self.draw.choice([self.admin.apps.approve, self.admin.apps.cancel])(self.runs.popleft())

    def revoke_a_watcher(self) -> None:
        made = self.admin.tokens.create("vision", "viewer")
        with self.server.client(token=made.token) as viewer:
            next(events := viewer.watch(self.lasting_job))
            self.admin.tokens.revoke(made.id)
            del events

    def stall_and_vanish(self) -> None:
        job_id = self.draw.choice([self.lasting_job, self.jobs[-1]])
        run_id = self.draw.choice([self.lasting_run, *self.runs])
        self.readers.append(self.stalled_readers(job_id, run_id))
        if len(self.readers) > VANISHING_READERS // 3:
            self.readers.popleft().close()

    def stalled_readers(self, job_id: str, run_id: str) -> ExitStack:
        """A job's events, a growing log and a run's events, each begun and then left unread."""
        readers = ExitStack()
        client = readers.enter_context(self.server.client())
        for stream in (client.watch(job_id), client.logs(self.lasting_job, follow=True)):
            next(readers.enter_context(closing(stream)))
        port = urlsplit(self.url).port
        raw = readers.enter_context(socket.create_connection(("127.0.0.1", port)))
        # Closing then resets the connection, as after a crash.
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raw.sendall(
            f"GET /apps/vision/gate/runs/{run_id}/events HTTP/1.1\r\nhost: myriad\r\n"
            f"authorization: Bearer {self.tokens['vision']}\r\n\r\n".encode()
        )
        assert raw.recv(12) == b"HTTP/1.1 200"
        return readers


def command(line: str) -> dict[str, object]:
    job = {"kind": "command", "command": ["sh", "-c", line], "chips": 1, "preemptible": False}
    return job | {"cpus": 0.1, "memory": "100MB"}


def sample(server: psutil.Process, minute: float) -> Sample:
    sizes = []
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.Error):
            sizes.append((process.memory_info().rss, process.num_fds()))
    return Sample(minute, *sizes[0], *map(sum, zip(*sizes, strict=True)))


def soak(load: Load) -> list[Sample]:
    server, start, samples = psutil.Process(load.server.process.pid), time.monotonic(), []
    for second in range(MINUTES * 60):
        time.sleep(max(start + second - time.monotonic(), 0))
        if second % SAMPLE_EVERY_S == 0:
            samples.append(sample(server, second / 60))
        for step, period_s in load.periods_s().items():
            if second % period_s == 0:
                step()
    return samples


def growth(
    what: str, minutes: Sequence[float], values: Sequence[float], unit: Unit, most: float
) -> Figure:
    """By medians of a minute, since a worker or a reader may be passing through."""
    count = 60 // SAMPLE_EVERY_S
    first, last = statistics.median(values[:count]), statistics.median(values[-count:])
    slope = statistics.linear_regression(minutes, values).slope
    detail = f"{shown(first, unit)} to {shown(last, unit)}; {shown(slope, unit)} a minute"
    return measured(f"Growth of {what}", last - first, unit, at_most(most), detail)


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, CLUSTER, "--tray-actors=2") as (server, admin):
        with Load(server, admin) as load:
            samples = soak(load)
        jobs, log = admin.jobs(), server.log.read_text()
    states = Counter(job.state for job in jobs).most_common()
    yield measured("Jobs", len(jobs), detail=", ".join(f"{n:,} {state}" for state, n in states))
    yield measured("Preemptions", sum(job.preemptions for job in jobs))
    yield measured("Restarts after faults", sum(job.restarts for job in jobs))
    yield measured("Errors in the server's log", log.count('"level": "error"'), "", at_most(0))
    minutes, *series = zip(*(s for s in samples if s.minute >= WARM_UP_MINUTES), strict=True)
    yield growth("the server's memory", minutes, series[0], "MB", 5e6)
    yield growth("the server's descriptors", minutes, series[1], "", 10)
    yield growth("the tree's memory", minutes, series[2], "MB", 20e6)
    yield growth("the tree's descriptors", minutes, series[3], "", 20)
