"""What a command can and cannot reach, under the real bubblewrap."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from myriad.errors import InvalidInput, PermissionDenied
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.drivers.node import launch, sandbox
from myriad_kernel.drivers.node.hardware.devices import Device, Machine
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.sandbox import Mount, Sandbox
from myriad_kernel.drivers.node.supervision import cgroups
from myriad_kernel.drivers.tasks.mounts import sandbox_for
from tests.builders import cluster
from tests.kernel.drivers.ranks import finished


@pytest.fixture
def site(tmp_path):
    """A home with two jobs' folders, and a folder of data beside it."""
    for name in ("home/token", "home/job-1/own", "home/job-2/theirs", "data/a/rows", "other/rows"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    return tmp_path


def run(site, line, *mounts, allocation=None):
    confined = Sandbox(mounts, (site / "home",))
    return finished(site / "home/job-1", line, allocation, sandbox=confined)


def those_that(test, paths):
    return f"for path in {' '.join(map(str, paths))}; do {test} 2>/dev/null && echo $path; done; :"


def test_it_reads_only_its_own_and_the_systems_files(site, monkeypatch):
    # Even what the node's PATH names does not show what is private within it.
    monkeypatch.setenv("PATH", str(site), prepend=os.pathsep)
    hidden = [site / "home/token", site / "home/job-2"]
    assert run(site, those_that("test -e $path", [*hidden, "own"]))[1] == ["own"]
    monkeypatch.undo()
    assert run(site, those_that("test -e $path", [site / "data", "/usr"]))[1] == ["/usr"]


def test_the_users_home_shows_nothing_but_myriads_python(site, monkeypatch):
    (site / "data/a/python").mkdir()
    monkeypatch.setattr(sandbox, "_find_software", sandbox._find_software.__wrapped__)
    monkeypatch.setattr(sandbox, "_users_home", lambda: site / "data")
    packages = *sandbox.python_packages(), site / "data/a/python", site / "data"
    monkeypatch.setattr(sandbox, "python_packages", lambda: packages)
    monkeypatch.setenv("PATH", str(site / "data/a"), prepend=os.pathsep)
    line = f"python -c 'import myriad' && ls {site}/data/a"
    assert run(site, line)[1] == ["python"]


def test_of_the_systems_settings_it_gets_what_every_user_may_read(tmp_path):
    for name, mode in {"hosts": 0o644, "key": 0o640}.items():
        (tmp_path / "ssl").mkdir(exist_ok=True)
        (tmp_path / "ssl" / name).touch()
        (tmp_path / "ssl" / name).chmod(mode)
    (tmp_path / "ssl").chmod(0o755)
    assert sandbox._not_for_everybody(tmp_path) == (tmp_path / "ssl/key",)


def test_it_writes_only_to_its_own_folders_and_its_tmp_goes_with_it(site):
    name = f"probe-{site.name}"
    folders = [".", "/tmp", "/dev/shm", "/", "/dev"]
    assert run(site, those_that(f"touch $path/{name}", folders))[1] == folders[:3]
    assert run(site, those_that("test -w $path", ["/usr", "/etc", Path(os.__file__)]))[1] == []
    assert run(site, those_that(f"test -e $path/{name}", folders))[1] == ["."]


def test_it_sees_and_signals_no_process_but_its_own(site):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        line = f"kill {other.pid} 2>/dev/null || echo unknown; kill -9 1; echo /proc/[0-9]*"
        ending, lines = run(site, line)
        assert (ending.status, lines, other.poll()) == (0, ["unknown", "/proc/1 /proc/2"], None)


def test_it_has_the_files_of_its_own_devices_alone(site, monkeypatch):
    (folder := site / "dev").mkdir()
    for name in ("nvidia0", "nvidia1", "nvidiactl"):
        (folder / name).touch()
    monkeypatch.setattr(launch, "_DEVICE_FILES", folder)
    cards = tuple(Device(f"GPU-{n}", files=(f"{folder}/nvidia{n}",)) for n in range(2))

    def seen(allocation):
        return run(site, f"ls {folder} 2>/dev/null; :", allocation=allocation)[1]

    machine = Machine("lab", cards, (0,), 10**9, ("CUDA_VISIBLE_DEVICES",))
    assert seen(Allocation(grant=machine.grant([1]))) == ["nvidia1", "nvidiactl"]
    assert seen(Allocation(grant=Machine("lab", (Device("0"),), (0,), 10**9).grant([0]))) == []
    assert seen(Allocation()) == []


def test_a_mount_is_read_only_unless_it_is_writable(site):
    data = site / "data"
    line = "cat /in/rows; touch /in/new 2>/dev/null || echo refused"
    assert run(site, line, Mount(data / "a", Path("/in"), False, data))[1] == [
        "data/a/rows",
        "refused",
    ]
    run(site, line, Mount(data / "a", Path("/in"), True, data))
    assert (data / "a/new").exists()


def test_neither_a_link_nor_a_wide_mount_leads_to_what_was_not_allowed(site):
    data, home = site / "data", site / "home"
    (data / "out").symlink_to(site / "other")
    (data / "in").symlink_to("a")
    line = those_that("test -e $path", ["/m/in/rows", "/m/out/rows", "/m/home/token", "/m/other"])
    assert run(site, line, Mount(data, Path("/m"), False, data))[1] == ["/m/in/rows"]
    assert run(site, line, Mount(site, Path("/m"), False, site))[1] == ["/m/other"]
    refused = {
        "is a link that leads out of": Mount(data / "out", Path("/m"), False, data),
        "No such file or directory": Mount(data / "gone", Path("/m"), False, data),
        "is private": Mount(home / "job-2", Path("/m"), False, site),
        "cannot be writable": Mount(site, Path("/m"), True, site),
        "overlaps /usr": Mount(data, Path("/usr/share"), False, data),
        "Choose another `at`": Mount(data, home / "job-1/data", False, data),
    }
    for problem, mount in refused.items():
        ending, lines = run(site, "echo ran", mount)
        assert (problem in ending.error, lines) == (True, []), ending


def test_a_registered_models_links_become_files(site):
    (site / "home/model").mkdir()
    (site / "home/model/config.json").symlink_to("../job-2/theirs")
    mount = Mount(site / "home/model", Path("/mnt/tiny"))
    assert run(site, "cat /mnt/tiny/config.json", mount)[1] == ["home/job-2/theirs"]


def test_a_missing_or_refused_bubblewrap_says_what_to_do(site, monkeypatch):
    assert asyncio.run(sandbox.problem()) == ""
    (site / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (site / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(site), prepend=os.pathsep)
    ending, lines = run(site, "echo ran")
    assert ("No permissions. It needs user namespaces" in ending.error, lines) == (True, [])
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    error = run(site, "echo ran")[0].error
    assert "apt install bubblewrap" in error and "--no-sandbox" in error


def test_the_cluster_file_decides_who_may_mount_what():
    allowed = ["/data", {"path": "/data/a", "writable": True, "tenants": "a"}]
    fields = {"allow_commands": ["b"], "allow_unsandboxed": ["b"], "allow_mounts": allowed}
    spec = load_cluster(cluster(8, tenants=[{"name": "a"}, {"name": "b"}]) | fields)

    def ask(tenant, *mounts):
        job = load_job({"kind": "command", "command": "true", "mounts": list(mounts)})
        return sandbox_for(spec, tenant, job.mounts, ())

    (mount,) = ask("a", {"path": "/data/a//x/", "writable": True, "at": "/x"}).mounts
    assert mount == Mount(Path("/data/a/x"), Path("/x"), True, Path("/data/a"))
    assert (ask("a").is_on, ask("b", "/data/a").is_on) == (True, False)
    with pytest.raises(PermissionDenied, match=r"may only read .* --tenant b --writable"):
        ask("b", {"path": "/data/a", "writable": True})
    with pytest.raises(PermissionDenied, match="may not mount /database, only what is in /data"):
        ask("b", "/database")
    refused = {
        "has no `..`": ["/data/../root"],
        "begins with /": ["data"],
        "would lie within": ["/data", "/data/a"],
        "exactly one": [{"path": "/data", "model": "m"}],
        "can only be read": [{"model": "m", "writable": True}],
        "has no sandbox": [{"dataset": "d"}],
    }
    for problem, mounts in refused.items():
        with pytest.raises(InvalidInput, match=problem):
            ask("b", *mounts)


def test_only_a_delegated_cgroup_is_divided(tmp_path, monkeypatch):
    """On a stand-in for the kernel's files."""
    (tmp_path / "cgroup.controllers").write_text("cpuset cpu memory\n")
    (tmp_path / "cgroup.procs").write_text("7\n")
    monkeypatch.setattr(cgroups, "_own", lambda: tmp_path)
    monkeypatch.setattr(cgroups, "delegated", cgroups.delegated.__wrapped__)
    assert cgroups.capped(8, 10**9, (2, 3)) is cgroups.NONE
    monkeypatch.setattr(os, "getxattr", lambda *_: b"1")
    cgroup = cgroups.capped(8, 10**9, (2, 3))
    (job,) = tmp_path.glob("job-*")
    written = [(job / name).read_text() for name in ("memory.max", "cpuset.cpus", "cgroup.procs")]
    assert written == ["1000000000", "2,3", "8"]
    assert (tmp_path / "myriad/cgroup.procs").read_text() == "7"
    for kills in (0, 1):
        (job / "memory.events").write_text(f"max 3\noom {kills}\noom_kill {kills}\n")
        assert cgroup.ran_out_of_memory() == bool(kills)


def test_a_folder_on_the_path_that_cannot_be_looked_into_is_left_out(site, monkeypatch):
    monkeypatch.setenv("PATH", f"/{'x' * 300}/bin:{os.environ['PATH']}")
    assert run(site, "echo ran")[1] == ["ran"]
