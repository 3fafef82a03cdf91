"""Jobs on machines that have joined, through the kernel and the scheduler alone."""

import random
from collections import Counter, defaultdict

import pytest

from myriad import InvalidInput
from myriad.specs.cluster import HoldSpec, NodeSpec
from myriad.specs.loading import load_cluster
from myriad_hwsim.faults import Action, Alarm, Event, Severity
from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.host import LOCAL_NODE, Host, NodeResources, Resources
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.views import placement_view
from myriad_kernel.drivers.ray.alarms import silence
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from tests.builders import GB, Hosted

LAB = {"name": "lab", "driver": "ray", "system": "dgx-h100"}
SIMULATED = {"name": "sim", "system": "dgx-h100", "chips": 16}
TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 8, "seq_len": 512, "steps": 5}


class Lab(Hosted):
    def __init__(self, pools=(LAB,), tenants=(), **nodes):
        spec = load_cluster({"pools": list(pools), "tenants": list(tenants)})
        state = ClusterState(
            spec, host=Host(NodeResources({LOCAL_NODE: Resources.of(4, 8 * GB, 0)}))
        )
        self.kernel, self.now_s, self.alarms, self.lost = (
            Kernel(state, Scheduler(state)),
            0.0,
            {},
            set(),
        )
        for name, chips in nodes.items():
            self.join(name, chips)

    @property
    def state(self):
        return self.kernel.state

    def run(self, chips=1, tenant="default", **fields):
        return self.submit_spec(
            {"kind": "command", "command": "x", "chips": chips} | fields, tenant
        )

    def tell(self, event):
        self.kernel.handle(event, self.now_s)

    def join(self, name, chips, devices=()):
        size = {"chips": chips, "cpus": 4 * chips, "memory": 100 * GB * chips}
        self.tell(w.NodeJoined("lab", NodeSpec(name=name, devices=tuple(devices), **size)))
        self.lost.discard(name)
        self._report_afresh()

    def lose(self, name):
        self.lost.add(name)
        self._report_afresh()

    def break_card(self, origin):
        self.alarms[origin] = Alarm(
            message_id=Event.XID, severity=Severity.CRITICAL, origin=origin, message="Xid 79",
            chips=0, action=Action.TAKE_OUT, xid=79,
        )  # fmt: skip
        self._report_afresh()

    def _report_afresh(self):
        inventory = self.state.inventory
        alarms = [inventory.renumbered(m.AlarmRaised("lab", it)) for it in self.alarms.values()]
        self.tell(m.TraysUp(inventory.all, tuple(alarms)))
        for name in sorted(self.lost):
            self.tell(m.TraysDown(inventory.find(name), self.now_s, f"node {name} was lost"))
        self.settle()

    def schedule(self):
        self.kernel.schedule(self.now_s)
        assert not any(
            map(self.kernel.scheduler.cache.backoff.has_failed, self.state.jobs.values())
        )
        self._check_devices()

    def _check_devices(self):
        holders = defaultdict(list)
        for job in self.state.jobs.values():
            for lease in (lease for lease in job.open_leases if lease.is_on_machines):
                assert sum(len(devices) for _, devices in lease.slots) == job.chips
                for node, devices in lease.slots:
                    for card in (f"{node}/card-{device}" for device in devices):
                        holders[card].append(job)
                        assert self.state.inventory.find(card) & self.state.chips_of[job.number]
                        is_bad = card in self.alarms or node in self.lost
                        assert not (is_bad and lease in job.working_leases), f"{job.id} on {card}"
        for card, jobs in holders.items():
            assert sum(job.spec.gpus or not job.tasks.shares_chip for job in jobs) <= 1, (
                f"{card} is overfull"
            )
            assert len({job.tenant for job in jobs}) == 1
        held = Counter(jobs[0].tenant for jobs in holders.values())
        assert held == +Counter(
            {n: a.leased.total() - a.leased["sim"] for n, a in self.state.accounts.items()}
        )


def slots(job):
    return [slot for lease in job.working_leases for slot in lease.slots]


def test_workers_run_on_the_machines_and_devices_that_are_leased():
    lab = Lab(gpu01=4, gpu02=4)
    job = lab.run(6)
    assert slots(job) == [("gpu02", (0, 1, 2, 3)), ("gpu01", (0, 1))]
    assert [each.tray for each in placement_view(job)] == ["lab/gpu02", "lab/gpu01"]
    assert slots(lab.run(2)) == [("gpu01", (2, 3))]
    assert lab.run(1).state == "pending"


def test_a_larger_machine_joins_under_a_running_job():
    lab = Lab(gpu01=2, gpu02=2)
    first, second, waiting = lab.run(2), lab.run(2), lab.run(2)
    lab.join("gpu03", 8)
    assert (slots(first), slots(second)) == ([("gpu01", (0, 1))], [("gpu02", (0, 1))])
    assert (slots(waiting), second.restarts) == ([("gpu03", (0, 1))], 0)
    assert (lab.state.inventory.count, lab.state.accounts["default"].spec.quota) == (12, 12)


def test_a_bad_card_takes_out_only_itself():
    lab = Lab(gpu01=4)
    struck, beside = lab.run(1), lab.run(1)
    lab.break_card("gpu01/card-0")
    assert (slots(struck), struck.restarts) == ([("gpu01", (2,))], 1)
    assert (slots(beside), beside.restarts) == ([("gpu01", (1,))], 0)


def test_a_job_outwaits_the_loss_of_its_machine():
    lab = Lab(gpu01=4)
    job = lab.run(4)
    lab.lose("gpu01")
    assert (job.state, "node gpu01 was lost" in job.reason) == ("pending", True)
    lab.join("gpu01", 4)
    assert (job.state, job.restarts) == ("running", 1)


def test_jobs_outwait_a_machine_that_comes_back_with_fewer_cards():
    lab = Lab(gpu01=4)
    begun, waiting = lab.run(4), lab.run(4)
    lab.lose("gpu01")
    lab.join("gpu01", 3)
    assert (begun.state, waiting.state, lab.run(3).state) == ("pending", "pending", "running")
    assert "has 3" in explain(lab.kernel.scheduler.cache, begun, lab.now_s).summary
    assert "has 3" in lab.kernel.scheduler.refusal(lab.state, waiting, lab.now_s).message
    lab.join("gpu02", 4)
    assert (begun.state, waiting.state) == ("running", "pending")


def test_workers_that_die_with_their_machine_are_not_held_against_the_job():
    lab = Lab(gpu01=4)
    job = lab.run(4)
    for _ in range(5):
        lab.tell(lab.state.inventory.renumbered(m.AlarmRaised("lab", silence("gpu01"))))
        lab.tell(w.Failed(job.working_leases[0].epoch, "its worker died.", may_pass=True))
        lab.join("gpu01", 4)
    assert (job.state, job.restarts) == ("running", 5)


def test_a_machine_is_drained_by_its_name():
    lab = Lab(gpu01=4, gpu02=4)
    job = lab.run(4)
    hold = lab.kernel.add_hold(HoldSpec(targets=("GPU01",), mode="drain"), 0.0)
    lab.settle()
    assert (slots(job)[0].node, hold.spec.targets) == ("gpu02", ("lab/GPU01",))
    with pytest.raises(InvalidInput, match="gpu02"):
        lab.kernel.add_hold(HoldSpec(targets=("lab/gpu2",)), 0.0)


def test_a_cordon_stays_with_its_card_when_cards_come_and_go():
    lab = Lab()
    lab.join("gpu01", 4, "ABCD")
    lab.kernel.add_hold(HoldSpec(targets=("GPU01/Card-2",)), 0.0)
    for cards, free in ("BCD", "BD"), ("ABD", "ABD"), ("CAB", "AB"):
        lab.kernel.take_writes()
        lab.join("gpu01", len(cards), cards)
        assert "".join(c for n, c in enumerate(cards) if lab.state.free(0.0) >> n & 1) == free
        assert lab.kernel.writes.holds == lab.state.holds


def test_a_waiting_job_names_the_machines_that_it_waits_for():
    lab = Lab(gpu01=4, gpu02=2)
    lab.lose("gpu01")
    refusal = lab.kernel.scheduler.refusal(lab.state, lab.run(4), lab.now_s)
    assert "no answer from gpu01." in refusal.message


def test_a_program_gets_a_layout_with_memory_to_spare_if_there_is_one():
    job = TRAIN | {"command": "x", "chips": 4, "global_batch": 16, "seq_len": 4096}
    tight = Lab([SIMULATED]).submit_spec(job)
    assert "Thin memory margin" in tight.running.plan.warnings[0]
    assert not Lab(gpu01=4).submit_spec(job).running.plan.warnings
    pinned = Lab(gpu01=4).submit_spec(job | {"layout": tight.running.plan.layout.model_dump()})
    assert pinned.running.plan.layout == tight.running.plan.layout


def test_real_jobs_go_to_machines_and_simulated_ones_do_not():
    lab = Lab([SIMULATED, LAB], gpu01=8)
    jobs = (
        lab.run(),
        lab.run(pool="sim"),
        lab.submit("gang", chips=1),
        lab.submit_spec(TRAIN | {"chips": 8}),
    )
    assert [next(job.shares())[1].pool for job in jobs] == ["lab", "sim", "sim", "sim"]
    for wrong, cause in (
        ({"pool": "lab"}, "only simulated"),
        ({"pools": ["lab", "sim"]}, "cannot span"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            lab.submit_spec(TRAIN | {"chips": 8} | wrong)


def test_a_job_goes_to_cores_only_if_it_says_so_or_there_is_nothing_else():
    machine = {"name": "big", "chips": 8, "cpus": 8, "memory": "8GB"}
    lab = Lab([{"name": "cores", "driver": "ray", "system": "cpu", "nodes": [machine]}, LAB])
    jobs = [lab.run()]
    lab.join("gpu01", 1)
    jobs += lab.run(), lab.run(), lab.run(requires="cpu")
    assert [[slot.node for slot in slots(job)] for job in jobs] == [["big"], ["gpu01"], [], ["big"]]


@pytest.mark.parametrize(
    ("nodes", "fields", "advice"),
    [
        ({}, {}, "myriad join ADDRESS --pool lab"),
        ({"a": 4}, {"chips": 5}, "at most 4 chips"),
        ({"a": 2, "b": 2, "c": 4}, {"chips": 8}, "at most 6"),
        ({"a": 4}, {"memory": "250GB"}, "Ask for 3 chips"),
        ({"a": 4}, {"cpus": 64}, "Lower its `cpus`"),
        ({"a": 4}, {"gpus": 2}, "as `chips`"),
        ({"a": 4}, {"gpus": 0.5, "chips": 2}, "only a job of one chip"),
        ({"a": 4}, {"gpu_memory": "100GB"}, "of a device"),
    ],
)
def test_a_job_that_no_machine_could_run_is_told_what_to_change(nodes, fields, advice):
    job = Lab(**nodes).run(**fields)
    assert (job.state, advice in job.reason) == ("rejected", True), job.reason


def test_a_shared_device_holds_only_what_its_memory_does():
    lab = Lab(gpu01=1)
    jobs = [lab.run(gpu_memory="20GB"), *(lab.run(gpus=0.1, gpu_memory="30GB") for _ in range(3))]
    assert [job.state for job in jobs] == ["running", "running", "running", "pending"]
    lab.finish(jobs[1])
    assert jobs[3].state == "running"


def test_a_devices_sharers_are_preempted_together():
    lab = Lab(gpu01=1)
    sharers, urgent = [lab.run(gpus=0.25) for _ in range(3)], lab.run(priority=5)
    lab.settle()
    assert (urgent.state, [job.preemptions for job in sharers]) == ("running", [1, 1, 1])


@pytest.mark.parametrize("seed", range(25))
def test_no_history_shows_a_device_to_two_jobs_that_did_not_ask_to_share_it(seed):
    draw, tenants = random.Random(seed), [{"name": name, "quota": 4} for name in "ab"]
    lab, sizes, jobs = Lab(tenants=tenants, n0=4), {"n0": 4}, []
    for _ in range(60):
        lab.now_s += 10
        act, node = draw.random(), draw.choice(list(sizes))
        if act < 0.5:
            size = draw.choice([{"gpus": 0.25}, {"gpus": 0.5}, {}, {"chips": 2}, {"chips": 6}])
            jobs.append(lab.run(tenant=draw.choice("ab"), priority=draw.randrange(2), **size))
        elif act < 0.75 and (running := [job for job in jobs if job.working_leases]):
            lab.finish(draw.choice(running))
        elif act < 0.82:
            name = f"n{draw.randrange(4)}"
            lab.join(name, sizes.setdefault(name, draw.choice([2, 4, 8])))
        elif act < 0.87:
            lab.lose(node)
        elif act < 0.92:
            lab.break_card(f"{node}/card-{draw.randrange(sizes[node])}")
        else:
            lab.settle()
    lab.alarms, lab.lost = {}, set()
    lab.join("n0", 4)
    while running := [job for job in jobs if job.working_leases]:
        lab.finish(running[0])
    assert not [(job.id, job.spec.chips, lab.why(job)) for job in jobs if not job.state.ended]
    assert (lab.state.leased, bool(lab.state.shared)) == (0, False)
