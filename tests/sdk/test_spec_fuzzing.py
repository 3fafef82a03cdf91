"""Whatever is loaded must reach a server unchanged. Anything else must be refused by name."""

import json

import pytest
import yaml

from myriad import ClusterSpec, InvalidInput
from myriad.files.documents import read_document
from myriad.specs.loading import JOB_SPEC, load_cluster, load_job
from myriad.v1 import cluster_pb2, job_spec_pb2
from myriad.wire.messages import from_message, to_message
from tests.sdk.fuzzing import changed_texts, changed_values

GANG = {"kind": "gang", "chips": 8, "duration": "1h"}
MODEL = {"name": "m", "config": {"layers": 2, "rope": {"theta": 0.5}}}
TRAIN = {"kind": "train", "model": MODEL, "chips": 8, "global_batch": 8, "seq_len": 8, "steps": 1}
JOBS = [
    GANG | {"name": "a", "priority": 1, "preemptible": False, "segment": 4, "pools": ["a", "b"]},
    TRAIN | {"layout": {"tp": 2, "sharding": "fsdp"}, "precision": "fp8", "time_limit": "2d"},
    {"kind": "serve", "simulate": True, "model": MODEL, "chips": 4, "replicas": 2, "duration": 9},
    {"kind": "command", "command": "true", "memory": "1GB", "cpus": 1, "env": {"A": "b"}},
]
POOL = {"name": "a", "system": "dgx-h100", "chips": 16}
CLUSTER = {
    "pools": [POOL | {"pod_sizes": [8, 8], "pue": 1.1, "spares": 8, "price_per_chip_hour": 2}],
    "tenants": [{"name": "t", "quota": {"a": 4}, "limit": 8, "weight": 2, "storage": "1GB"}],
    "policy": {"placement": "best_fit", "ageing": "1h", "patience": 0.1},
    "systems": [{"name": "dgx-h100", "chip": {"memory": "80 GB"}}],
    "allow_commands": ["t"],
}
KINDS = pytest.mark.parametrize(
    ("samples", "load", "kind", "message"),
    [
        (JOBS, load_job, JOB_SPEC, job_spec_pb2.JobSpec),
        ([CLUSTER], load_cluster, ClusterSpec, cluster_pb2.ClusterSpec),
    ],
    ids=["job", "cluster"],
)


def check(load, source, kind, message):
    try:
        spec = load(source)
    except InvalidInput as error:
        assert 10 < len(str(error)) < 3000
        return False
    received = from_message(kind, message.FromString(to_message(message, spec).SerializeToString()))
    assert received.model_dump().keys() == spec.model_dump().keys()
    return True


@KINDS
def test_odd_values_are_sent_or_refused(samples, load, kind, message):
    assert {check(load, data, kind, message) for data in changed_values(samples, 600)} == {0, 1}


@KINDS
def test_damaged_files_are_sent_or_refused(tmp_path, monkeypatch, samples, load, kind, message):
    monkeypatch.setattr("myriad.specs.loading.is_hub_id", lambda *_: False)
    path, outcomes = tmp_path / "spec.yaml", set()
    texts = [dump(sample) for sample in samples for dump in (yaml.safe_dump, json.dumps)]
    for text in changed_texts(texts, 400):
        path.write_text(text)
        outcomes.add(check(load, path, kind, message))
    assert outcomes == {0, 1}


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("load", "fields", "problem"),
    [
        (load_job, GANG | {"priority": True}, "priority: should be a number"),
        (load_job, GANG | {"Kind": "train"}, "Kind: given twice"),
        (
            load_job,
            GANG | {"pools": list("!" * 65)},
            "^pools: should have at most 64 items, not 65.$",
        ),
        (load_job, TRAIN | {"steps": "1000000000000.5"}, "not a whole number"),
        (load_job, TRAIN | {"model": {"name": "m", "config": nested(35)}}, "limit is 20 levels"),
        (load_cluster, {"pools": [POOL | {"pue": True}]}, "pue: should be a number"),
        (load_cluster, {"pools": [POOL | {"nic_gbps_per_chip": 1e308}]}, "should be at most"),
        (load_cluster, {"pools": [POOL], "systems": [{"a": float("nan")}]}, "finite numbers"),
        (load_cluster, {"pools": [POOL], "systems": ["absent.yaml"] * 257}, "at most 256"),
        (load_cluster, {"pools": [POOL], "systems": ["a\0"]}, "no file can have that name"),
    ],
)
def test_what_would_be_misread_or_overflow_is_refused(load, fields, problem):
    with pytest.raises(InvalidInput, match=problem):
        load(fields)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", ":2: too large"),
        (f"a: &a\n  ? {'x' * 100_000}\n  : 1\nb: [{'*a, ' * 1000}]", ":4: too large"),
        ("a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "40 levels"),
    ],
    ids=["long values", "long keys", "depth"],
)
def test_aliases_cannot_pass_the_limits(tmp_path, text, problem):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=problem):
        read_document(tmp_path / "a.yaml")


def test_merged_and_aliased_values_keep_their_meaning_and_a_line(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a\n  x: 1\n  y: 2\nb:\n  <<: [*a, {x: 9}]\n  y: 3\nc: *a")
    document = read_document(tmp_path / "a.yaml")
    assert document.data["b"] == {"x": 1, "y": 3}
    places = [document.place(place) for place in (("b", "x"), ("b", "y"), ("c", "y"), ("c", "z"))]
    assert [place.rpartition(":")[2] for place in places] == ["5", "6", "3", "7"]


def test_json_reads_as_python_wrote_it(tmp_path):
    data = {"emoji": "😀", "backslash": "\\ud83d\\ude00", "small": 1e-05}
    (tmp_path / "a.json").write_text(json.dumps(data))
    assert read_document(tmp_path / "a.json").data == data
