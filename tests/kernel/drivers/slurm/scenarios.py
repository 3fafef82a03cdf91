"""Real commands on real Slurm. Each has a partition of two nodes with eight GPUs to itself."""

import asyncio
import hashlib
import os
import re

import pytest

from benchmarks.support.slurm_lab import slurm
from myriad import Conflict
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.api.job_changes import extend
from myriad_kernel.drivers.slurm.client import SlurmDown, SlurmRefused
from myriad_kernel.drivers.tasks.command import CommandRunner
from myriad_modelbuilder.scheduler.explanation import explain
from tests.servers import UNSANDBOXED

# It saves its work when told to stop, and succeeds when it finds that.
RESUMES = """
[ -e saved ] && exit 0
trap 'trap "" TERM; sleep 0.3; echo saving; touch saved; exit 0' TERM
touch began; while :; do sleep 0.2; done
"""
WAITS = "touch began$RANK; until [ -e go ]; do sleep 0.1; done; "


def with_commands(new_site, **cluster):
    site = new_site(**{"allow_commands": ["default"]} | cluster)
    site.secrets, site.registered = SecretStore(site.folder / "secrets"), site.folder / "nothing"
    site.commands = CommandRunner(
        lambda: site.store.spec(),
        None,
        lambda tenant, mount: (mount, site.registered),
        site.secrets,
        [site.folder],
    )
    return site


def command(text, chips=8, **fields):
    return {"kind": "command", "command": text, "chips": chips, **fields}


def folder(site, number):
    return site.controller.folders.work(f"job-{number}")


def log(site, number):
    return site.controller.folders.logs.read(f"job-{number}", 0).text


def history(site, number):
    return " ".join(event.message for event in site.store.events(number, 0, 99))


async def begun(site, fields, *marks):
    number = await site.submit(fields)
    await site.until(
        lambda: (
            site.store.job(number).state.ended
            or all((folder(site, number) / mark).exists() for mark in marks or ["began"])
        )
    )
    assert site.store.job(number).state == "running", site.store.job(number).reason
    return number


async def slurm_shows(site, *states):
    while (seen := site.rig.jobs()) != list(states):
        assert len(seen) <= len(states), seen
        pairs = zip(seen, states, strict=False)
        assert all(was == wanted or was.endswith("ING") for was, wanted in pairs), seen
        await asyncio.sleep(0.3)


def occupy(site, node, gpus):
    """As another user would."""
    where = f"--partition={site.rig.partition}", f"--nodelist={site.rig.partition}-{node}"
    options = "--parsable", "--output=/dev/null", "--time=60", f"--gres=gpu:{gpus}"
    return slurm("sbatch", *where, *options, "--wrap=sleep 3600")


async def a_job_that_reaches_slurms_time_limit_fails_though_it_exits_with_0(new_site):
    site = with_commands(new_site)
    async with site.server():
        number = await begun(site, command(RESUMES))
        slurm("scontrol", "update", f"JobId={site.rig.jobs('%i')[0]}", "EndTime=now+10")
        job = await site.settled(number)
        assert (job.state, job.attempts, "time limit" in job.reason) == ("failed", 1, True)
        assert site.rig.jobs() == ["TIMEOUT"] and (folder(site, number) / "saved").exists()


async def ranks_share_a_folder_and_get_slurms_devices_and_no_key_of_the_servers(new_site):
    site = with_commands(new_site)
    site.secrets.write("default", "KEY", "hunter22")
    site.registered = site.folder / hashlib.sha256(b"rows\n").hexdigest()
    site.registered.write_text("rows\n")
    neighbours = [occupy(site, node, 3) for node in (0, 1)]
    text = f'echo "$KEY $CUDA_VISIBLE_DEVICES $(cat /mnt/d.jsonl)$OTHER"; ls {site.rig.work_dir}/*'
    hostile = {"env": {"A": "\n#SBATCH --exclusive\n$(touch x)"}, "secrets": ["KEY"]}
    async with site.server() as controller:
        await site.until(lambda: controller.state.occupied.bit_count() == 6)
        number = await site.submit(command(text, 5, mounts=[{"dataset": "d"}], **hostile))
        assert (await site.settled(number)).state == "succeeded", log(site, number)
        assert log(site, number) == "*** 3,4,5,6,7 rows\njobs\n"
        (script,) = (each[-1] for each in site.rig.slurm.commands if each[0] == "sbatch")
        assert not any(word in script for word in ("exclusive", "touch", "echo", "hunter"))
        assert (
            slurm("squeue", "-h", "-o", "%T", "-j", ",".join(neighbours)).split() == ["RUNNING"] * 2
        )
        slurm("scancel", *neighbours)

        both = "touch $RANK; until [ -e 0 -a -e 1 ]; do sleep 0.1; done; cat $MYRIAD_SETUP/made"
        number = await site.submit(command(both, 16, setup="echo once >> made"))
        assert (await site.settled(number)).state == "succeeded", log(site, number)
        assert log(site, number).count("once") == 2 and log(site, number).count("the setup") == 1
        assert folder(site, number).is_relative_to(site.rig.work_dir)
        resumed = await site.submit(command("rm 0 1", resume_from=f"job-{number}"))
        assert (await site.settled(resumed)).state == "succeeded"
        assert (folder(site, number) / "0").exists() and "It is Slurm job" in history(site, number)
        await slurm_shows(site, "COMPLETED", "COMPLETED", "COMPLETED")
        requests = site.rig.work_dir / site.rig.home / "requests"
        await site.until(lambda: not os.listdir(requests))  # noqa: PTH208
        place = folder(site, number)
        controller.folders.delete(f"job-{number}")
        assert not place.exists() and "job-2" not in controller.folders.job_ids()


async def a_job_whose_nodes_were_taken_is_unpinned_in_place_and_says_why_it_waits(new_site):
    site, taken = with_commands(new_site), []

    def be_quicker(command):
        if command[0] == "sbatch" and not taken:
            taken.extend(occupy(site, node, 8) for node in (0, 1))

    site.rig.slurm.before = be_quicker
    async with site.server() as controller:
        job = controller.find(number := await site.submit(command("true", time_limit="5m")))
        (wanted,) = job.request.wanted
        await site.until(lambda: not job.request.wanted and job.request.start_unix_s)
        await site.until(lambda: "Resources" in job.request.refusal.message)
        why = explain(controller.kernel.scheduler.cache, job, controller.clock.now_s)
        assert "waits for running jobs to free enough nodes" in why.summary
        assert 3000 < (why.estimated_start_s - why.time_s) / controller.clock.speed < 3700
        slurm("scancel", taken[1 - int(wanted[-1])])
        job = await site.settled(number)
        assert (job.state, site.rig.slurm.count("sbatch")) == ("succeeded", 1)
        assert site.rig.jobs("%N") != [wanted]


async def a_preempted_job_saves_its_work_and_runs_again(new_site):
    site = with_commands(new_site)
    async with site.server():
        number = await begun(site, command(RESUMES))
        where = "--partition=urgent", f"--nodelist={site.rig.jobs('%N')[0]}", "--gres=gpu:8"
        urgent = slurm("sbatch", "--parsable", *where, "--output=/dev/null", "--wrap=true")
        job = await site.settled(number)
        slurm("scancel", "--quiet", urgent)
        assert (job.state, job.attempts, job.preemptions) == ("succeeded", 2, 1)
        assert site.rig.jobs()[0] == "PREEMPTED" and "saving" in log(site, number)


async def a_job_that_loses_a_node_runs_again_elsewhere(new_site):
    site = with_commands(new_site)
    async with site.server() as controller:
        number = await begun(site, command(f"[ $MYRIAD_RESTARTS = 1 ] && exit 0; {RESUMES}"))
        site.rig.break_tray(site, f"a/{site.rig.jobs('%N')[0]}")
        job = await site.settled(number)
        assert (job.state, job.attempts, job.restarts) == ("succeeded", 2, 1)
        assert site.rig.jobs()[0] == "NODE_FAIL" and "lost a node" in history(site, number)
        await site.until(lambda: controller.state.health.alarms)
        assert "a fan" in next(iter(controller.state.health.alarms.values())).alarm.message


async def a_job_that_slurm_requeues_is_asked_for_anew(new_site):
    site = with_commands(new_site, **UNSANDBOXED)
    async with site.server():
        number = await begun(site, command(RESUMES))
        slurm("scontrol", "update", f"JobId={site.rig.jobs('%i')[0]}", "Requeue=1")
        slurm("scontrol", "requeue", site.rig.jobs("%i")[0])
        job = await site.settled(number)
        assert (job.state, job.attempts, "requeued" in history(site, number)) == (
            "succeeded",
            2,
            True,
        )
        await slurm_shows(site, "CANCELLED", "COMPLETED")


async def scancel_cancels_a_job_that_runs_or_waits_and_our_cancel_gives_grace(new_site):
    site = with_commands(new_site)
    async with site.server() as controller:
        running = await begun(site, command(RESUMES))
        ours = await begun(site, command(RESUMES))
        waiting, withdrawn = await site.submit(command("true")), await site.submit(command("true"))
        await slurm_shows(site, "RUNNING", "RUNNING", "PENDING", "PENDING")
        await controller.cancel([controller.find(withdrawn)], "test")
        await slurm_shows(site, "RUNNING", "RUNNING", "PENDING", "CANCELLED")
        for place in (2, 0):
            slurm("scancel", site.rig.jobs("%i")[place])
        await controller.cancel([controller.find(ours)], "test")
        for number in (running, waiting):
            job = await site.settled(number)
            assert (job.state, "outside Myriad" in job.reason) == ("cancelled", True)
        await site.settled(ours)
        assert "saving" in log(site, ours) and "saving" in log(site, running)
        await slurm_shows(site, "CANCELLED", "COMPLETED", "CANCELLED", "CANCELLED")


async def a_job_that_slurm_kills_for_memory_fails(new_site):
    """The lab has no cgroups, so the kill is real and Slurm's word for it is put in."""
    site = with_commands(new_site)
    site.rig.slurm.after = lambda _, text: re.sub("CANCELLED|FAILED", "OUT_OF_MEMORY", text)
    async with site.server():
        number = await begun(site, command(RESUMES))
        slurm("scancel", "--signal=KILL", "--full", site.rig.jobs("%i")[0])
        job = await site.settled(number)
        assert (job.state, job.attempts, "out of memory" in job.reason) == ("failed", 1, True)


async def a_sites_refusal_and_an_agent_that_cannot_start_reject_the_job(new_site):
    site = with_commands(new_site)
    async with site.server():
        job = await site.settled(await site.submit(command("true", time_limit="3d")))
        assert job.state == "rejected" and "Slurm refused it: Requested time limit" in job.reason

        def spoil_the_key(command):
            for key in site.rig.work_dir.glob(f"{site.rig.home}/requests/*/key.pem"):
                key.write_text("-")

        site.rig.slurm.before = spoil_the_key
        job = await site.settled(await site.submit(command("true")))
        assert job.state == "rejected" and "Myriad did not start on its nodes" in job.reason


async def jobs_that_end_with_no_server_free_their_nodes_and_keep_their_outcome(new_site):
    """By the time that a server is back, `squeue` has forgotten them."""
    site = with_commands(new_site)
    site.secrets.write("default", "KEY", "hunter22")
    reports = """echo '{"step": 7, "loss": 2.5}' >> $MYRIAD_REPORT_FILE; echo late $KEY"""
    endings = {8: reports, 16: "[ $RANK = 0 ] && sleep 3600; exit 3"}
    jobs = []
    for chips, text in endings.items():
        site.rig.slurm.after = lambda command, text: text
        async with site.server():
            marks = [f"began{rank}" for rank in range(chips // 8)]
            number = await begun(site, command(WAITS + text, chips, secrets=["KEY"]), *marks)
        (folder(site, number) / "go").touch()
        await slurm_shows(site, *["COMPLETED"] * number)
        saved = [path.read_bytes() for path in site.rig.work_dir.glob(f"{site.rig.home}/req*/*/*")]
        assert saved and not any(b"hunter22" in each for each in saved)
        site.rig.slurm.after = lambda command, text: "" if command[0] == "squeue" else text
        async with site.server():
            jobs.append(await site.settled(number))
    assert [(job.state, job.attempts, job.exit_status) for job in jobs] == [
        ("succeeded", 1, 0),
        ("failed", 1, 3),
    ]
    assert jobs[0].metrics["loss"] == 2.5 and "late ***" in log(site, 1)


async def a_job_that_was_cancelled_or_forgotten_with_no_server_is_not_taken_for_a_success(new_site):
    site = with_commands(new_site)
    async with site.server():
        cancelled, forgotten = [await begun(site, command(RESUMES)) for _ in range(2)]
    slurm("scancel", *site.rig.jobs("%i"))
    await slurm_shows(site, "CANCELLED", "CANCELLED")
    hidden = f"|{site.rig.jobs('%i')[1]}|CANCELLED|"
    site.rig.slurm.after = lambda _, text: "\n".join(x for x in text.split("\n") if hidden not in x)
    async with site.server():
        assert (await site.settled(cancelled)).state == "cancelled"
        job = await site.settled(forgotten)
        assert (job.state, job.attempts) == ("succeeded", 2)
        assert "no longer says how" in history(site, forgotten) and "saving" in log(site, cancelled)


async def a_server_that_dies_before_it_hears_from_sbatch_finds_its_job_and_goes_on(new_site):
    site, died = with_commands(new_site), asyncio.Event()

    def die(command, text):
        if command[0] == "sbatch":
            died.set()
            raise asyncio.CancelledError
        return text

    def be_down(command):
        raise SlurmDown("Unable to contact slurm controller")

    site.rig.slurm.after = die
    async with site.server():
        number = await site.submit(command(WAITS + "echo once"))
        await died.wait()
    site.rig.slurm.after = lambda command, text: text
    async with site.server():
        await site.until(lambda: (folder(site, number) / "began0").exists())
    site.rig.slurm.before = be_down
    async with site.server():
        (folder(site, number) / "go").touch()
        job = await site.settled(number)
    assert (job.state, job.attempts, log(site, number)) == ("succeeded", 1, "once\n")
    assert site.rig.slurm.count("sbatch") == len(site.rig.jobs()) == 1


# Slurm looks at time limits only twice a minute, so that one goes first.
async def a_time_limit_is_extended_as_far_as_slurm_allows(new_site):
    def refuse(command):
        if "update" in command:
            raise SlurmRefused("Access/permission denied")

    site, admin = with_commands(new_site), Caller("admin", "default", Role.ADMIN)
    async with site.server() as controller:
        number = await begun(site, command(WAITS, time_limit="1h"), "began0")
        await extend(controller, controller.state.jobs[number], 7200, admin)
        site.rig.slurm.before = refuse  # The lab's only user is an operator.
        with pytest.raises(Conflict, match="Only its operators"):
            await extend(controller, controller.state.jobs[number], 9000, admin)
        site.rig.slurm.before = lambda command: None
        assert (site.rig.jobs("%l"), site.store.job(number).spec.time_limit) == (["2:00:00"], 7200)
        (folder(site, number) / "go").touch()
        await site.settled(number)


SCENARIOS = [
    a_job_that_reaches_slurms_time_limit_fails_though_it_exits_with_0,
    ranks_share_a_folder_and_get_slurms_devices_and_no_key_of_the_servers,
    a_job_whose_nodes_were_taken_is_unpinned_in_place_and_says_why_it_waits,
    a_preempted_job_saves_its_work_and_runs_again,
    a_job_that_loses_a_node_runs_again_elsewhere,
    a_job_that_slurm_requeues_is_asked_for_anew,
    scancel_cancels_a_job_that_runs_or_waits_and_our_cancel_gives_grace,
    a_job_that_slurm_kills_for_memory_fails,
    a_sites_refusal_and_an_agent_that_cannot_start_reject_the_job,
    jobs_that_end_with_no_server_free_their_nodes_and_keep_their_outcome,
    a_job_that_was_cancelled_or_forgotten_with_no_server_is_not_taken_for_a_success,
    a_server_that_dies_before_it_hears_from_sbatch_finds_its_job_and_goes_on,
    a_time_limit_is_extended_as_far_as_slurm_allows,
]
