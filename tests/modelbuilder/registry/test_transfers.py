import errno
import hashlib
import os
import shutil
from pathlib import Path

import pytest

from myriad import InvalidInput, NotFound, Overloaded
from myriad.client.transfers import call, upload
from myriad.registry import CHUNK_BYTES
from tests.model_files import model_folder, rows_file, write_json


class Interrupted(Exception):
    pass


def stop_after(action, size_bytes):
    def progress(step):
        if step.action == action and step.done_bytes >= size_bytes:
            raise Interrupted

    return progress


def send(client, method, **fields):
    return client._transport.send(call(method, lambda reply: reply, **fields))


def raw_upload(client, folder):
    """Without the client's own checks, as a client in another language would."""
    paths = {path.name: path for path in Path(folder).iterdir()}
    return upload(client._transport, paths, "raw", None, None)


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def test_an_upload_resumes_after_a_restart_and_is_not_repeated(site, user):
    model_folder("base", width=1200)
    with pytest.raises(Interrupted):
        user.models.add("base", progress=stop_after("uploading", CHUNK_BYTES))
    site.restart()
    steps = []
    version = site.client().models.add("base", progress=steps.append)
    sent = [step.done_bytes for step in steps if step.action == "uploading"]
    assert sent[0] > 2 * CHUNK_BYTES
    assert sent[-1] == version.size_bytes
    steps.clear()
    site.client().models.add("base", "copy", progress=steps.append)
    assert {step.action for step in steps} == {"hashing"}


def test_a_pull_resumes_and_leaves_no_half_folder(user):
    user.models.add(model_folder("base", width=1200))
    with pytest.raises(Interrupted):
        user.models.pull("base", "out", progress=stop_after("downloading", CHUNK_BYTES))
    assert not Path("out").exists()
    steps = []
    weights = user.models.pull("base", "out", progress=steps.append) / "model.safetensors"
    assert weights.read_bytes() == Path("base/model.safetensors").read_bytes()
    assert not list(Path().glob(".*"))
    with pytest.raises(InvalidInput, match="not empty"):
        user.models.pull("base", "out")


def test_chunks_may_repeat_but_must_add_up_to_their_digest(site, user):
    file = {"digest": digest_of(b"abcd"), "size_bytes": 4}
    for offset in (0, 0, 1):
        assert send(user, "UploadChunk", **file, offset=offset, data=b"ab").received_bytes == 2
    with pytest.raises(InvalidInput, match="does not match its digest"):
        send(user, "UploadChunk", **file, offset=2, data=b"xx")
    assert site.stored() == site.stored("uploads") == []
    assert send(user, "UploadChunk", **file, data=b"abcd").complete
    assert send(user, "UploadChunk", digest=digest_of(b""), size_bytes=0).complete


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"digest": "../myriad.db"}, "is not a digest"),
        ({"offset": -1}, "outside the file"),
        ({"data": b"too long"}, "outside the file"),
        ({"size_bytes": 10**12}, "limit of 100 GB"),
    ],
)
def test_bad_chunks(user, fields, message):
    with pytest.raises(InvalidInput, match=message):
        send(user, "UploadChunk", **{"digest": digest_of(b"a"), "size_bytes": 1} | fields)


def test_a_digest_gives_another_tenant_nothing(site, user):
    files, other = user.models.add(model_folder("base")).files, site.client("other")
    assert not send(other, "CheckUploads", digests=[files[0].digest]).uploads[0].received_bytes
    with pytest.raises(NotFound, match="not been uploaded"):
        send(other, "DownloadChunk", digest=files[0].digest)
    with pytest.raises(NotFound, match="not been uploaded"):
        send(other, "CreateModel", name="taken", files=files)
    other.models.add("base")
    assert len(site.stored()) == len(files)
    user.models.delete("base", all_versions=True)
    assert other.models.pull("base").is_dir()


def test_the_server_checks_for_itself(site, user):
    good = raw_upload(user, model_folder("base"))
    for path in ("../config.json", "/config.json", "modeling.py", "pytorch_model.bin"):
        with pytest.raises(InvalidInput, match="not a file that a model needs"):
            send(user, "CreateModel", name="m", files=[*good, dict(good[0], path=path)])
    write_json("base/tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["a.B", None]}})
    with pytest.raises(InvalidInput, match="remote code"):
        send(user, "CreateModel", name="m", files=raw_upload(user, "base"))
    Path("data").mkdir()
    Path("data/rows.jsonl").write_text('{"text": "a", "label": "b"}\n{"text": "c"}\n')
    with pytest.raises(InvalidInput, match=r"^rows.jsonl, line 2: `label` is missing"):
        send(user, "CreateDataset", name="d", files=raw_upload(user, "data"))
    assert user.models.list() == user.datasets.list() == site.stored("drafts") == []


def test_a_full_disk_loses_nothing(site, user, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    model_folder("base")
    nearly_full = shutil.disk_usage(".")._replace(free=100_000_000)
    for module, name, fault in (
        (shutil, "disk_usage", lambda _: nearly_full),
        (os, "fsync", no_space),
    ):
        with monkeypatch.context() as patch, pytest.raises(Overloaded) as refusal:
            patch.setattr(module, name, fault)
            user.models.add("base")
        assert refusal.value.reason == "DISK_FULL"
    assert user.models.add("base").reference == "base@1"


def test_unclaimed_files_go_after_a_day(site, user, monkeypatch):
    kept = {file.digest for file in user.datasets.add(rows_file("rows.jsonl")).files}
    for data in (b"a job's", b"nobody's"):
        send(user, "UploadChunk", digest=digest_of(data), size_bytes=len(data), data=data)
    send(user, "UploadChunk", digest=digest_of(b"half"), size_bytes=4, data=b"ha")
    site.in_use.add(digest_of(b"a job's"))
    site.run(site.registry.sweep)
    assert (len(site.stored()), len(site.stored("uploads"))) == (4, 1)
    monkeypatch.setattr("myriad_modelbuilder.models.registry.registry._UNCLAIMED_S", -1)
    site.run(site.registry.sweep)
    assert {f"sha256:{path.name}" for path in site.stored()} == kept | site.in_use
    assert site.stored("uploads") == []


def test_removing_a_version_spares_the_files_that_an_upload_counts_on(user):
    def remove_the_old_version(step):
        if step.action == "uploading":
            user.models.delete("base@1")

    user.models.add(model_folder("base"))
    new = user.models.add(model_folder("base", seed=1), progress=remove_the_old_version)
    assert [version.reference for version in user.models.list()] == [new.reference]


def test_adding_again_mends_a_file_lost_from_the_disk(site, user):
    user.models.add(model_folder("base"))
    rows = user.datasets.add(rows_file("rows.jsonl"))
    for path in site.stored():
        path.unlink()
    assert user.models.add("base").reference == "base@1"
    assert user.datasets.add("rows.jsonl") == rows
    assert len(site.stored()) == 5


def test_a_tenant_stores_no_more_than_its_quota(site, user):
    site.quotas["default"] = 2 * CHUNK_BYTES
    large = Path("large")
    large.write_bytes(os.urandom(CHUNK_BYTES + 10))
    with pytest.raises(Interrupted):
        upload(user._transport, {"a": large}, "a", None, stop_after("uploading", CHUNK_BYTES))
    large.write_bytes(os.urandom(CHUNK_BYTES + 10))
    # What has partly arrived counts too.
    with pytest.raises(Overloaded, match="ask an admin to raise its `storage`"):
        upload(user._transport, {"a": large}, "a", None, None)
    assert upload(site.client("other")._transport, {"a": large}, "a", None, None)
    assert user.models.add(model_folder("small"))
    site.quotas["default"] = CHUNK_BYTES + user.models.get("small").size_bytes
    with pytest.raises(Overloaded):
        user.datasets.add(rows_file("rows.jsonl"))
    user.models.delete("small", all_versions=True)
    assert user.datasets.add("rows.jsonl")
