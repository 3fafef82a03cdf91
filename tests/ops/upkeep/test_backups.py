import os
import random
import resource
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from myriad import Conflict, InvalidInput, MyriadError, NotFound
from myriad.home import Home
from myriad_ops.server import assembly
from myriad_ops.server.ownership import owned
from myriad_ops.upkeep import archive, backup, listing
from myriad_ops.upkeep.backup import back_up
from myriad_ops.upkeep.restore import restore
from myriad_ops.upkeep.schema import CHAINS
from tests.ops.access.ports import settings_for
from tests.ops.upkeep import homes
from tests.ops.upkeep.homes import add_blob, contents, rewritten, sql, write
from tests.servers import myriad

KEPT = ("registry/secret.key", "jobs/logs/job-1.log", "jobs/work/job-2/a b/点.pt", "systems/s.yaml")
KEPT += ("secrets/vision/API_KEY",)
LEFT_OUT = ("ray/token", "apps/a/app.py", "registry/uploads/half", "registry/blobs/orphan")
ADD_JOB = "INSERT INTO jobs (number, tenant, state, settled, record) VALUES (?, 'a', '', ?, '')"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    home = homes.new_home(tmp_path_factory.mktemp("pristine"))
    for name in (*KEPT, *LEFT_OUT):
        write(home.root / name, name)
    add_blob(home, "weights")
    return home


@pytest.fixture
def home(pristine, tmp_path):
    return Home(shutil.copytree(pristine.root, tmp_path / "home?#%20"))


@pytest.fixture
def file(home, tmp_path):
    back_up(home, tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


@pytest.fixture
def empty(tmp_path):
    return Home(tmp_path / "new" / "home")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def refusal(home, file):
    with pytest.raises(MyriadError) as refused:
        restore(home, file)
    assert not home.root.parent.exists()
    return refused.value


def test_a_home_comes_back_without_its_caches_and_stays_private(home, file, empty):
    restore(empty, file)
    before, after = contents(home.root), contents(empty.root)
    blob = "registry/blobs/" + sql(empty.database, "SELECT digest FROM registry_files")[0][0][7:]
    assert after.keys() == {*KEPT, blob, "token", "myriad.db", "lock"}
    assert all(after[name] == before[name] for name in (*KEPT, blob, "token"))
    assert (mode(file), mode(empty.root), mode(empty.token_file)) == (0o600, 0o700, 0o600)
    assert sorted(path.name for path in file.parent.iterdir()) == [file.name, home.root.name, "new"]


def test_every_place_in_a_home_is_either_kept_or_left_out_on_purpose():
    places = {getattr(archive.LAYOUT, n) for n, it in vars(Home).items() if type(it) is property}
    made_at_start = {"address", "lock", "ray", "apps", "term"}
    assert {place.parts[0] for place in places - set(archive.KEPT)} <= made_at_start


def test_a_knowledge_base_is_copied_with_its_log_and_without_what_is_uncommitted(home, empty):
    base = write(home.knowledge_folder / "vision" / "notes.db", "")
    with closing(sqlite3.connect(base, isolation_level=None)) as writer:
        writer.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1);"
            "BEGIN; INSERT INTO t VALUES (2);"
        )
        back_up(home, home.root / "backup.zip")
    restore(empty, home.root / "backup.zip")
    assert contents(empty.knowledge_folder).keys() == {"vision/notes.db"}
    assert sql(empty.knowledge_folder / "vision/notes.db", "SELECT n FROM t") == [(1,)]


def test_a_jobs_links_and_pipes_are_not_followed(home, empty, tmp_path):
    work, secret = home.jobs_folder / "work/job-2", write(tmp_path / "outside/secret", "secret")
    (work / "file").symlink_to(secret)
    (work / "folder").symlink_to(secret.parent)
    os.mkfifo(work / "pipe")
    write(work / "run.sh", "true").chmod(0o755)
    write(work / os.fsdecode(b"caf\xe9"), "")
    _, problems = back_up(home, tmp_path / "backup.zip")
    restore(empty, tmp_path / "backup.zip")
    restored = empty.jobs_folder / "work/job-2"
    assert sorted(path.name for path in restored.iterdir()) == ["a b", "file", "folder", "run.sh"]
    assert (restored / "file").readlink() == secret
    with zipfile.ZipFile(tmp_path / "backup.zip") as saved:
        assert b"secret" not in map(saved.read, saved.namelist())
    assert mode(empty.jobs_folder / "work/job-2/run.sh") == 0o700
    assert ["not UTF-8" in problem for problem in problems] == [True]


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_jobs_folder_keeps_its_links_empty_folders_and_times(home, empty, tmp_path, has_ended):
    sql(home.database, ADD_JOB, 2, has_ended)
    work, times_ns = home.jobs_folder / "work/job-2", {"step-9": 10**18, "step-10": 11 * 10**17}
    for name, time_ns in times_ns.items():
        for path in (write(work / name / "weights", name), work / name):
            os.utime(path, ns=(time_ns, time_ns))
    (work / "empty/inner").mkdir(parents=True)
    links = {"latest": "step-10", "best": work / "step-9", "empty/lost": "nowhere"}
    links["base"] = write(home.jobs_folder / "work/job-1/weights", "base")
    for name, target in links.items():
        (work / name).symlink_to(target)
    write(home.jobs_folder / "unclaimed/ab/job-7/weights", "unclaimed")
    assert myriad(home.root, "backup", tmp_path / "backup.zip").returncode == 0
    shutil.rmtree(home.root)
    assert myriad(empty.root, "restore", tmp_path / "backup.zip").returncode == 0

    work = empty.jobs_folder / "work/job-2"
    read = [(work / name).read_text() for name in ("latest/weights", "best/weights", "base")]
    assert read == ["step-10", "step-9", "base"]
    assert (work / "empty/inner").is_dir() and (work / "empty/lost").is_symlink()
    for name, time_ns in times_ns.items():
        assert {(work / each).stat().st_mtime_ns for each in (name, f"{name}/weights")} == {time_ns}
    assert (empty.jobs_folder / "unclaimed/ab/job-7/weights").exists()


def test_nothing_is_restored_through_a_link(file, empty, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    link = {"jobs/work/job-2/out": str(outside)}
    inside = "jobs/work/job-2/out/inner"
    for more in (
        {"files": {inside: b""}, "links": link},
        {"folders": {inside: 0}, "links": link},
        {"folders": {"jobs/work/job-2/out": 0}, "links": link},
        {"links": link | {inside: "anywhere"}},
    ):
        assert "both a file and a folder" in str(refusal(empty, rewritten(file, **more)))
    for name in ("jobs/work/job-3", "jobs/logs/job-3/log", "secrets/speech", "registry/blobs/a"):
        forged = rewritten(file, links={name: str(outside)})
        assert "not in a job's folder" in str(refusal(empty, forged))
    for target in ("", "a\0b"):
        forged = rewritten(file, links=dict.fromkeys(link, target))
        assert refusal(empty, forged).reason == "DAMAGED_BACKUP"
    assert not list(outside.iterdir())


def test_a_folder_that_becomes_a_link_during_a_backup_still_restores(home, empty, monkeypatch):
    take, work = backup.snapshot, home.jobs_folder / "work/job-2"

    def snapshot_amid_a_rename(database, copy):
        take(database, copy)
        (work / "a b").rename(work / "new")
        (work / "a b").symlink_to("new")

    monkeypatch.setattr(backup, "snapshot", snapshot_amid_a_rename)
    back_up(home, home.root / "backup.zip")
    restore(empty, home.root / "backup.zip")
    assert (empty.jobs_folder / "work/job-2/a b/点.pt").exists()


@pytest.mark.parametrize("opens_before", range(12))
def test_a_job_that_swaps_a_folder_for_a_link_gets_nothing_from_outside(
    home, tmp_path, monkeypatch, opens_before
):
    work, outside = home.jobs_folder / "work/job-2", tmp_path / "outside"
    write(work / "swapped/token", "its own")
    write(outside / "token", "another's")
    write(outside / "another's name", "")
    opens = iter(range(1000))

    def racing(call):
        def swap_first(path, *arguments, **options):
            is_the_jobs = "jobs/work" in str(path) or "dir_fd" in options
            if is_the_jobs and next(opens) == opens_before:
                (work / "swapped").rename(tmp_path / "aside")
                (work / "swapped").symlink_to(outside)
            return call(path, *arguments, **options)

        return swap_first

    with monkeypatch.context() as patch:
        for name in ("open", "scandir"):
            patch.setattr(os, name, racing(getattr(os, name)))
        back_up(home, tmp_path / "backup.zip")
    assert (work / "swapped").is_symlink()
    with zipfile.ZipFile(tmp_path / "backup.zip") as saved:
        assert not [name for name in saved.namelist() if b"another's" in saved.read(name)]


def test_a_folder_of_too_many_files_is_named_and_the_rest_is_saved(home, empty, monkeypatch):
    monkeypatch.setattr(archive, "_LARGEST_MANIFEST_BYTES", 10_000)
    for number in range(100):
        write(home.jobs_folder / f"work/job-1/{number}.jpg", "")
    _, (problem,) = back_up(home, home.root / "backup.zip")
    restore(empty, home.root / "backup.zip")
    assert problem.startswith("jobs/work/job-1 is left out") and "100 files" in problem
    assert contents(empty.jobs_folder / "work").keys() == {"job-2/a b/点.pt"}


def test_what_a_job_has_locked_is_named_and_the_rest_is_saved(home, empty, tmp_path, monkeypatch):
    work = home.jobs_folder / "work/job-2"
    for name in ("locked.txt", "locked/inner.txt"):
        write(work / name, "")

    def refusing(allowed):
        def call(path, *arguments, **options):
            if Path(str(path)).stem == "locked":  # No mode keeps root out.
                raise PermissionError(13, "Permission denied", os.fspath(path))
            return allowed(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("open", "scandir"):
            patch.setattr(os, name, refusing(getattr(os, name)))
        _, problems = back_up(home, tmp_path / "backup.zip")
    restore(empty, tmp_path / "backup.zip")
    assert contents(empty.jobs_folder / "work/job-2").keys() == {"a b/点.pt"}
    assert ["locked" in problem for problem in problems] == [True, True]


def test_secrets_that_an_admin_has_linked_in_are_saved(home, empty, tmp_path):
    (home.secrets_folder / "speech").symlink_to(write(tmp_path / "vault/KEY", "k").parent)
    back_up(home, tmp_path / "backup.zip")
    restore(empty, tmp_path / "backup.zip")
    assert contents(empty.secrets_folder / "speech") == {"KEY": b"k"}


def test_what_the_server_deletes_around_the_snapshot_is_still_whole(home, empty, monkeypatch):
    take, (old,) = backup.snapshot, home.registry_folder.glob("blobs/[0-9a-f]*")
    brief = iter(["brief", "briefer"])

    def snapshot_amid_deletions(database, copy):
        blob = (text := next(brief, None)) and add_blob(home, text)
        take(database, copy)
        shutil.rmtree(home.jobs_folder / "work", ignore_errors=True)
        if blob:
            homes.remove_blob(home, blob)
        else:
            homes.remove_blob(home, old)

    monkeypatch.setattr(backup, "snapshot", snapshot_amid_deletions)
    assert back_up(home, home.root / "backup.zip")[1] == []
    restore(empty, home.root / "backup.zip")
    assert sql(empty.database, "SELECT digest FROM registry_files") == [(f"sha256:{old.name}",)]
    assert (empty.registry_folder / "blobs" / old.name).read_text() == "weights"
    assert (empty.root / "jobs/work/job-2/a b/点.pt").exists()


def test_more_files_than_can_be_held_open_are_all_saved(home, tmp_path, monkeypatch):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    monkeypatch.setattr(listing, "_SPARE_DESCRIPTORS", most - 2)
    blobs = {f"registry/blobs/{add_blob(home, str(n)).name}" for n in range(5)}
    manifest, problems = back_up(home, tmp_path / "backup.zip")
    assert (problems, manifest.files.keys() >= {*blobs, *KEPT}) == ([], True)


def test_a_damaged_home_is_saved_as_far_as_it_can_be_and_the_damage_is_named(home, tmp_path):
    lost, rotten = add_blob(home, "lost"), add_blob(home, "rotten")
    lost.unlink()
    rotten.write_text("rotted")
    manifest, problems = back_up(home, tmp_path / "backup.zip")
    named = {Path(problem.split()[0]).name for problem in problems}
    assert (named, manifest.files.keys() >= set(KEPT)) == ({lost.name, rotten.name}, True)
    done = myriad(home.root, "backup", tmp_path / "nightly.zip")
    assert (done.returncode, lost.name in done.stderr) == (1, True)
    assert (tmp_path / "nightly.zip").exists()


def test_a_backup_replaces_only_a_backup_and_only_when_it_is_whole(home, file, monkeypatch):
    for target in (home.database, home.root, home.root / "no/such.zip"):
        with pytest.raises(InvalidInput):
            back_up(home, target)
    with pytest.raises(NotFound, match="nothing to back up"):
        back_up(Home(file.parent / "other"), file)
    back_up(home, file)
    before = contents(file.parent)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MyriadError, match=r"No backup was made.*No space"):
        back_up(home, file)
    assert contents(file.parent) == before


def test_a_backup_that_is_cut_short_or_altered_is_refused_unless_nothing_in_it_changed(file, empty):
    whole, rng, bad = file.read_bytes(), random.Random(0), file.with_name("bad.zip")
    for length in (0, len(whole) - 1, *rng.sample(range(len(whole)), 20)):
        bad.write_bytes(whole[:length])
        assert isinstance(refusal(empty, bad), InvalidInput)
    restore(empty, file)
    expected, refused = contents(empty.root), 0
    for at in rng.sample(range(len(whole)), 60):
        shutil.rmtree(empty.root.parent, ignore_errors=True)
        bad.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        try:
            restore(empty, bad)
            assert contents(empty.root) == expected
        except InvalidInput:
            assert not empty.root.parent.exists()
            refused += 1
    assert refused > 30


def test_files_that_differ_from_the_manifest_are_refused(file, empty):
    with zipfile.ZipFile(file) as backed_up:
        members = {name: backed_up.read(name) for name in backed_up.namelist()}
    cases = {
        "does not match its digest": members | {"token": "myriad_forged\n"},
        "larger than it should be": members | {"token": "x" * 10**6},
        "not those of its manifest": members | {"systems/more.yaml": ""},
        "manifest is wrong": members | {archive.MANIFEST: "[]"},
        "not a Myriad backup": {"holiday.jpg": ""},
    }
    for message, changed in cases.items():
        assert message in str(refusal(empty, homes.zipped(file.with_name("bad.zip"), changed)))
    for database in (
        b"text" * 99,
        members["myriad.db"].replace(b"CREATE TABLE", b"CREATE T\xffBLE"),
    ):
        assert "does not open" in str(refusal(empty, rewritten(file, {"myriad.db": database})))
    assert "Cannot read" in str(refusal(empty, file.parent))


def test_a_path_that_leads_elsewhere_or_cannot_be_made_is_refused(file, empty, tmp_path):
    astray = "../out", "jobs/../../out", f"{tmp_path}/out", "jobs//a", "ray/token", "knowledge"
    problems = dict.fromkeys([*astray, "token/a", f"jobs/{'a' * 256}"], "is no place in a home")
    problems |= {"jobs/logs": "both a file and a folder", "jobs" + "/a" * 1500: "over 1,024 bytes"}
    for name, problem in problems.items():
        refused = refusal(empty, rewritten(file, {name: b""}))
        assert isinstance(refused, InvalidInput) and problem in str(refused)
    assert not list(tmp_path.rglob("out"))


def test_a_folder_that_is_too_deep_is_named_and_the_rest_is_saved(home, empty, tmp_path):
    write(home.jobs_folder / "work/job-2" / "/".join(["deeper"] * 200) / "file", "")
    _, problems = back_up(home, tmp_path / "backup.zip")
    restore(empty, tmp_path / "backup.zip")
    assert ["too long" in problem for problem in problems] == [True]
    assert contents(empty.jobs_folder / "work/job-2").keys() == {"a b/点.pt"}


def test_no_backup_is_made_that_could_not_be_restored(home, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_LARGEST_MANIFEST_BYTES", 500)
    with pytest.raises(MyriadError, match="files are too many"):
        back_up(home, tmp_path / "backup.zip")
    assert not (tmp_path / "backup.zip").exists()


def test_only_an_empty_home_is_restored(home, file, empty):
    before = contents(home.root)
    with pytest.raises(Conflict, match="not empty"):
        restore(home, file)
    assert contents(home.root) == before
    with owned(empty), pytest.raises(Conflict, match="already running"):
        restore(empty, file)
    write(empty.root / ".restoring/token", "from a restore that was killed")
    restore(empty, file)
    assert empty.token_file.read_text() == home.token_file.read_text()


def test_every_chain_of_migrations_is_checked(home):
    tables = sql(home.database, "SELECT name FROM sqlite_master WHERE sql LIKE '%version_num %'")
    assert {name for (name,) in tables} == CHAINS.keys()


@pytest.mark.parametrize("table", [*CHAINS, "later_layer_version"])
def test_a_newer_schema_is_refused_and_left_as_it_is(table, home, file, empty, monkeypatch):
    monkeypatch.setattr(assembly, "configure_logs", lambda: None)
    # The other chains are behind, and must not be brought up to date on the way to the refusal.
    for (name,) in sql(home.database, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        sql(home.database, f"DROP TABLE IF EXISTS {name}")
    sql(home.database, f"CREATE TABLE {table} AS SELECT '9999' AS version_num")
    shutil.rmtree(home.systems_folder)
    before = home.database.read_bytes()

    assert refusal(empty, rewritten(file, {"myriad.db": before})).reason == "NEWER_SCHEMA"
    with pytest.raises(Conflict, match="written by a newer Myriad"):
        assembly.serve(settings_for(home.root), solvers=None)
    assert home.database.read_bytes() == before
    assert sql(home.database, "SELECT name FROM sqlite_master") == [(table,)]


def test_a_newer_format_is_refused(file, empty):
    assert "newer Myriad" in str(refusal(empty, rewritten(file, format=archive.FORMAT + 1)))
