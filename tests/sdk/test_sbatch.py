import random
from types import SimpleNamespace

import pytest

from myriad.cluster import PoolStatus
from myriad.errors import InvalidInput
from myriad.sbatch import options
from myriad.specs.loading import load_job

GIB = 2**30
USUAL = """#!/bin/bash
#SBATCH --job-name="llama run"   # shown in the queue
#SBATCH -N 2 --ntasks-per-node=4
#SBATCH --gres=gpu:4

# Comments and empty lines do not end the directives.
#SBATCH -c2 --mem 16G -t 1-12
#SBATCH --no-requeue
srun hostname
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def reading(*directives, body="true", server=None, name="job.sbatch"):
        lines = ["#!/bin/bash", *(f"#SBATCH {each}" for each in directives), body]
        (tmp_path / name).write_text("\n".join(lines))
        return load_job(tmp_path / name, server)

    return reading


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_usual_directives(tmp_path, caplog, encoding, newline):
    (path := tmp_path / "job.sbatch").write_text(USUAL, encoding, newline=newline)
    spec = load_job(path)
    assert (spec.name, spec.chips, spec.cpus, spec.memory) == ("llama run", 8, 8, 16 * GIB)
    assert (spec.time_limit, spec.requeue, spec.env["SLURM_NTASKS"]) == (36 * 3600, False, "8")
    assert (spec.env["MYRIAD_SBATCH_SCRIPT"], spec, caplog.text) == (USUAL, load_job(path), "")


@pytest.mark.parametrize(
    ("directives", "size"),
    [
        ("", (1, 0.5, None)),
        ("-N 3", (3, 0.5, None)),
        ("--nodes=2-4 --gpus-per-node=a100:8", (16, 0.5, None)),
        ("--gres=gpu", (1, 0.5, None)),
        ("--gres=gpu:a100:2,tmp:5G --mem-per-gpu=1024", (2, 0.5, 2 * GIB)),
        ("-G 16 -N2 --cpus-per-gpu=2", (16, 16, None)),
        ("-n 16 --ntasks-per-node=8 --gpus-per-task=1 -c 3 --mem-per-cpu=1g", (16, 24, 24 * GIB)),
        ("--gres=gpu:1 --gres=gpu:2 --cpus-per-t=4", (2, 4, None)),
    ],
)
def test_chips_cores_and_memory(read, directives, size):
    spec = read(directives)
    assert (spec.chips, spec.cpus, spec.memory) == size


def test_a_time_is_read_as_slurm_reads_it():
    minutes = {"90": 90, "5:30": 6, "1:30:00": 90, "2-1": 2940, "2-1:5": 2945, "0-0:1:1": 2}
    assert {text: options.time_limit_s(text) / 60 for text in minutes} == minutes
    assert [options.time_limit_s(text) for text in ("0", "UNLIMITED")] == [None, None]


def test_an_array_is_a_sweep_and_a_dependency_on_one_waits_for_it_all(read):
    assert read("-a 0,6,16-25:4").sweep == {"SLURM_ARRAY_TASK_ID": ("0", "6", "16", "20", "24")}
    lab = PoolStatus.model_construct(name="lab", partition="h100")
    server = SimpleNamespace(
        job=lambda number: SimpleNamespace(sweep="sweep-7" if number in "78" else ""),
        cluster=lambda: SimpleNamespace(pools=[lab]),
    )
    spec = read("-d afterok:3:7,afterok:8", "-p gpu,lab", server=server, name="job.sub")
    assert (spec.after, spec.pool) == (("job-3", "sweep-7", "job-8"), "lab")
    assert [read(f"-p {name}", server=server).pool for name in ("gpu", "h100")] == [None, "lab"]


@pytest.mark.parametrize(
    ("directive", "problem"),
    [
        ("--dependency=afterany:3", "only afterok"),
        ("--dependency=afterok:3?afterok:4", "only afterok"),
        ("--dependency=afterok:$FIRST", "should be the id"),
        ("--array=0-999999999", "limit of 1,000"),
        ("--array=5-1", "not an index"),
        ("--begin=now+1hour", "cannot be translated"),
        ("hetjob", "heterogeneous"),
        ("--time=2h", "not a time"),
        ("--nodes = 2", "not an option"),
        ("\u2013nodes=2", "not an option"),
        ("--ntaks=2", "Slurm has --ntasks"),
        ("--gpu=2", "ambiguous"),
        ("--mem", "needs a value"),
        ("-J 'open", "quotation"),
    ],
)
def test_what_would_change_the_meaning_is_refused_with_its_line(read, directive, problem):
    with pytest.raises(InvalidInput, match=f"job.sbatch:3: .*{problem}"):
        read("-N1", directive)


def test_what_is_left_out_is_named(read, caplog):
    body = "module load cuda\n#SBATCH -N9\necho $SLURM_CLUSTER_NAME $SLURM_JOB_ID"
    assert read("--mail-type=END", "--array=1-4%2", "--site-thing=1", body=body).chips == 1
    for told in ":2: --mail-type", ":3: --array: %", ":4: --site-thing", ":6: this #SBATCH follows":
        assert told in caplog.text
    assert "has them: module." in caplog.text and "not set: SLURM_CLUSTER_NAME." in caplog.text


def test_only_the_files_that_a_script_needs_are_sent(read, tmp_path):
    for name in "train.py", "net.py", "lib/__init__.py", "conf/a.yaml", "notes/x", ".bashrc", "key":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    body = "source ~/.bashrc /etc/key # \necho notes\npython ./train.py --config=conf/a.yaml"
    assert set(read(body=body).files) == {"train.py", "net.py", "lib", "conf"}
    spec = read(body=f"#MYRIAD files: [key]\n#MYRIAD retries: 2\n#MYRIAD env: {{A: b}}\n{body}")
    assert (spec.files, spec.retries, spec.env["A"]) == ({"key": str(tmp_path / "key")}, 2, "b")


def test_any_script_gives_a_spec_or_names_its_fault(read):
    draw, accepted = random.Random(0), 0
    values = ["1", "2", "4", "0", "-1", "", "gpu:2", "gpu:", "a:b", "1-3", "1-3:0", "3-", "4G", "²"]
    values += [
        "9" * 30,
        "999999999",
        "1:2:3:4",
        "afterok:",
        "afterok:1",
        ",",
        "%",
        "A=1",
        "'",
        "\0",
    ]
    read_ones = ["nodes", "ntasks", "gres", "gpus", "array", "time", "mem", "export", "dependency"]
    for _ in range(600):
        names = draw.choices([*sorted(options.KNOWN), *read_ones * 20], k=draw.randint(1, 3))
        lines = [f"--{name}{draw.choice('== ')}{draw.choice(values)}" for name in names]
        try:
            accepted += read(*lines).chips >= 1
        except InvalidInput as error:
            assert "job.sbatch" in str(error), lines
    assert 50 < accepted < 550
