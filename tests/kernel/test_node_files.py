"""Files on their way to a node and back, with the node's half run in threads."""

import asyncio
import hashlib
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node import disk
from myriad_kernel.drivers.node.backlog import Backlog
from myriad_kernel.drivers.node.external_ray import namespace_of
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.tasks.files import CopiedFiles, collect
from tests.ops.server.commands import write


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "CHUNK_BYTES", 7)
    monkeypatch.setenv(disk.FOLDER_VARIABLE, str(tmp_path / "node"))
    return Node("a", "127.0.0.1", Resources(), folder=disk.prepare("home", disk.VERSION))


@pytest.fixture
def lease(node, tmp_path):
    return lambda epoch, cache_bytes=1000: CopiedFiles(tmp_path / "kept", node, epoch, cache_bytes)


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
    disk.remove_stale(node.folder, {1}, 2, 0)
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


def test_what_every_node_wrote_is_collected_and_none_overwrites_another(lease, tmp_path):
    write(tmp_path / "kept", {"train.py": "given", "old": "given", "shard-1": "given"})
    copies = {0: lease(1), 2: lease(2)}
    first, second = (asyncio.run(files.folder()) for files in copies.values())
    write(first, {"ckpt/0": "0", "log": "first", "out": "a file"})
    write(second, {"ckpt/2": "2", "log": "second", "shard-1": "newer", "out/x": "in a folder"})
    (first / "old").unlink()
    for _ in range(2):  # As when a server dies before it has stored the outcome.
        assert asyncio.run(collect(copies)) == []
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


def test_files_of_one_name_size_and_time_on_two_nodes_are_both_kept(lease, tmp_path):
    copies = {0: lease(1), 1: lease(2)}
    for rank, files in copies.items():
        folder = write(asyncio.run(files.folder()), {"shard": str(rank), "same": "x"})
        for path in folder.iterdir():
            os.utime(path, (1, 1))
    asyncio.run(collect(copies))
    assert contents(tmp_path / "kept") == {"shard": b"0", "shard.rank-1": b"1", "same": b"x"}


@pytest.mark.parametrize("half_deleted", [0, 2])
def test_a_server_that_died_while_clearing_the_nodes_loses_nothing(lease, tmp_path, half_deleted):
    folders = {rank: asyncio.run(lease(rank).folder()) for rank in (0, 2)}
    for rank, folder in folders.items():
        write(folder, {f"shard-{rank}": "weights"})
    asyncio.run(collect({rank: lease(rank) for rank in folders}))
    (folders[half_deleted] / f"shard-{half_deleted}").unlink()
    assert asyncio.run(collect({rank: lease(rank) for rank in folders})) == []
    assert contents(tmp_path / "kept") == {"shard-0": b"weights", "shard-2": b"weights"}


def test_a_folder_that_the_server_has_no_room_for_stays_on_its_node(node, lease, monkeypatch):
    files = lease(1)
    write(asyncio.run(files.folder()), {"model.pt": "weights"})
    full = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    (problem,) = asyncio.run(collect({0: files}))
    asyncio.run(files.close())
    disk.remove_stale(node.folder, set(), 1, 0)
    assert contents(Path(re.search(r"stays in (\S+) on node a", problem)[1])) == {
        "model.pt": b"weights"
    }
