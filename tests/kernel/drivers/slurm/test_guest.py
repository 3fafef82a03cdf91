"""How the driver treats a controller whose answers the tests give. No job ever starts here."""

import asyncio
import ssl
from dataclasses import replace
from itertools import count

import pytest

from myriad import Explanation, InvalidInput, PermissionDenied
from myriad.errors import Conflict
from myriad.resources import Cause, JobState
from myriad.specs.cluster import HoldSpec
from myriad.specs.loading import load_cluster
from myriad_kernel.api.cluster_views import node_views
from myriad_kernel.api.submitting import admit
from myriad_kernel.core.requests import Granted
from myriad_kernel.drivers.node.ray_cluster.tls import new_authority
from myriad_kernel.drivers.slurm import reasons, wire
from myriad_kernel.drivers.slurm.agent import SlurmAgent
from myriad_kernel.drivers.slurm.client import Slurm, SlurmDown, SlurmRefused
from myriad_kernel.drivers.slurm.work_dir import Contact, RequestFolder, Settings
from myriad_ops.cli.jobs.job_view import print_explanation
from tests.kernel.drivers import conformance
from tests.kernel.drivers.slurm.rig import QUICK, OnSlurm, Watched
from tests.kernel.drivers.slurm.scenarios import command, with_commands
from tests.kernel.drivers.slurm.test_reading import node


class Scripted(Watched):
    def __init__(self):
        super().__init__()
        # The name of each job in the queue, by its id.
        self.queue, self._ids = {1: "somebody-elses"}, count(2)

    async def answer(self, command, stdin):
        match command:
            case ("sbatch", *_):
                self.queue[id := next(self._ids)] = stdin.split("--job-name=")[1].split()[0]
                return f"{id}\n"
            case ("scancel", _, *ids):
                self.queue = {id: name for id, name in self.queue.items() if str(id) not in ids}
            case ("squeue", *_):
                return "".join(
                    f"{n}|{id}|PENDING|0|N/A||Priority\n" for id, n in self.queue.items()
                )
            case (*_, "nodes"):
                return node("n0") + node("n1")
        return ""

    def scripts(self):
        return [each[-1] for each in self.commands if each[0] == "sbatch"]


class Offline(OnSlurm):
    pace = replace(QUICK, soonest_s=0.02, usual_s=0.05, longest_backoff_s=0.1, pinned_s=0)

    def __init__(self, folder):
        super().__init__("gpu", folder / "work")
        self.slurm = Scripted()

    def prepare(self, folder):
        pass


def offline(check):
    def test(tmp_path):
        conformance.run(check, Offline(tmp_path), tmp_path)

    return test


def waits_because(site, number, words):
    request = site.store.job(number).request
    return request and request.refusal and words in request.refusal.message


@offline
async def test_many_jobs_cost_no_more_queries_than_one_and_are_cancelled_together(new_site):
    site = new_site()
    slurm = site.rig.slurm
    async with site.server() as controller:
        numbers = [await site.submit(command("true")) for _ in range(40)]
        await site.until(lambda: all(waits_because(site, n, "ahead of it") for n in numbers))
        await site.until(lambda: not any(controller.find(n).request.wanted for n in numbers))
        slurm.commands.clear()
        await site.until(lambda: slurm.count("squeue") >= 3)
        assert len(slurm.commands) <= 2 * slurm.count("squeue") + 1
        await controller.cancel([controller.find(number) for number in numbers], "test")
        await site.until(lambda: slurm.queue == {1: "somebody-elses"})
        assert slurm.count("scancel") == 1


@offline
async def test_an_sbatch_that_timed_out_but_went_through_is_not_repeated(new_site):
    site = new_site()
    slurm = site.rig.slurm

    def fail(command, text=""):
        if slurm.count("sbatch"):
            raise SlurmDown("Socket timed out on send/recv operation")
        return text

    slurm.after = fail
    async with site.server():
        number = await site.submit(command("true"))
        await site.until(lambda: waits_because(site, number, "Slurm does not answer: Socket"))
        slurm.queue[99] = slurm.queue[2]  # As from a server that was killed while its sbatch ran.
        slurm.after = lambda command, text: text
        await site.until(
            lambda: waits_because(site, number, "Slurm job 2") and 99 not in slurm.queue
        )
        assert slurm.count("sbatch") == 1


@offline
async def test_an_upgrade_under_a_running_server_does_not_flood_the_site_with_jobs(new_site):
    site = new_site()
    slurm = site.rig.slurm
    async with site.server() as controller:
        number = await site.submit(command("true"))
        await site.until(lambda: waits_because(site, number, "Slurm job 2"))
        folder = RequestFolder(
            site.rig.work_dir / site.rig.home, controller.find(number).request.number
        )
        folder.announce(2, "n0", Contact("99.0", 0, ["0"], [], [0], 0, {}))
        await site.until(lambda: waits_because(site, number, "another version"))
        await site.until(lambda: 2 not in slurm.queue)
        assert slurm.count("sbatch") == 1
    async with site.server():
        await site.until(lambda: waits_because(site, number, "Slurm job 3"))


@offline
async def test_a_controller_that_is_down_is_asked_ever_less_often(new_site):
    site, times_s = new_site(), []

    def fail(command):
        times_s.append(asyncio.get_running_loop().time())
        raise SlurmDown("Unable to contact slurm controller")

    async with site.server():
        site.rig.slurm.before = fail
        await site.until(lambda: len(times_s) > 4)
    assert times_s[4] - times_s[0] >= 0.02 + 0.04 + 0.08 + 0.1 - 0.01


@offline
async def test_at_the_sites_limit_on_waiting_jobs_they_wait_with_us(new_site):
    site = new_site()
    slurm = site.rig.slurm

    def limit(command):
        if command[0] == "sbatch" and len(slurm.queue) > 1:
            raise SlurmRefused("QOSMaxSubmitJobPerUserLimit; Job violates accounting/QOS policy")

    slurm.before = limit
    async with site.server() as controller:
        first, second = [await site.submit(command("true")) for _ in range(2)]
        await site.until(lambda: waits_because(site, second, "takes no more of this user's jobs"))
        await controller.cancel([controller.find(first)], "test")
        await site.until(lambda: waits_because(site, second, "ahead of it"))
        assert "--nodelist" not in slurm.scripts()[-1]


@offline
async def test_a_drained_node_is_called_so(new_site):
    site = new_site()
    answer = site.rig.slurm.answer

    async def with_one_drained(command, stdin):
        if command[-1] == "nodes":
            return node("n0", State="IDLE+DRAIN") + node("n1")
        return await answer(command, stdin)

    site.rig.slurm.answer = with_one_drained
    async with site.server() as controller:
        await site.until(lambda: controller.state.health.alarms)
        assert [each.state for each in node_views(controller.state, {}, 0.0)] == ["drained", "up"]


@offline
async def test_jobs_wait_for_a_drained_partition(new_site):
    site = new_site()

    def drained(command):
        if command[0] == "sbatch":
            raise SlurmRefused("Required partition not available (inactive or drain)")

    site.rig.slurm.before = drained
    async with site.server():
        number = await site.submit(command("true"))
        await site.until(lambda: waits_because(site, number, "inactive or drain"))
        site.rig.slurm.before = lambda command: None
        await site.until(lambda: waits_because(site, number, "ahead of it"))


@offline
async def test_a_new_priority_keeps_a_jobs_place_and_a_new_time_limit_asks_again(new_site):
    site = new_site()
    async with site.server() as controller:
        job = controller.find(await site.submit(command("true")))
        await site.until(lambda: waits_because(site, job.number, "Slurm job 2"))
        for change in ({"priority": 1}, {"time_limit": 60.0}):
            admission = admit(controller, "default", job.spec.model_copy(update=change))
            controller.kernel.update(job, admission, "test", controller.clock.now_s)
            assert bool(job.request) == ("priority" in change)
            await controller.commit()
        await site.until(lambda: list(site.rig.slurm.queue) == [1, 3])


@offline
async def test_a_job_waits_for_a_cordoned_node_and_never_starts_on_it(new_site):
    site = new_site()
    async with site.server() as controller:
        kernel, now_s = controller.kernel, controller.clock.now_s
        job = controller.find(await site.submit(command("true", controller.state.inventory.count)))
        await site.until(lambda: waits_because(site, job.number, "Slurm job 2"))
        hold = kernel.add_hold(HoldSpec(targets=("a/n1",)), now_s)
        controller.handle(Granted(job.request.number, ("n0", "n1")))
        await site.until(lambda: list(site.rig.slurm.queue) == [1])
        await controller.commit()
        assert (job.state, job.attempts, job.request) == ("pending", 0, None)
        refusal = kernel.scheduler.refusal(controller.state, job, controller.clock.now_s)
        assert hold.id in refusal.message
        kernel.remove_hold(hold)
        await controller.commit()
        await site.until(lambda: waits_because(site, job.number, "Slurm job 3"))


@offline
async def test_where_no_job_may_be_changed_a_pinned_one_is_replaced(new_site):
    site = new_site()
    slurm = site.rig.slurm

    def forbid(command):
        if "update" in command:
            raise SlurmRefused("Access/permission denied")

    slurm.before = forbid
    async with site.server():
        await site.submit(command("true"))
        await site.until(lambda: list(slurm.queue) == [1, 3])
        assert ["--nodelist" in script for script in slurm.scripts()] == [True, False]


@offline
async def test_a_job_that_was_requeued_is_cancelled_once_it_waits_again(new_site):
    site = new_site()
    slurm = site.rig.slurm
    async with site.server():
        await site.submit(command("true"))
        await site.until(lambda: 2 in slurm.queue)
        slurm.after = lambda command, text: text.replace("|2|PENDING|0|", "|2|COMPLETING|1|")
        await site.until(lambda: 3 in slurm.queue)
        slurm.after = lambda command, text: text.replace("|2|PENDING|0|", "|2|PENDING|1|")
        await site.until(lambda: list(slurm.queue) == [1, 3])


@offline
async def test_the_script_asks_for_what_the_job_and_its_tenant_say(new_site):
    site = new_site(tenants=[{"name": "default", "account": "physics", "qos": "low"}])
    async with site.server() as controller:
        await site.submit(command("true", 2, time_limit="90s"))
        await site.submit(command("true", 2, cpus=3, memory="1GiB"))
        await site.until(lambda: len(site.rig.slurm.scripts()) == 2)
        share, own = (set(script.split()) for script in site.rig.slurm.scripts())
        assert {"--account=physics", "--qos=low", "--gres=gpu:2", "--time=0-00:02:00"} < share
        assert {"--cpus-per-task=16", "--mem=2000M"} < share
        assert {"--cpus-per-task=3", "--mem=1152M"} < own
        moved = controller.state.spec.pools[0].model_copy(update={"work_dir": "/elsewhere"})
        with pytest.raises(Conflict, match="in Slurm's queue"):
            controller.kernel.reconfigure(
                controller.state.spec.model_copy(update={"pools": (moved,)})
            )


@offline
async def test_only_a_tenant_without_a_sandbox_chooses_its_own_account(new_site):
    tenants = [{"name": name, "account": "physics", "quota": 2} for name in ("default", "guest")]
    trusted = {"allow_commands": ["default", "guest"], "allow_unsandboxed": ["default"]}
    site = new_site(tenants=tenants, **trusted)
    env = {
        "SLURM_JOB_ACCOUNT": "grant",
        "SLURM_JOB_QOS": "a --hold",
        "SLURM_JOB_CONSTRAINTS": "a|b",
    }
    async with site.server():
        for tenant in "default", "guest":
            await site.submit(command("true", 2, env=env), tenant=tenant)
        await site.until(lambda: len(site.rig.slurm.scripts()) == 2)
        own, guests = sorted(site.rig.slurm.scripts(), key=lambda script: "grant" not in script)
        assert {"--account=grant", "--constraint=a|b"} < set(own.split()) and "hold" not in own
        assert "--account=physics" in guests and "constraint" not in guests


@offline
async def test_a_planned_job_that_must_wait_asks_for_few_switches(new_site):
    site = new_site()
    busy = "".join(node(f"n{n}", GresUsed="gpu:h100:8(IDX:0-7)") for n in range(4))
    leaves = "SwitchName=a Level=0 Nodes=n[0-1]\nSwitchName=b Level=0 Nodes=n[2-3]\n"
    answers = {"nodes": busy, "topology": leaves}
    site.rig.slurm.after = lambda command, text: answers.get(command[-1], text)
    planned = {"kind": "train", "model": "llama3-8b", "global_batch": 16, "seq_len": 4096}
    planned["steps"] = 100_000
    site = new_site(pools=[site.rig.pool | {"oversubscription": 8}])
    async with site.server() as controller:
        site.driver.tasks.kinds["train"] = site.scripts
        await site.submit(command("true", 16) | planned)
        await site.until(site.rig.slurm.scripts)
        (script,) = site.rig.slurm.scripts()
        assert "--switches=1@" in script and "--nodelist" not in script
        assert controller.state.occupied.bit_count() == 32


@offline
async def test_a_work_dir_that_cannot_be_used_or_a_pool_with_no_nodes_rejects_the_job(new_site):
    site = new_site()
    site.rig.work_dir.touch()
    async with site.server() as controller:
        assert "work_dir" in (await site.settled(await site.submit(command("true")))).reason
        site.rig.slurm.after = lambda command, text: ""
        await site.until(lambda: not controller.state.inventory.count)
        job = await site.settled(await site.submit(command("true")))
        assert job.state == "rejected" and "Slurm has listed no node" in job.reason


@offline
async def test_an_image_needs_a_pool_with_containers_and_a_trusted_tenant(new_site):
    for pool, error in (({}, InvalidInput), ({"containers": "pyxis"}, PermissionDenied)):
        site = with_commands(
            new_site,
            pools=[
                {
                    "name": "a",
                    "driver": "slurm",
                    "system": "dgx-h100",
                    "partition": "gpu",
                    "work_dir": "/w",
                }
                | pool
            ],
        )
        site.rig.slurm.queue.clear()
        async with site.server():
            with pytest.raises(error, match="image"):
                await site.submit(command("true", image="/x.sif"))


@pytest.mark.parametrize("field", ["partition", "gres", "work_dir"])
@pytest.mark.parametrize("text", ["/a\n#SBATCH --x", "/a b", "/a%j", "/a,b", "/$(x)", "-x"])
def test_no_field_of_a_pool_can_add_to_a_directive(field, text):
    pool = {"name": "a", "driver": "slurm", "system": "dgx-h100", "work_dir": "/w"}
    with pytest.raises(InvalidInput, match=field):
        load_cluster({"pools": [pool | {field: text}]})


def test_slurms_commands_get_no_key_and_no_override_from_the_environment(tmp_path):
    (tmp_path / "sbatch").write_text("#!/bin/sh\n/usr/bin/env >&2; exit 1\n")
    (tmp_path / "sbatch").chmod(0o700)
    given = {"PATH": str(tmp_path), "MYRIAD_TOKEN": "a", "SBATCH_QOS": "b", "NCCL_DEBUG": "c"}
    with pytest.raises(SlurmRefused, match="NCCL_DEBUG=c") as refusal:
        asyncio.run(Slurm(given).submit(""))
    assert "TOKEN" not in str(refusal.value) and "SBATCH" not in str(refusal.value)


@pytest.mark.parametrize(
    ("site_says", "verdict", "error"),
    [
        ("Give a time limit, and try again", "Unspecified error", SlurmRefused),
        ("This account is temporarily closed", "Access/permission denied", SlurmRefused),
        ("Welcome", "Socket timed out on send/recv operation", SlurmDown),
        ("Welcome", "Rate limit exceeded, please retry momentarily", SlurmDown),
    ],
)
def test_a_sites_refusal_is_never_taken_for_an_outage(tmp_path, site_says, verdict, error):
    lines = f"sbatch: error: {site_says}\nsbatch: error: Batch job submission failed: {verdict}"
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\necho '{lines}' >&2; exit 1\n")
    (tmp_path / "sbatch").chmod(0o700)
    with pytest.raises(error, match=f"{site_says}; {verdict}"):
        asyncio.run(Slurm({"PATH": str(tmp_path)}).submit(""))


def test_a_job_without_an_image_gets_no_password_of_a_registry(tmp_path):
    (folder := RequestFolder(tmp_path, 1)).create("", Settings("cuda", 2, "apptainer"))
    given = {"SLURM_JOB_ID": "1", "SLURMD_NODENAME": "n0", "NCCL_DEBUG": "a"}
    agent = SlurmAgent(folder, given | {"APPTAINER_DOCKER_PASSWORD": "b"})
    assert agent._contact(1).environment == {"NCCL_DEBUG": "a"}


def test_an_agent_answers_only_to_the_holder_of_its_key(tmp_path):
    for name in ("ours", "another"):
        (tmp_path / name).write_text(new_authority())
    keyless = ssl.create_default_context(cafile=tmp_path / "ours")
    keyless.check_hostname, calls = False, []
    other = wire.tls_context(tmp_path / "another", False)
    other.load_verify_locations(tmp_path / "ours")

    async def answer(method, arguments):
        calls.append(method)

    async def main():
        tls = wire.tls_context(tmp_path / "ours", True)
        serve = lambda *streams: wire.serve(*streams, "n0", answer)  # noqa: E731
        async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:

            async def call(name, context):
                streams = await asyncio.open_connection(
                    *server.sockets[0].getsockname(), ssl=context
                )
                await (connection := wire.Connection(*streams)).call(name, ())
                connection.close()

            for context in (keyless, other):
                with pytest.raises(OSError):
                    await call("theirs", context)
            await call("ours", wire.tls_context(tmp_path / "ours", False))

    asyncio.run(main())
    assert calls == ["ours"]


@pytest.mark.parametrize("cause", [Cause.QUEUE, Cause.DEPENDENCY, Cause.BUDGET])
def test_why_gives_no_count_of_the_jobs_ahead_outside_myriads_queue(capsys, cause):
    refusal = reasons.waiting(7, "Priority").model_copy(update={"cause": cause})
    print_explanation(
        Explanation.model_construct(job_id="job-1", state=JobState.PENDING, refusal=refusal)
    )
    printed = capsys.readouterr().out
    assert "Slurm job 7" in printed and "jobs ahead" not in printed
