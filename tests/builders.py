"""Small builders, so that a test states only what matters. A node is a `dgx-h100` of 8 chips."""

from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.host import LOCAL_NODE, Host, NodeResources, Resources
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.records import Submission
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.simulated.host import TrayHost
from myriad_kernel.drivers.simulated.racks import Racks
from myriad_kernel.store.records import Store
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from tests.databases import open_database
from tests.invariants import check_host, check_invariants

MINUTE, HOUR, DAY = 60, 3600, 86400
GB = 10**9


def cluster(chips, system="dgx-h100", tenants=(), policy=None, **pool):
    pools = [{"name": "a", "system": system, "chips": chips, **pool}]
    return {"pools": pools, "tenants": list(tenants), "policy": policy}


def gang(name, chips, duration="1h", at=0, **fields):
    return {"at": at, "name": name, "kind": "gang", "chips": chips, "duration": duration, **fields}


def train(name, chips, model="llama3-8b", at=0, **fields):
    shape = {"global_batch": 64, "seq_len": 2048, "steps": 100}
    return (
        {"at": at, "name": name, "kind": "train", "model": model, "chips": chips} | shape | fields
    )


class Played(Replay):
    """A replay that checks every invariant after every event, and finds jobs by name."""

    def __init__(self, cluster, jobs, until=None, seed=0, **rest):
        super().__init__(load_scenario({"cluster": cluster, "jobs": jobs, **rest}), seed)
        self.go(until)

    def go(self, until=None):
        self.run(check_invariants, until_s=until)

    def __getitem__(self, name):
        (job,) = (job for job, _ in self.jobs if job.spec.name == name)
        return job

    def why(self, name):
        return explain(self.scheduler.cache, self[name], self.now_s)

    def domains(self, name):
        """The job's chips in each domain."""
        shares = [share for _, share in self[name].shares()]
        return {
            (share.pool, domain): count
            for share in shares
            for domain, count in share.counts_by(share.domain_chips).items()
        }

    def preempted(self):
        return sorted(job.spec.name for job, _ in self.jobs for _ in range(job.preemptions))


class Restartable(Played):
    """Stores every change, and can go on from the store alone, as a restarted server does."""

    def __init__(self, folder, **scenario):
        self.store, self._injected = Store(open_database(folder / "myriad.db")), []
        self.store.create(load_cluster(scenario["cluster"]))
        super().__init__(**scenario, until=0)

    def go(self, until=None):
        self.run(check_invariants, self._save, until_s=until)

    def inject(self, fault):
        self._injected.append(fault)
        super().inject(fault)

    def restart(self):
        state, now_s = self.store.load()[0], self.now_s
        self.scheduler = Scheduler(state, now_s)
        self.kernel = Kernel(state, self.scheduler)
        self.trays = TrayHost(state.inventory.all, lambda: Racks(state.inventory))
        booted = self.trays.boot([f for f in self._injected if f.repair_at_s > now_s], now_s)
        for order in self.kernel.orders_in_force(now_s):
            self.trays.obey(order, now_s)
        self.kernel.handle(booted, now_s)

    def _save(self, _replay, writes):
        self.store.save(self.state, writes, self.now_s)


class Hosted:
    """A server's kernel with four cores and 8 GB, whose stops are confirmed when a test says so."""

    expects_errors = False

    def __init__(self, chips=32, gpus=0, nodes=None, **fields):
        spec = load_cluster(cluster(chips, **fields))
        capacity = NodeResources(nodes or {LOCAL_NODE: Resources.of(4, 8 * GB, gpus)})
        self.state = ClusterState(spec, host=Host(capacity))
        self.kernel = Kernel(self.state, Scheduler(self.state))
        self.now_s = 0.0

    def submit(self, kind="command", tenant="default", **fields):
        work = {"command": "true"} if kind == "command" else {"model": "m@1"}
        usual = {"duration": "1000d"} if kind == "gang" else {"memory": GB, "cpus": 1} | work
        return self.submit_spec({"kind": kind} | usual | fields, tenant)

    def submit_spec(self, spec, tenant="default"):
        admission = self.kernel.admit(tenant, load_job(spec))
        job = self.kernel.submit(tenant, admission, Submission("test"), self.now_s)
        self.schedule()
        return job

    def schedule(self):
        self.kernel.schedule(self.now_s)
        check_host(self.state)
        failed = filter(self.kernel.scheduler.cache.backoff.has_failed, self.state.jobs.values())
        assert self.expects_errors or not any(failed), "the scheduler hit an error"

    def settle(self):
        self.schedule()
        for _ in range(100):
            if not (stops := [o for o in self.kernel.take_orders() if isinstance(o, m.StopRun)]):
                return
            for stop in stops:
                self.kernel.handle(
                    m.RunEnded(stop.epoch, self.now_s, m.Outcome.STOPPED), self.now_s
                )
                self.schedule()
        raise AssertionError("jobs go on stopping each other")

    def finish(self, job):
        self.kernel.handle(w.Finished(job.working_leases[0].epoch, ""), self.now_s)
        self.settle()

    def set_nodes(self, nodes):
        self.kernel.handle(w.Nodes(NodeResources(nodes)), self.now_s)
        self.settle()

    def why(self, job):
        return explain(self.kernel.scheduler.cache, job, self.now_s)
