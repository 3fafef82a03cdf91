"""Takes the leader of a busy pair away again and again, and then the database.

A leader and a standby share a PostgreSQL and a Ray cluster of two nodes, all on one machine. Four
commands run, and three clients submit and cancel gangs. The leader is taken away by `kill -9` every
other time, and else by a pause, alone or with its child processes. A trigger keeps every stored
state of every job, for the check on leases. The database is then stopped and crashed, for 3 s each.
"""

import json
import os
import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count, groupby
from operator import itemgetter
from statistics import median

from pydantic import TypeAdapter

from benchmarks.harness import Figure, Inputs, at_least, at_most, measured
from benchmarks.harness.figures import span
from benchmarks.harness.inputs import Missing
from benchmarks.support.clusters import kunlun
from benchmarks.support.pairs import Pair
from benchmarks.support.postgres import Postgres, programs, sql
from benchmarks.support.ray_cluster import RayCluster
from benchmarks.support.servers import wait_until
from myriad import Client, MyriadError
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.records import JobRecord

ROUNDS, CLIENTS, NODES, TASKS, CHIPS = 30, 3, 2, 4, 256
KILL, PAUSE, FREEZE = "`kill -9`", "pausing it", "pausing it with all its child processes"
WAYS = KILL, PAUSE, KILL, FREEZE
_REST_S, _OUTAGE_S = 0.1, 3.0
_JOB = TypeAdapter(JobRecord)
# The database itself keeps every state of every job, whichever server wrote it.
_KEEP_VERSIONS = """
    CREATE TABLE job_versions (number bigserial, commit bigint, record text);
    CREATE FUNCTION keep_version() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO job_versions (commit, record) VALUES (txid_current(), NEW.record);
        RETURN NULL;
    END $$;
    CREATE TRIGGER keep AFTER INSERT OR UPDATE ON jobs FOR EACH ROW EXECUTE FUNCTION keep_version();
"""


def run(inputs: Inputs) -> Iterator[Figure]:
    if not programs():
        raise Missing("PostgreSQL is not installed")
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres()))
        pair = stack.enter_context(closing(_pair(inputs, url := postgres.new_database(), stack)))
        pair.start(0)
        wait_until(lambda: pair.logged(0, "ready"))
        sql(url, _KEEP_VERSIONS)
        client = stack.enter_context(pair.client())
        tasks = _start_tasks(client)
        threads = stack.enter_context(ThreadPoolExecutor(CLIENTS + 1))
        load = Load(pair)
        stack.callback(load.is_over.set)
        watch = threads.submit(lambda: list(client.watch(tasks[0])))
        stack.callback(_cancel, client, tasks)
        loads = [threads.submit(load.run, seed) for seed in range(CLIENTS)]

        times_s: dict[str, list[float]] = defaultdict(list)
        for number in range(rounds := inputs.size(ROUNDS, len(WAYS))):
            way = WAYS[number % len(WAYS)]
            times_s[way].append(_fail_over(pair, load, number % 2, way))
        errors = list(load.errors)
        outage = list(_restart_database(pair, postgres, load, rounds % 2))

        load.is_over.set()
        for each in loads:
            each.result()
        restarted = sum(_was_restarted(client, each) for each in tasks)
        _cancel(client, tasks)
        sequences = [each.sequence for each in watch.result() if each.type != "progress"]
        jobs, commits, doubled, most_leased = _replay(url)

    every_s = [each for its in times_s.values() for each in its]
    yield measured("Median failover", median(every_s), "s", at_most(5), span(every_s, "s"))
    for way, its_s in times_s.items():
        yield measured(f"Median after {way}", median(its_s), "s", None, span(its_s, "s"))
    yield from load.figures(jobs)
    yield measured("Calls that failed in a failover", len(errors), "", at_most(0))
    detail = f"of {commits:,}, with up to {most_leased} of {CHIPS} chips leased"
    yield measured("Commits with a chip leased twice", doubled, "", at_most(0), detail)
    yield measured("Running tasks that were restarted", restarted, "", at_most(0), f"of {TASKS}")
    is_whole = sequences == list(range(1, len(sequences) + 1))
    yield measured("Watches that missed or repeated an event", int(not is_whole), "", at_most(0))
    yield from outage


class Load:
    """Clients that know both servers, and submit and cancel with no retries of their own."""

    def __init__(self, pair: Pair) -> None:
        self._pair, self.is_over = pair, threading.Event()
        # Each job's id, and the name that only that call gave.
        self.submitted: list[tuple[str, str]] = []
        self.cancelled: set[str] = set()
        self.errors: list[MyriadError] = []

    def run(self, seed: int) -> None:
        rng = random.Random(seed)
        with self._pair.client() as client:
            for number in count():
                spec = {
                    "kind": "gang",
                    "name": f"load-{seed}-{number}",
                    "duration": rng.randint(1, 200),
                }
                spec |= {"chips": rng.choice([1, 3, 4, 16]), "priority": rng.randrange(2)}
                try:
                    job = client.submit(spec)
                    self.submitted.append((job.id, job.name))
                    if rng.random() < 0.1 and client.cancel(job.id).state == "cancelled":
                        self.cancelled.add(job.id)
                except MyriadError as error:
                    self.errors.append(error)
                if self.is_over.wait(rng.uniform(0, 2 * _REST_S)):
                    return

    def figures(self, jobs: dict[str, JobRecord]) -> Iterator[Figure]:
        lost = sum(id not in jobs or jobs[id].spec.name != name for id, name in self.submitted)
        lost += sum(id in jobs and jobs[id].state != "cancelled" for id in self.cancelled)
        detail = f"of {len(self.submitted) + len(self.cancelled):,}"
        yield measured(
            "Acknowledged submits and cancels lost in failovers", lost, "", at_most(0), detail
        )
        names = [
            job.spec.name for job in jobs.values() if job.spec.kind == "gang" and job.spec.name
        ]
        yield measured("Submits that a retry doubled", len(names) - len(set(names)), "", at_most(0))


def _replay(url: str) -> tuple[dict[str, JobRecord], int, int, int]:
    """The last jobs, the commits, those that left a chip leased twice, and the peak of chips."""
    jobs: dict[str, JobRecord] = {}
    held: dict[str, list[ChipSet]] = {}
    commits = doubled = most_leased = 0
    versions = sql(url, "SELECT commit, record FROM job_versions ORDER BY number")
    for _, records in groupby(versions, itemgetter(0)):
        for job in (_JOB.validate_json(record) for _, record in records):
            jobs[job.id] = job
            held[job.id] = [share.chips for lease in job.open_leases for share in lease.shares]
        held = {id: its for id, its in held.items() if its}
        leased = [chips for its in held.values() for chips in its]
        commits += 1
        doubled += sum(chips.bit_count() for chips in leased) != union(leased).bit_count()
        most_leased = max(most_leased, union(leased).bit_count())
    return jobs, commits, doubled, most_leased


def _pair(inputs: Inputs, url: str, stack: ExitStack) -> Pair:
    (folder := inputs.scratch / "ray").mkdir()
    ray = stack.enter_context(closing(RayCluster(folder)))
    for _ in range(NODES):
        ray.add_node()
    os.environ.update(ray.environment)
    cluster = kunlun(CHIPS) | {"allow_commands": ["default"]}
    (file := inputs.scratch / "cluster.json").write_text(json.dumps(cluster))
    options = f"--cluster={file}", f"--ray-address={ray.address}", "--tray-actors=2", "--speed=100"
    return Pair(inputs.scratch, url, *options)


def _start_tasks(client: Client) -> list[str]:
    line = "echo started; while :; do echo working; sleep 1; done"
    spec = {"kind": "command", "command": line, "cpus": 0.5, "priority": 9}
    tasks = [client.submit(spec).id for _ in range(TASKS)]
    wait_until(lambda: all("working" in "".join(client.logs(each)) for each in tasks))
    return tasks


def _was_restarted(client: Client, task: str) -> bool:
    """By the server's account or by the program's own."""
    job, starts = client.job(task), "".join(client.logs(task)).count("started")
    return (job.state, job.attempts, starts) != ("running", 1, 1)


def _cancel(client: Client, tasks: list[str]) -> None:
    with suppress(MyriadError):
        for each in tasks:
            client.cancel(each)


def _fail_over(pair: Pair, load: Load, leader: int, way: str) -> float:
    """From the fault until a new job, sent by a client that was talking to the leader, runs."""
    _start_standby(pair, 1 - leader)
    acknowledged = len(load.submitted)
    wait_until(lambda: len(load.submitted) > acknowledged + 2 * CLIENTS)
    with pair.client() as client:
        client.cluster()
        pair.servers[leader].kill() if way == KILL else pair.pause(leader, way == FREEZE)
        began_s = time.perf_counter()
        _run_a_job(client)
        took_s = time.perf_counter() - began_s
    pair.resume()
    pair.servers[leader].wait(60)
    return took_s


def _restart_database(pair: Pair, postgres: Postgres, load: Load, leader: int) -> Iterator[Figure]:
    _start_standby(pair, 1 - leader)
    times_s, earlier = [], len(load.errors)
    for as_a_crash in (False, True):
        postgres.stop(as_a_crash)
        time.sleep(_OUTAGE_S)
        postgres.start()
        began_s = time.perf_counter()
        with pair.client(retry_s=60) as client:
            _run_a_job(client)
        times_s.append(time.perf_counter() - began_s)
    errors = load.errors[earlier:]
    clear = sum(each.reason in ("DATABASE_UNAVAILABLE", "OUTCOME_UNKNOWN") for each in errors)
    what = "Database restart: errors that name the database"
    yield measured(what, clear / len(errors), "%", at_least(1), f"of {len(errors)}")
    what = "Database restart: from its return until a new job runs"
    yield measured(what, max(times_s), "s", None, "the longer of a stop and a crash")
    takeovers = len(pair.logged(1 - leader, "leading"))
    yield measured("Database restart: needless takeovers", takeovers, "", at_most(0))


def _start_standby(pair: Pair, which: int) -> None:
    pair.start(which)
    wait_until(lambda: pair.logged(which, "standing_by"))


def _run_a_job(client: Client) -> None:
    job = client.submit({"kind": "gang", "chips": 1, "duration": 1, "priority": 5})
    next(event for event in client.watch(job.id) if event.type == "started")
