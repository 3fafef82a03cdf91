"""The soak's cluster, and its load on the simulated pool."""

import random
import socket
import struct
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import httpx

from myriad import Client, MyriadError
from myriad_ops.server.child import ChildServer

# Each step, and the seconds between its turns.
Steps = dict[Callable[[], object], int]

CLUSTER = {
    "pools": [
        {"name": "kunlun", "system": "kunlun-64", "chips": 1024, "price_per_chip_hour": 2},
        {"name": "lab", "driver": "ray", "system": "cpu"},
    ],
    "tenants": [
        {"name": "research", "quota": 640},
        {"name": "vision", "parent": "research", "quota": 320},
        {"name": "speech", "parent": "research", "quota": 256, "limit_per_user": 256},
        {"name": "search", "quota": 320, "monthly_budget": {"chip_hours": 100_000}},
    ],
    "allow_commands": ["vision"],
    "allow_hosts": ["127.0.0.1"],
}
USERS = {f"user-{n}": tenant for n, tenant in enumerate(["vision", "speech", "search"] * 2)}
APP = {"name": "gate", "blocks": {"check": {"type": "approval", "question": "{{ text }}"}}}
TRAINING = {"kind": "train", "model": "llama3-8b", "chips": 16, "seq_len": 2048, "steps": 30}
FAULTS = ("card", "nic", "disk", "slow_chip", "hang")
# Readers that never read again, from the start to the end, and those that later vanish.
STUCK_READERS, VANISHING_READERS = 12, 18
# Those of the last six minutes.
TRAINING_JOBS_KEPT = 16
LEAD = timedelta(seconds=20)


class SimulatedLoad(ExitStack):
    """Simulated work, and what admins, monitors and broken clients do to a server."""

    def __init__(self, server: ChildServer, admin: Client) -> None:
        super().__init__()
        self.server, self.admin, self.draw = server, admin, random.Random(0)
        self.tokens = {
            user: admin.tokens.create(tenant, "user", user=user).token
            for user, tenant in USERS.items()
        }
        self.users = [self.enter_context(server.client(token=it)) for it in self.tokens.values()]
        self.stranger = self.enter_context(server.client(token="myriad_unknown"))
        self.url = admin.cluster().http_url
        bearer = {"authorization": f"Bearer {server.home.token_file.read_text().strip()}"}
        self.web = self.enter_context(
            httpx.Client(base_url=self.url, headers=bearer, trust_env=False, timeout=60)
        )
        self.jobs: deque[str] = deque(maxlen=20)
        self.training: deque[str] = deque()
        self.runs: deque[str] = deque()
        self.readers: deque[ExitStack] = deque()
        vision = self.users[0]
        vision.apps.deploy(APP)
        self.lasting_run = vision.apps.start("gate", text="Stay").id
        # The log starts at 11 MB, so that a stalled reader's buffers fill at once.
        self.lasting_job = vision.submit(on_host("seq 1500000; while sleep 1; do seq 500; done")).id
        for _ in range(STUCK_READERS // 3):
            self.enter_context(self.stalled_readers(self.lasting_job, self.lasting_run))
        # The first forecast starts a process that stays, and that is no growth with time.
        waiting = self.users[2].submit({"kind": "gang", "chips": 1024, "duration": 1})
        admin.why(waiting.id)
        admin.cancel(waiting.id)
        self.callback(self.close_readers)

    def periods_s(self) -> Steps:
        return {
            self.submit_gang: 2,
            self.be_refused: 2,
            self.stall_and_vanish: 5,
            self.use_console: 6,
            self.cancel: 8,
            self.scrape: 10,
            self.run_app: 10,
            self.break_a_part: 20,
            self.submit_training: 30,
            self.drain: 30,
            self.read_bills: 30,
            self.revoke_a_watcher: 30,
            self.reserve: 60,
            self.submit_range: 90,
            self.submit_command: 120,
        }

    def submit_gang(self) -> None:
        draw = self.draw
        job = {"kind": "gang", "chips": draw.choice([1, 8, 32, 64, 128])}
        job |= {"duration": draw.uniform(5, 30), "priority": draw.randrange(3)}
        self.jobs.append(draw.choice(self.users).submit(job).id)

    def submit_training(self) -> None:
        job = TRAINING | {"global_batch": self.draw.choice([16, 32, 64, 128])}
        self.train(job)

    def submit_range(self) -> None:
        job = TRAINING | {"chips": {"min": 16, "max": 64}, "global_batch": 128, "steps": 100}
        self.train(job)

    def train(self, job: dict[str, object]) -> None:
        """A restart takes five minutes, and here a job may be stopped more often than that.

        So the few that get nowhere are cancelled, or they would fill the cluster in half an hour.
        """
        self.jobs.append(self.draw.choice(self.users).submit(job | {"priority": 2}).id)
        self.training.append(self.jobs[-1])
        if len(self.training) > TRAINING_JOBS_KEPT:
            with suppress(MyriadError):  # Most have ended.
                self.admin.cancel(self.training.popleft())

    def submit_command(self) -> None:
        self.jobs.append(self.users[0].submit(on_host("seq 1000")).id)

    def reserve(self) -> None:
        tenant, start = self.draw.choice(list(USERS.values())), datetime.now(UTC) + LEAD
        asked = {"tenant": tenant, "pool": "kunlun", "chips": 64, "duration": 30}
        self.admin.reservations.create(asked | {"at": start.isoformat()})

    def read_bills(self) -> None:
        self.admin.usage(by=self.draw.choice(["tenant", "user"]))
        self.draw.choice(self.users).usage(by="job", start=datetime.now(UTC) - timedelta(minutes=5))
        self.admin.model_usage()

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

    def close_readers(self) -> None:
        for each in self.readers:
            each.close()

    def stalled_readers(self, job_id: str, run_id: str) -> ExitStack:
        """A job's events, a growing log and a run's events, each begun and then left unread."""
        readers = ExitStack()
        client = readers.enter_context(self.server.client())
        streams: list[Any] = [client.watch(job_id), client.logs(self.lasting_job, follow=True)]
        for stream in streams:
            next(readers.enter_context(closing(stream)))
        port = urlsplit(self.url).port
        raw = readers.enter_context(socket.create_connection(("127.0.0.1", port)))
        # Closing then resets the connection, as after a crash.
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raw.sendall(
            f"GET /apps/vision/gate/runs/{run_id}/events HTTP/1.1\r\nhost: myriad\r\n"
            f"authorization: Bearer {self.tokens['user-0']}\r\n\r\n".encode()
        )
        assert raw.recv(12) == b"HTTP/1.1 200"
        return readers


def on_host(line: str) -> dict[str, object]:
    job = {"kind": "command", "command": ["sh", "-c", line], "chips": 1, "preemptible": False}
    return job | {"pool": "kunlun", "cpus": 0.1, "memory": "100MB"}
