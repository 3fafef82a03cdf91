"""Files on their way to a node and back, with the node's half run in this process."""

import asyncio
import hashlib
import math
import os
import random
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.files import copies, disk
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.ranks.backlog import Backlog
from myriad_kernel.drivers.node.ray_cluster.external import namespace_of
from myriad_kernel.drivers.tasks.files import CopiedFiles
from myriad_kernel.drivers.tasks.mirror import RECOVERED, FolderMirror
from tests.ops.server.commands import write


class CountedNode(Node):
    calls, calls_left = 0, math.inf

    async def call(self, function, *arguments):
        self.calls += 1
        if self.calls > self.calls_left:
            raise NodeLost(self.name)
        return function(*arguments)


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    """By their first ranks."""
    monkeypatch.setattr(disk, "CHUNK_BYTES", 7)

    def prepared(name):
        monkeypatch.setenv(disk.FOLDER_VARIABLE, str(tmp_path / name))
        folder = disk.prepare(f"home-{secrets.token_hex(4)}", disk.VERSION)
        return CountedNode(name, "127.0.0.1", Resources(), folder=folder)

    return {0: prepared("a"), 2: prepared("b")}


@pytest.fixture
def node(nodes):
    return nodes[0]


@pytest.fixture
def log():
    return []


@pytest.fixture
def gang(nodes, tmp_path, log):
    """Gives a lease's mirror, and its filled folders."""

    def filled(epoch=1):
        mirror = FolderMirror(tmp_path / "kept", epoch, nodes, log.append)
        asyncio.run(mirror.fill())
        return mirror, *(copy.folder for copy in mirror.copies.values())

    return filled


@pytest.fixture
def lease(node, tmp_path):
    def files(epoch, cache_bytes=1000):
        mirror = FolderMirror(tmp_path / "kept", epoch, {0: node}, print, is_result=False)
        return CopiedFiles(tmp_path / "kept", mirror, 0, cache_bytes)

    return files


def blob(folder, data):
    path = folder / hashlib.sha256(data).hexdigest()
    path.write_bytes(data)
    return path


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def cached(node):
    return set(contents(node.folder / "cache").values())


def test_leases_that_want_a_model_at_once_share_one_copy(lease, tmp_path):
    model = tmp_path / "model"
    (model / "part").mkdir(parents=True)
    for name, data in {"weights": b"w" * 30, "part/same": b"w" * 30, "empty": b""}.items():
        (model / name).symlink_to(blob(tmp_path, data))

    async def fetch_twice():
        return await asyncio.gather(lease(1).fetch(model), lease(2).fetch(model))

    first, second = asyncio.run(fetch_twice())
    assert contents(first) == contents(second) == contents(model)
    assert (first / "weights").samefile(second / "part/same")


def test_the_cache_sheds_the_least_recently_used_and_nothing_in_use(node, lease, tmp_path):
    a, b, c, large = b"a" * 10, b"b" * 10, b"c" * 10, b"d" * 40

    def use(epoch, data):
        files = lease(epoch, cache_bytes=25)
        os.utime(asyncio.run(files.fetch(blob(tmp_path, data))), (epoch, epoch))
        return files

    for epoch, data in enumerate([a, b, a, c]):
        asyncio.run(use(epoch, data).close())
    assert cached(node) == {a, c}
    _, holding_large = use(4, a), use(5, large)
    assert cached(node) == {a, large}
    asyncio.run(holding_large.close())
    assert cached(node) == {a}


def test_a_file_that_does_not_match_its_digest_is_not_cached(node, lease, tmp_path):
    damaged = blob(tmp_path, b"whole")
    damaged.write_bytes(b"wh0le")
    with pytest.raises(OSError, match="does not match its digest"):
        asyncio.run(lease(1).fetch(damaged))
    assert cached(node) == set()


@pytest.mark.parametrize("seed", range(3))
def test_each_attempt_finds_the_folder_as_the_last_one_saved_it(lease, seed):
    rng, expected = random.Random(seed), {}

    async def attempt(epoch):
        files = lease(epoch)
        folder = await files.folder()
        assert contents(folder) == expected
        for name in rng.sample(["a", "b/c", "b/d e", "点/.f"], 3):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            expected.pop(name, None)
            if rng.random() < 0.7:
                (folder / name).write_bytes(expected.setdefault(name, rng.randbytes(epoch * 7)))
        # A server that adopts the lease must not put the older files back.
        adopting = lease(epoch)
        assert contents(await adopting.folder()) == expected
        assert contents(await adopting.save()) == expected
        await files.close()

    for epoch in range(4):
        asyncio.run(attempt(epoch))


@pytest.mark.parametrize(("in_place", "saved"), [(False, b"2" * 20), (True, b"1" * 20)])
def test_a_file_that_changes_on_its_way_is_never_saved_torn(lease, monkeypatch, in_place, saved):
    files, read = lease(1), disk.read
    path = asyncio.run(files.folder()) / "checkpoint"
    path.write_bytes(b"1" * 20)
    kept = asyncio.run(files.save("checkpoint"))
    path.write_bytes(b"2" * 20)
    os.utime(path, (1, 1))

    def read_as_it_changes(source, offset):
        if offset:
            if not in_place:
                path.unlink()
            path.write_bytes(b"3" * 20)
        return read(source, offset)

    monkeypatch.setattr(disk, "read", read_as_it_changes)
    asyncio.run(files.save())
    assert contents(kept.parent) == {"checkpoint": saved}


def test_a_file_and_a_folder_may_take_each_others_place(lease):
    files = lease(1)
    folder = asyncio.run(files.folder())
    for name in ("latest", "latest/a/weights", "latest/a", "latest"):
        shutil.rmtree(folder)
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(name)
        assert contents(asyncio.run(files.save())) == {name: name.encode()}


def test_nothing_is_saved_through_a_link_on_the_server(lease, tmp_path):
    files, outside = lease(1), tmp_path / "outside"
    folder = asyncio.run(files.folder())
    for made in (outside, folder / "out"):
        made.mkdir()
    (tmp_path / "kept/out").symlink_to(outside)
    (folder / "out/file").write_text("x")
    assert (contents(asyncio.run(files.save())), contents(outside)) == ({"out/file": b"x"}, {})


def test_a_lease_that_ends_as_soon_as_it_is_adopted_is_saved(lease):
    (asyncio.run(lease(1).folder()) / "checkpoint").write_text("new")
    assert contents(asyncio.run(lease(1).save())) == {"checkpoint": b"new"}
    assert contents(asyncio.run(lease(2).save())) == {"checkpoint": b"new"}


def test_only_leases_that_are_over_are_tidied_away(node, lease):
    for epoch in (1, 2, 3):
        asyncio.run(lease(epoch).folder())
    copies.remove_stale(node.folder, {1}, 2, 0)
    assert sorted(path.name for path in (node.folder / "leases").iterdir()) == ["1", "3"]


def test_a_node_of_another_version_or_with_no_folder_says_so(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(disk.FOLDER_VARIABLE, str(tmp_path / "file"))
    with pytest.raises(ValueError, match="and the server 99"):
        disk.prepare("home", "99")
    with pytest.raises(ValueError, match=f"set {disk.FOLDER_VARIABLE}"):
        disk.prepare("home", disk.VERSION)


def test_a_home_keeps_its_namespace_and_a_copy_gets_another(tmp_path):
    home, copy = tmp_path / "home", tmp_path / "copy"
    namespace = namespace_of(home)
    copy.mkdir()
    (copy / "namespace").write_bytes((home / "namespace").read_bytes())
    assert namespace_of(home) == namespace != namespace_of(copy)


def test_a_backlog_gives_a_new_reader_what_the_last_had_not_dealt_with():
    async def read_on():
        backlog = Backlog([1, 2, 3], most=10)
        return [await backlog.read(done, most=2) for done in (0, 0, 2, 0)]

    assert asyncio.run(read_on()) == [([1, 2], 2), ([1, 2], 2), ([3], 3), ([3], 3)]


def test_links_and_empty_folders_go_both_ways(lease):
    folder = asyncio.run(lease(1).folder())
    for name in ("empty", "step-5"):
        (folder / name).mkdir()
    (folder / "latest").symlink_to(folder / "step-5")
    asyncio.run(lease(1).save())
    folder = asyncio.run(lease(2).folder())
    assert (folder / "empty").is_dir() and (folder / "latest").resolve() == folder / "step-5"


def test_what_every_node_wrote_is_collected_and_none_overwrites_another(gang, tmp_path):
    write(tmp_path / "kept", {"train.py": "given", "old": "given", "shard-1": "given"})
    mirror, first, second = gang()
    write(second, {"ckpt/2": "2", "log": "second", "shard-1": "newer", "out/x": "in a folder"})
    asyncio.run(mirror.save())
    write(first, {"ckpt/0": "0", "log": "first", "out": "a file"})
    (first / "old").unlink()
    for _ in range(2):  # As when a server dies before it has stored the outcome.
        assert asyncio.run(mirror.collect()) == []
        assert contents(tmp_path / "kept") == {
            "train.py": b"given",
            "ckpt/0": b"0",
            "ckpt/2": b"2",
            "shard-1": b"newer",
            "log": b"first",
            "log.rank-2": b"second",
            "out": b"a file",
            "out.rank-2/x": b"in a folder",
        }


def test_files_of_one_name_size_and_time_on_two_nodes_are_both_kept(gang, tmp_path):
    mirror, *folders = gang()
    for rank, folder in enumerate(folders):
        for path in write(folder, {"shard": str(rank), "same": "x"}).iterdir():
            os.utime(path, (1, 1))
    asyncio.run(mirror.collect())
    assert contents(tmp_path / "kept") == {"shard": b"0", "shard.rank-2": b"1", "same": b"x"}


@pytest.mark.parametrize("cleared", [0, 2])
def test_a_server_that_died_while_clearing_the_nodes_loses_nothing(gang, nodes, tmp_path, cleared):
    mirror, *folders = gang()
    for rank, folder in enumerate(folders):
        write(folder, {f"shard-{rank}": "weights", "log": "x" * rank})
    asyncio.run(mirror.collect())
    collected = contents(tmp_path / "kept")
    asyncio.run(mirror.remove(cleared, 0))
    assert asyncio.run(FolderMirror(tmp_path / "kept", 1, nodes, print).collect()) == []
    assert (contents(tmp_path / "kept"), len(collected)) == (collected, 4)


@pytest.mark.parametrize("lost", [0, 2])
@pytest.mark.parametrize("calls_left", range(8))
def test_a_node_that_is_lost_at_any_call_leaves_a_whole_checkpoint_and_loses_no_file(
    gang, nodes, tmp_path, log, lost, calls_left
):
    kept, (mirror, *folders) = tmp_path / "kept", gang()

    def checkpoint(step):
        for rank, folder in enumerate(folders):
            shutil.rmtree(folder / f"step-{step - 1}", ignore_errors=True)
            write(
                folder, {f"step-{step}/{rank}": str(step) * 9, f"latest-{rank}": str(step) * step}
            )

    checkpoint(1)
    asyncio.run(mirror.save())
    checkpoint(2)
    nodes[lost].calls_left = nodes[lost].calls + calls_left
    with suppress(NodeLost):
        asyncio.run(mirror.save())
    checkpoint(3)
    nodes[lost].calls_left = 0
    with pytest.raises(NodeLost):
        asyncio.run(mirror.collect())
    for rank in nodes:
        asyncio.run(mirror.remove(rank, 0))

    resumed = contents(kept)
    step = len(resumed["latest-0"])
    assert resumed["latest-1"] == resumed["latest-0"]
    assert resumed[f"step-{step}/0"] == resumed[f"step-{step}/1"] == str(step).encode() * 9

    nodes[lost].calls_left = math.inf
    assert copies.remove_stale(nodes[lost].folder, set(), 1, 0) == {1: "kept"}
    asyncio.run(FolderMirror(kept, 1, {0: nodes[lost]}, log.append).recover())
    for rank, name in enumerate("ab"):
        last = {f"step-3/{rank}": b"3" * 9, f"latest-{rank}": b"333"}
        assert contents(kept / RECOVERED / f"{name}-1") == last
        assert f"{RECOVERED}/{name}-1" in "".join(log)
    assert not (gang(2)[1] / RECOVERED).exists()


def test_a_save_that_has_begun_is_finished_though_its_attempt_is_stopped(gang, tmp_path):
    mirror, *folders = gang()
    for rank, folder in enumerate(folders):
        write(folder, {f"shard-{rank}": "weights"})

    async def stop_meanwhile():
        saving = asyncio.create_task(mirror.save())
        for _ in range(2):
            await asyncio.sleep(0)
        saving.cancel()
        await mirror.fill()  # Which only waits for its turn.

    asyncio.run(stop_meanwhile())
    assert contents(tmp_path / "kept").keys() == {"shard-0", "shard-1"}


def test_old_shards_go_a_turn_after_their_successors_came(gang, tmp_path):
    write(tmp_path / "kept", {"1/a": "a", "1/b": "b"})
    mirror, first, second = gang()
    shutil.rmtree(write(second, {"2/b": "b"}) / "1")
    asyncio.run(mirror.save())
    assert contents(tmp_path / "kept").keys() == {"1/a", "1/b", "2/b"}
    write(first, {"2/a": "a"})
    asyncio.run(mirror.save())
    assert contents(tmp_path / "kept").keys() == {"2/a", "2/b"}


def test_a_small_folder_takes_three_calls_in_all(node, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "CHUNK_BYTES", 2**22)
    kept = write(tmp_path / "kept", {f"code/{number}.py": "pass" for number in range(20)})
    mirror = FolderMirror(kept, 1, {0: node}, print)
    asyncio.run(mirror.fill())
    write(mirror.copies[0].folder, {f"out/{number}": "result" for number in range(20)})
    asyncio.run(mirror.collect())
    asyncio.run(mirror.remove(0, 0))
    assert (node.calls, len(contents(kept)), contents(node.folder)) == (3, 40, {})


def test_a_job_cannot_have_a_file_outside_its_folder_saved(gang, tmp_path):
    mirror, folder, _ = gang()
    outside = write(tmp_path / "outside", {"key": "secret"})
    # As if it had put these in place of a file and a folder that had just been listed.
    (folder / "file").symlink_to(outside / "key")
    (folder / "folder").symlink_to(outside)
    assert copies.hold(mirror.copies[0].lease, ["file", "folder/key"]) == {}


def test_a_folder_that_the_server_has_no_room_for_stays_on_its_node(node, tmp_path, monkeypatch):
    mirror = FolderMirror(tmp_path / "kept", 1, {0: node}, print)
    asyncio.run(mirror.fill())
    write(mirror.copies[0].folder, {"model.pt": "weights"})
    full = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    (problem,) = asyncio.run(mirror.collect())
    asyncio.run(mirror.remove(0, 0))
    copies.remove_stale(node.folder, set(), 1, 0)
    assert contents(Path(re.search(r"stays in (\S+) on node a", problem)[1])) == {
        "model.pt": b"weights"
    }
