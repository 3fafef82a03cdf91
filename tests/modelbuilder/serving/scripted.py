"""The gateway with scripted workers, for orders of events that real ones cannot be made to keep."""

import asyncio
import functools
from contextlib import asynccontextmanager
from pathlib import Path

from sqlalchemy import StaticPool, create_engine

from myriad import InvalidInput, NotFound, ServeSpec
from myriad.replies import TokenUsage
from myriad.resources import Role
from myriad.specs.chat import ChatSpec
from myriad_kernel.access import Caller
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_modelbuilder.models.registry.versions import ModelFiles, ResolvedModel
from myriad_modelbuilder.models.serving.requests import Delta
from myriad_modelbuilder.models.serving.wiring import Serving
from myriad_modelbuilder.store.serving import token_usage

PROMPT_TOKENS = 7


class Models:
    """`a@1` is a base, and `a.x@1` an adapter on it. What has `bad` in its name will not load."""

    def model(self, tenant, reference):
        name = reference.partition("@")[0]
        if "missing" in name or "@" not in reference:
            raise NotFound(f"There is no {name}.")
        base, _, adapter = name.partition(".")
        files = ModelFiles(Path(base), Path(name) if adapter else None)
        task = "embedding" if base == "vectors" else "chat"
        return ResolvedModel(reference, task, f"{base}@1", 10**6 * len(base), 2048, files, None)

    def remote_models(self, tenant):
        return []


class Worker:
    """Writes its model's name for each token, while `cluster.flowing` is set."""

    def __init__(self, cluster, base):
        self.cluster, self.base = cluster, base
        self.adapters, self.running = set(), 0
        self.dead = asyncio.Event()

    async def call(self, method, key=None, folder=None):
        await self._step()
        if method == "adapters":
            return list(self.adapters)
        if "bad" in key:
            raise InvalidInput(f"{key} is broken.")
        return (self.adapters.add if method == "load_adapter" else self.adapters.remove)(key)

    async def stream(self, method, request, adapter):
        self.running += 1
        try:
            for count in range(1, request.max_tokens + 1):
                await self._step()
                while count > 1 and not self.cluster.flowing:
                    await self._step()
                assert adapter is None or adapter in self.adapters
                finish = "length" if count == request.max_tokens else None
                usage = TokenUsage(input_tokens=PROMPT_TOKENS, output_tokens=count)
                yield Delta(f"{adapter or self.base} ", finish_reason=finish, usage=usage)
        finally:
            self.running -= 1

    async def watch(self):
        await self.dead.wait()
        raise WorkerLost

    async def stop(self):
        self.dead.set()

    async def _step(self):
        await asyncio.sleep(0)
        if self.dead.is_set():
            raise WorkerLost


class SharedFiles:
    async def fetch(self, stored):
        return stored

    async def discard(self, fetched):
        pass


class Assignment:
    job_id, tenant, owner = "job-1", "default", "ann"

    def __init__(self, cluster):
        self.cluster, self.ready, self.worker = cluster, False, None

    @property
    def spec(self):
        return self.cluster.spec

    def files(self):
        return SharedFiles()

    async def spawn(self, target, worker, base, task, concurrency):
        await ticks(20)
        if "bad" in base.name:
            raise InvalidInput(f"{base} is broken.")
        self.worker = Worker(self.cluster, base.name)
        self.cluster.workers.append(self.worker)
        return self.worker

    async def spec_changed(self, seen):
        await until(lambda: self.spec != seen, patience=10**9)

    def set_ready(self, models):
        self.ready = models
        self.cluster.loaded = models or self.cluster.loaded

    def abandon(self, models, reason):
        cluster = self.cluster
        if cluster.spec.serves == models and cluster.loaded not in (None, models):
            cluster.roll_backs.append(reason)
            cluster.update(**dict(cluster.loaded))
        return cluster.spec.serves != models

    def log(self, line):
        pass


class Cluster:
    """Plays the kernel for one serving job."""

    def __init__(self, engine, **fields):
        self.spec, self.loaded = ServeSpec(**{"name": "m", "model": "a@1"} | fields), None
        self.ended, self.flowing = False, True
        self.workers, self.roll_backs, self.gangs = [], [], {}
        self.serving = Serving(Models(), engine, self._jobs, cluster=None, outside=None)

    def _jobs(self, tenant):
        is_seen = not self.ended and tenant in (None, "default")
        return [("job-1", "default", self.spec)] * is_seen

    @property
    def load(self):
        return self.serving.deployments.by_job()["job-1"].pool.load

    def start_replica(self):
        assignment = Assignment(self)
        self.gangs[assignment] = asyncio.create_task(self.serving.runner.run(assignment))
        return assignment

    def update(self, **changes):
        self.spec = self.spec.model_copy(update=changes)

    async def ready(self):
        def caught_up():
            living = [each for each, task in self.gangs.items() if not task.done()]
            return sum(each.ready == self.spec.serves for each in living) == self.spec.replicas

        await until(caught_up)

    def chunks(self, name="m", tokens=3, stream=True, choices=1):
        spec = ChatSpec(model=name, messages=[{"role": "user", "content": "Hi"}], max_tokens=tokens)
        return self.serving.gateway.chat(Caller("", "default", Role.USER), spec, stream, choices)

    def ask(self, name="m", tokens=3, stream=False):
        """A task, whose result is the reply's words."""

        async def words():
            texts = [chunk.delta.text async for chunk in self.chunks(name, tokens, stream)]
            return "".join(texts).split()

        return asyncio.create_task(words())


@asynccontextmanager
async def serving(started=True, **fields):
    engine = create_engine(
        "sqlite://",
        poolclass=StaticPool,
        connect_args={"check_same_thread": False},
        isolation_level="AUTOCOMMIT",
    )
    token_usage.create(engine)
    cluster = Cluster(engine, **fields)
    try:
        if started:
            for _ in range(cluster.spec.replicas):
                cluster.start_replica()
            await cluster.ready()
        yield cluster
    finally:
        for worker in cluster.workers:
            await worker.stop()
        for task in cluster.gangs.values():
            task.cancel()
        await asyncio.gather(*cluster.gangs.values(), return_exceptions=True)
        engine.dispose()


async def ticks(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def until(condition, patience=10_000):
    for turn in range(2 * patience):
        if condition():
            return
        # Only storing usage takes real time, in a thread.
        await asyncio.sleep(0 if turn < patience else 0.001)
    raise AssertionError("the condition never held")


def in_a_loop(test):
    """Run an async test. Pytest still sees its arguments."""

    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(test(*arguments, **named))

    return run
