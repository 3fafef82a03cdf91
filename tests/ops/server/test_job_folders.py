"""What a job writes stays, and what goes into its folder arrives whole."""

import asyncio
import json
import os
import random
import zipfile

import pytest

from myriad import AsyncClient, Conflict, InvalidInput, NotFound, Overloaded, PermissionDenied
from tests.ops.server.commands import command, contents, output, pulled, run, started, write
from tests.servers import MIXED, eventually, gang, myriad, write_yaml

SAVE = "mkdir -p ckpt/empty; echo weights > ckpt/model.pt; ln -s $PWD/ckpt latest"
SAVED = {"ckpt/model.pt": "weights\n", "latest": "-> ckpt"}


@pytest.mark.parametrize(
    ("ending", "fields", "state"),
    [
        ("true", {}, "succeeded"),
        ("exit 3", {}, "failed"),
        ("sleep 600", {"time_limit": 5}, "failed"),
    ],
)
def test_the_folder_stays_however_the_job_ends(admin, tmp_path, ending, fields, state):
    job = run(admin, f"{SAVE}; {ending}", **fields)
    assert (job.state, job.folder_bytes) == (state, 8)
    assert pulled(admin, job, tmp_path) == SAVED
    assert (tmp_path / "ckpt/empty").is_dir()


def test_pull_and_delete_from_the_command_line(server, admin, tmp_path):
    job, home = run(admin, f"{SAVE}; echo said"), server.home.root
    done = myriad(home, "pull", job.id, "latest/model.pt", "--out", tmp_path / "one", "--json")
    assert json.loads(done.stdout)["files"] == 1
    assert contents(tmp_path / "one") == {"model.pt": "weights\n"}
    assert pulled(admin, job, tmp_path / "part", "latest") == {"latest/model.pt": "weights\n"}
    assert "At its top is 'ckpt', 'latest'" in myriad(home, "pull", job.id, "nonesuch").stderr

    assert "frees 13 B" in myriad(home, "delete", job.id).stdout
    assert (output(admin, job), admin.job(job.id).folder_bytes) == ("", 0)
    with pytest.raises(NotFound, match="has been deleted"):
        admin.pull(job.id, out=tmp_path / "gone")
    with pytest.raises(NotFound, match="only commands and fine-tunes"):
        admin.pull(admin.submit(gang()).id, out=tmp_path / "gone")
    assert not (tmp_path / "gone").exists()


def test_a_running_job_can_be_pulled_and_not_deleted(server, admin, tmp_path):
    job = started(admin, SAVE)

    async def pull():
        address, token = admin.cluster().address, server.home.token_file.read_text()
        async with AsyncClient(address, token) as client:
            return await client.pull(job.id, out=tmp_path)

    assert (asyncio.run(pull()).size_bytes, contents(tmp_path)) == (8, SAVED)
    with pytest.raises(Conflict, match="Cancel it first"):
        admin.delete(job.id)


def test_a_pull_overwrites_nothing_unasked_and_writes_through_no_link(admin, tmp_path):
    job = run(admin, "mkdir d; echo same > a; echo theirs > b; echo x > c; echo x > d/e")
    out = write(tmp_path / "out", {"a": "same\n", "b": "edited\n"})
    (out / "d").symlink_to(write(tmp_path / "elsewhere", {"f": ""}))
    with pytest.raises(Conflict, match=r"out/d', '.*out/b' here"):
        admin.pull(job.id, out=out)
    assert (contents(out)["b"], contents(out)["c"]) == ("edited\n", "x\n")
    admin.pull(job.id, out=out, overwrite=True)
    assert contents(out) == {"a": "same\n", "b": "theirs\n", "c": "x\n", "d/e": "x\n"}
    assert contents(tmp_path / "elsewhere") == {"f": ""}


def test_many_files_large_ones_and_odd_names_arrive_and_a_broken_pull_resumes(
    server, admin, tmp_path
):
    job, rng = run(admin, "mkfifo pipe"), random.Random(0)
    folder = server.home.jobs_folder / "work" / job.id
    write(folder, {f"d{n % 7}{'.x' * (n % 2)}/{n}": "x" * (n % 3) for n in range(2100)})
    for name in (b"big", b"d1/caf\xe9 \n", b"z" * 255):
        (folder / os.fsdecode(name)).write_bytes(rng.randbytes(3_000_000))
    steps = []

    def hang_up(step):
        if step.done_bytes:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        admin.pull(job.id, out=tmp_path, progress=hang_up)
    admin.pull(job.id, out=tmp_path, progress=steps.append)
    (folder / "pipe").unlink()
    assert contents(tmp_path) == contents(folder)
    assert (steps[0].done_bytes, steps[-1].done_bytes) == (2 * 2**20, steps[-1].total_bytes)


def test_nothing_outside_the_folder_is_pulled_and_only_by_its_tenants_users(
    server, admin, tmp_path
):
    job = run(admin, "ln -s ../../../token key; chmod -R a-w .")
    assert pulled(admin, job, tmp_path) == {"key": "-> ../../../token"}
    for path in ("key", "../../../token", "/etc/passwd"):
        with pytest.raises(InvalidInput, match="leads out of"):
            admin.pull(job.id, path, out=tmp_path)
    for holder, error in (("default", "viewer"), PermissionDenied), (("vision", "user"), NotFound):
        with server.client(token=admin.tokens.create(*holder).token) as other:
            for attempt in (other.pull, other.delete):
                with pytest.raises(error):
                    attempt(job.id)
    admin.delete(job.id)
    assert server.home.token_file.exists()


def test_resume_from_begins_with_a_copy_under_the_new_files(admin, tmp_path):
    first = run(admin, f"{SAVE}; echo old > train.py")
    files = [str(write(tmp_path, {"train.py": "new\n"}) / "train.py")]
    blocker = admin.submit(command("sleep 600", cpus=8))
    second = admin.submit(
        command("echo more >> latest/model.pt", resume_from=first.id, files=files)
    )
    with pytest.raises(Conflict, match=f"{second.id} has yet to resume"):
        admin.delete(first.id)
    for source, problem in ((blocker.id, "is running"), (10**9, "has no job")):
        with pytest.raises(InvalidInput, match=problem):
            admin.submit(command("true", resume_from=source))
    with pytest.raises(InvalidInput, match="tenant vision has no job"):
        admin.submit(command("true", resume_from=first.id, tenant="vision"))

    admin.cancel(blocker.id)
    changed = {"ckpt/model.pt": "weights\nmore\n", "train.py": "new\n"}
    assert pulled(admin, admin.wait(second.id), tmp_path / "second") == SAVED | changed
    assert pulled(admin, first, tmp_path / "first") == SAVED | {"train.py": "old\n"}
    admin.delete(first.id)
    with pytest.raises(InvalidInput, match="has no folder"):
        admin.submit(command("true", resume_from=first.id))


def test_a_later_attempt_keeps_what_the_job_made_of_its_files(admin, tmp_path):
    files = [str(write(tmp_path, {"state": "0\n"}) / "state")]
    job = started(admin, "echo 1 >> state", files=files, cpus=8)
    run(admin, "true", priority=1)
    eventually(lambda: output(admin, job).count("up") == 2)
    assert pulled(admin, job, tmp_path / "out") == {"state": "0\n1\n1\n"}


def test_folders_keep_their_tree_and_honour_gitignore(admin, tmp_path):
    kept = {"src/pkg/a.py": "a", "src/pkg/.gitignore": "!keep.pt\n", "src/pkg/keep.pt": "k"}
    kept |= {"src/run.sh": "echo ran", "data/rows": "named, though ignored"}
    ignored = {"src/big.pt": "", "src/build/out": "", "src/pkg/.git/HEAD": "", ".git/HEAD": ""}
    rules = {".gitignore": "\ufeff*.pt\r\n/src/build/\r\ndata/\r\n"}
    repo = write(tmp_path / "repo", kept | ignored | rules | {"tools/.env": "e"})
    (repo / "src/run.sh").chmod(0o755)
    spec = command("src/run.sh", files=["src/", "data", "tools/.env"])
    job = admin.wait(admin.submit(write_yaml(repo / "job.yaml", spec)).id)
    assert output(admin, job) == "ran\n"
    assert pulled(admin, job, tmp_path / "out") == kept | {".env": "e"}
    assert admin.submit(repo / "job.yaml", validate_only=True).spec.files == job.spec.files

    whole = admin.submit(write_yaml(repo / "job.yaml", command("true", files=["."])))
    names = pulled(admin, admin.wait(whole.id), tmp_path / "whole").keys()
    assert names == kept.keys() - {"data/rows"} | {".gitignore", "job.yaml", "tools/.env"}


def test_a_folder_that_cannot_be_sent_says_why(admin, tmp_path):
    write(tmp_path, {"all/.gitignore": "*", "all/a": "", "loop/a": "", "dangling/a": ""})
    (tmp_path / "loop/self").symlink_to(".")
    (tmp_path / "dangling/b").symlink_to("nowhere")
    for name, why in (
        ("all", "leaves out all"),
        ("loop", "link to a folder"),
        ("dangling", "/b: No"),
    ):
        with pytest.raises(InvalidInput, match=why):
            admin.submit(command("true", files=[str(tmp_path / name)]))


@pytest.mark.parametrize(
    ("member", "method"), [("../escape", zipfile.ZIP_STORED), ("bomb", zipfile.ZIP_DEFLATED)]
)
def test_another_clients_zip_unpacks_only_within_bounds(admin, tmp_path, member, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr(member, "0" * 10_000)
    sent = admin.submit(command("true", files=[str(tmp_path / "a.zip")]), validate_only=True)
    job = run(admin, "true", files={"src/": sent.spec.files["a.zip"]})
    assert (job.state, job.reason[:11]) == ("failed", "Files: src/")


def test_folders_count_against_storage(admin, tmp_path):
    """With a tenant of its own, since other tests on this server store things too."""
    tenants = [*MIXED["tenants"], {"name": "thrifty", "storage": "5MB"}]
    admin.apply_cluster(MIXED | {"tenants": tenants, "allow_commands": ["thrifty"]})
    job = run(admin, "head -c 6000000 /dev/zero > big; sleep 600", tenant="thrifty")
    assert (job.state, job.folder_bytes) == ("failed", 6_000_000)
    assert "of its 5 MB" in job.reason
    with pytest.raises(Overloaded, match="myriad delete"):
        admin.submit(command("true", tenant="thrifty"))
    admin.delete(job.id)
    assert run(admin, "true", tenant="thrifty").state == "succeeded"


def test_sparse_files_and_hard_links_count_for_what_they_take(admin):
    job = run(admin, "truncate -s 1T sparse; head -c 8192 /dev/urandom > a; ln a b")
    assert job.folder_bytes == 8192
    admin.delete(job.id)


def test_a_long_log_keeps_its_start_and_its_end(admin):
    script = "echo first; yes 0123456789012345678901234567890é | head -c 102000000; echo Traceback"
    job = run(admin, f"{script}; exit 1")
    text = output(admin, job)
    assert text.startswith("first\n0123") and text.endswith("é\nTraceback\n")
    assert 40 * 10**6 < len(text.encode()) < 64.1 * 10**6
    (gap,) = set(text.splitlines()) - {"first", "Traceback", "0123456789012345678901234567890é"}
    assert gap == "[48 MB of output is left out here.]"
    assert admin.delete(job.id).freed_bytes > 40 * 10**6


def test_a_progress_bar_shows_before_its_line_ends(admin):
    job = admin.submit(command("while :; do printf '\\rstep 1'; sleep 0.2; done"))
    text = eventually(lambda: output(admin, job), wall_s=60)
    admin.cancel(job.id)
    assert set(text.split("\r")) <= {"", "step 1", "step 1\n"}


def test_secrets_reach_the_command_and_no_call_shows_them(server, admin):
    with pytest.raises(InvalidInput, match="myriad secret set JOB_KEY"):
        admin.submit(command("true", secrets=["JOB_KEY"]))
    admin.secrets.set("JOB_KEY", "hf_swordfish")
    job = run(admin, 'echo "$JOB_KEY ${#JOB_KEY}"', secrets=["JOB_KEY"], env={"PLAIN": "marlin"})
    assert (output(admin, job), job.spec.env) == ("*** 12\n", {"PLAIN": "marlin"})
    stored = [server.log, *server.home.root.glob("myriad.db*")]
    assert not any(b"swordfish" in path.read_bytes() for path in stored)
    with server.client(token=admin.tokens.create("default", "viewer").token) as viewer:
        assert viewer.job(job.id).spec.env == {"PLAIN": "(hidden)"}
        assert "marlin" not in str(viewer.jobs())

    blocker = admin.submit(command("sleep 600", cpus=8))
    waiting = admin.submit(command("true", secrets=["JOB_KEY"]))
    admin.secrets.delete("JOB_KEY")
    admin.cancel(blocker.id)
    assert "JOB_KEY is not among your secrets" in admin.wait(waiting.id).reason
