import inspect
import subprocess
import sys

import pytest

import myriad
from myriad import resources
from myriad.specs.jobs import FIXED_SIZE
from myriad.specs.loading import JOB_SPEC, load_cluster, load_job
from myriad.v1 import cluster_pb2, hardware_pb2, job_spec_pb2, jobs_pb2, plan_pb2, scheduler_pb2
from myriad.wire.messages import from_message, to_message

CLEAN = "kind: gang\nname: café\nchips: 1024\nduration: 90m\npreemptible: false\n"
TRAINING = {"chips": 8, "global_batch": 8, "seq_len": 8, "tokens": "15T"}
MODEL = {"name": "m", "config": {"layers": 2, "rope": {"theta": 0.5, "list": [1, None, "x"]}}}


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        f"---\n# A title\n\n{CLEAN}pool:\n---\n".encode(),
        "Kind: GANG\nName: café\nCHIPS: 1,024\nDuration: 1:30:00\npreemptible: no".encode(),
        CLEAN.replace(": ", ":\u00a0").encode(),
        b'{\n\t"kind": "gang", "name": "caf\\u00e9", "chips": 1024.0,\n'
        b'\t"duration": 5400, "preemptible": false}',
    ],
)
def test_a_file_as_people_save_it_means_the_same(tmp_path, raw):
    (tmp_path / "job.yaml").write_bytes(raw)
    expected = myriad.GangSpec(name="café", chips=1024, duration=5400, preemptible=False)
    assert load_job(tmp_path / "job.yaml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "chips: 8", "job.yaml:6: 'chips' is given twice"),
        (CLEAN + "segment: 5", "job.yaml:6: segment: 5 must divide chips"),
        (CLEAN.replace("90m", "10:00"), "job.yaml:4: duration: '10:00' is not a duration"),
        (CLEAN.replace("1024", "true"), "job.yaml:3: chips: should be a number"),
        (CLEAN.replace("gang", "gagn"), "job.yaml:1: kind: unknown kind 'gagn'. Did you mean"),
        (CLEAN + "\tpool: a", "Indent with spaces"),
        (CLEAN + "---\n" + CLEAN, "holds 2 documents"),
        (f"```yaml\n{CLEAN}```", "Remove the ``` lines"),
        ('{\n// Ours\n"kind": "gang"}', "A comment starts with #"),
        ("", "found none"),
        ("a: " + "[" * 100, "nested too deeply"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "too large",
        ),
    ],
    ids=lambda value: value[-20:],
)
def test_a_wrong_file_names_its_line_and_the_mend(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(myriad.InvalidInput) as refused:
        load_job(tmp_path / "job.yaml")
    assert message in str(refused.value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("job.json", '{\n\t"chips": 8\n\t"kind": "gang"\n}', ":3: not valid JSON: a comma.*commas"),
        ("job.JSON", '{\n// Ours\n"kind": "gang"}', "not valid JSON.*Remove the comment"),
        ("job", ' {\n"kind": "gang}', "not valid JSON: a quote is not closed"),
        ("job.json", "[1]", 'expected `{"field": value}`'),
        ("job.yaml", "{kind: gang", "not valid YAML"),
    ],
)
def test_broken_json_is_called_json(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(myriad.InvalidInput, match=message):
        load_job(tmp_path / name)


def test_a_mistyped_path_is_not_taken_for_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for model in ("models/lama", "./lama", "org/config.json"):
        with pytest.raises(myriad.InvalidInput, match="neither a config file nor a folder"):
            load_job(TRAINING | {"kind": "train", "model": model})


def test_quotas_cannot_promise_more_than_there_is():
    pools = [{"name": "a", "system": "dgx-h100", "chips": 8}]
    with pytest.raises(myriad.InvalidInput, match="guarantee 9 chips, but pool 'a' has 8"):
        load_cluster({"pools": pools, "tenants": [{"name": "t", "quota": {"a": 9}}]})


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "gang", "chips": 1, "duration": 0.25, "preemptible": False, "priority": -3},
        TRAINING | {"kind": "train", "model": MODEL, "layout": {"tp": 2, "sharding": "zero1"}},
        TRAINING | {"kind": "finetune", "simulate": True, "model": "m", "pools": ["a", "b"]},
        {"kind": "serve", "simulate": "yes", "model": "m", "chips": 4, "precision": "FP8"},
        {"kind": "finetune", "model": "m", "data": "d@2", "method": "full", "memory": "3GB"},
        {"kind": "serve", "model": "m", "adapters": {"a": "b"}, "autoscale": {"max_replicas": 2}},
        {"kind": "command", "command": "echo é", "env": {"A": 1}, "gpus": 0},
        TRAINING | {"kind": "train", "model": MODEL, "Command": "x", "files": ["a"], "cpus": 2},
        TRAINING | {"kind": "train", "model": MODEL, "command": None, "env": None},
    ],
)
def test_a_job_spec_survives_the_wire(fields):
    spec = load_job(fields)
    assert from_message(JOB_SPEC, to_message(job_spec_pb2.JobSpec, spec)) == spec


def test_a_cluster_spec_survives_the_wire():
    spec = load_cluster(
        {
            "pools": [{"name": "a", "system": "x", "chips": 8, "price_per_chip_hour": 0}],
            "tenants": [{"name": "t", "quota": {"a": 4}, "limit": 6, "max_priority": 0}],
            "policy": {"placement": "first_fit", "backfill": False},
            "systems": [MODEL["config"]],
        }
    )
    assert from_message(myriad.ClusterSpec, to_message(cluster_pb2.ClusterSpec, spec)) == spec


def test_models_and_protos_have_the_same_fields():
    files = (cluster_pb2, hardware_pb2, job_spec_pb2, jobs_pb2, plan_pb2, scheduler_pb2)
    messages = {n: m for f in files for n, m in f.DESCRIPTOR.message_types_by_name.items()}
    models = vars(resources) | {name: getattr(myriad, name) for name in myriad.__all__}
    shared = (messages.keys() & models.keys()) - {"JobSpec"}
    assert len(shared) > 15
    for name in shared:
        assert set(messages[name].fields_by_name) == set(models[name].model_fields), name
    kinds = messages["JobSpec"].oneofs_by_name["kind"].fields
    common = set(messages["JobSpec"].fields_by_name) - {kind.name for kind in kinds}
    for kind in kinds:
        fields = set(models[f"{kind.message_type.name}Spec"].model_fields) - {"kind", "simulate"}
        assert fields - common == set(kind.message_type.fields_by_name) - {"program"}, kind.name
        assert common - fields <= {"cpus", "memory", "gpus", *FIXED_SIZE}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"files": ["a"]}, "files: only a real job has this. Add a `command`"),
        ({"command": "x", "chips": None}, "chips: missing"),
        ({"command": "x", "elastic": True}, "elastic: only a simulated job"),
        ({"command": "x", "pools": ["a", "b"]}, "pools: a program is given one layout"),
        ({"command": "x", "steps": None, "tokens": None}, "steps: missing"),
        ({"command": "x", "env": {"A": "b"}, "secrets": "A"}, "secrets: A is in env too"),
    ],
)
def test_a_train_job_with_a_command_is_checked_as_both(fields, message):
    with pytest.raises(myriad.InvalidInput, match=message):
        load_job(TRAINING | {"kind": "train", "model": MODEL} | fields)


def test_the_two_clients_have_the_same_methods():
    def methods(client):
        public = {name: it for name, it in vars(client).items() if not name.startswith("_")}
        return {
            name: inspect.isfunction(it) and inspect.signature(it).parameters
            for name, it in public.items()
        }

    assert methods(myriad.Client) == methods(myriad.AsyncClient)


def test_the_sdk_loads_nothing_heavy():
    code = "import sys; from myriad import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "ortools", "torch", "numpy", "sqlalchemy"} & set(loaded)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"env": {"VERSION": 1.10}}, "env.VERSION: put it in quotes"),
        ({"env": {"DEBUG": True}}, "env.DEBUG: put it in quotes"),
        ({"memory": 4}, "4 bytes is too little"),
        ({"memory": "lots"}, "is not a size"),
        ({"files": ["a/x.py", "b/x.py"]}, "two have the same name"),
    ],
)
def test_a_command_that_would_be_misread_is_refused(fields, message):
    with pytest.raises(myriad.InvalidInput, match=message):
        load_job({"kind": "command", "command": "true"} | fields)


def test_memory_reads_as_people_write_it():
    assert load_job({"kind": "command", "command": "true", "memory": "512 MiB"}).memory == 2**29
