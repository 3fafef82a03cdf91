import random
from types import SimpleNamespace

import pytest

from myriad.errors import InvalidInput
from myriad.sbatch import options, shell
from myriad.specs.loading import load_cluster, load_job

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


def slurm_pool(name, chips=4, **fields):
    node = {"name": "n", "chips": chips, "cpus": 8, "memory": "8GB"}
    pool = {"name": name, "driver": "slurm", "system": "dgx-h100", "work_dir": "/w"}
    return pool | {"nodes": [node]} | fields


def server_with(*pools, trusted=()):
    cluster = {"pools": pools, "allow_commands": trusted, "allow_unsandboxed": trusted}
    return SimpleNamespace(
        job=lambda number: SimpleNamespace(sweep="sweep-7" if number in "78" else ""),
        cluster=lambda: SimpleNamespace(spec=load_cluster(cluster)),
        whoami=lambda: SimpleNamespace(tenant="default"),
    )


POOLS = (
    slurm_pool("gpu-h100", partition="gpu", gres="gpu:h100"),
    slurm_pool("gpu-2080ti", partition="gpu", gres="gpu:2080ti"),
    slurm_pool("cores", 8, system="cpu"),
)
OWN_SLURM = server_with(*POOLS, trusted=["default"])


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
        # As Slurm 22.05 allocates these.
        ("--gres=gpu:2 --gpus-per-node=4", (2, 0.5, None)),
        ("--gpus=8 --gpus-per-node=2 --mem-per-gpu=1G", (8, 0.5, 2 * GIB)),
        ("-N3 --ntasks-per-gpu=1", (3, 0.5, None)),
        ("--gres=gpu:2080ti", (1, 0.5, None)),
        ("\n#SLURM --gres=gres:gpu:3\n#SLURM is no more than a comment", (3, 0.5, None)),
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
    assert [read(f"-a 1-9{limit}").max_parallel for limit in ("", "%0", "%2")] == [None, None, 2]
    server = server_with({"name": "lab", "driver": "ray", "system": "dgx-h100"})
    spec = read("-d afterok:3:7,afterok:8", "-p gpu,lab", server=server, name="job.sub")
    assert (spec.after, spec.pool) == (("job-3", "sweep-7", "job-8"), "lab")
    assert read("-p gpu", server=server).pool is None


@pytest.mark.parametrize(
    ("directives", "pool", "chips"),
    [
        ("-p gpu --gres=gpu:2", "gpu-h100", 2),
        ("-p gpu --gres=gpu:2080ti:2", "gpu-2080ti", 2),
        ("--gpus=2080ti:3", "gpu-2080ti", 3),
        ("-p cores,gpu --gpus=1", "gpu-h100", 1),
        ("-p gpu -N2 --exclusive", "gpu-h100", 8),
        ("-n2 -c3", "cores", 6),
        ("-p cores --exclusive", "cores", 8),
    ],
)
def test_on_slurm_a_script_gets_the_hardware_that_it_names(read, directives, pool, chips):
    spec = read(directives, server=OWN_SLURM)
    assert (spec.pool, spec.chips) == (pool, chips)


def test_nodes_that_lie_on_one_of_slurms_have_the_cores_and_memory_of_them_all(read):
    sizes = {(2, 1): (6, 2), (4, 1): (8, 4), (4, 2): (6, 2), (2, 4): (3, 1)}
    specs = (read(f"-N{n} --gres=gpu:{g} -c3 --mem=1G", server=OWN_SLURM) for n, g in sizes)
    assert [(spec.cpus, spec.memory // GIB) for spec in specs] == list(sizes.values())


@pytest.mark.parametrize(
    ("directive", "problem"),
    [
        ("-p debug", "no pool for it, but only for cores, gpu"),
        ("--gres=gpu:a100:1", "no gpu:a100"),
        ("--gpus=h100:1,2080ti:1", "only one type"),
        ("-A $PROJECT", "should be a name"),
    ],
)
def test_on_slurm_other_hardware_is_not_put_in_its_place(read, directive, problem):
    with pytest.raises(InvalidInput, match=f"job.sbatch:2: .*{problem}"):
        read(directive, server=OWN_SLURM)


def test_a_script_gets_what_it_needs_of_the_shell_and_no_key(read, monkeypatch, tmp_path, caplog):
    login = {"HOME": str(tmp_path), "BASH_FUNC_module%%": "() { :; }", "MODULEPATH": "/modules"}
    spack = f"/usr/{'a1' * 16}/lib:lib"
    loaded = {"HF_HOME": str(tmp_path / "new"), "LOADEDMODULES": "cuda", "CPATH": spack}
    loaded["_ModuleTable001_"] = "X01vZHVsZVRhYmxlXyA9IHsK"
    keys = {"HF_TOKEN": "hunter2", "DB": "pg://a:hunter2@/usr", "BLOB": "/hunter2/x"}
    keys |= {"COPY_TO": "a:hunter2@host:/usr", "CONDA_CHANNELS": "https://h/t/hunter2/main"}
    others = {"LR": "0.1", "TMPDIR": "/tmp", "RANK": "3", "OWN": "/usr", "SBATCH_QOS": "long"}
    for name, value in (login | loaded | keys | others).items():
        monkeypatch.setenv(name, value)
    body = "#MYRIAD env: {OWN: x}\nmodule load cuda; DB=x; run ~/a ${LR:-1} $DB $RANK $OWN"

    env = read("-A physics -q short -G1", body=body, server=OWN_SLURM).env
    sent = shell.unpacked(env["MYRIAD_SBATCH_LOGIN"])
    assert (login | loaded).items() <= sent.items() and "hunter2" not in str([env, sent])
    assert not sent.keys() & others.keys() and "RANK" not in env
    expected = {"LR": "0.1", "OWN": "x", "SLURM_JOB_ACCOUNT": "physics", "SLURM_JOB_QOS": "long"}
    assert expected.items() <= env.items()
    assert "not translated" not in caplog.text

    env = read("--export=HF_TOKEN,A=\"'b,c'\"", body=body, server=OWN_SLURM).env
    sent = shell.unpacked(env["MYRIAD_SBATCH_LOGIN"])
    assert login.items() <= sent.items() and not sent.keys() & loaded.keys()
    assert (env["HF_TOKEN"], env["A"], "LR" in env) == ("hunter2", "b,c", False)

    env = read("-A physics", body=body, server=server_with(*POOLS)).env
    assert env["LR"] == "0.1" and not env.keys() & {"MYRIAD_SBATCH_LOGIN", "SLURM_JOB_ACCOUNT"}
    for told in "--account: not translated", "has them: module", "$HOME are the job's own folder":
        assert told in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "postgres://ann:hun/ter2@db/runs"),
        ("DSN", "host=db user=ann password=hunter2"),
        ("DATA", "https://bucket.example/rows.tar?sig=hunter2"),
        ("HOOK", "https://chat.example/services/T0/B0/hunter2hunter2hunter2"),
        ("HF", f"hf_{'hunterTwo' * 4}"),
        ("WANDB", "0a" * 20),
        ("INDEX", "0f8fad5b-d9cb-469f-a165-70867728950e"),
        ("MYSQL_PWD", "hunter2"),
    ],
)
def test_a_script_runs_neither_with_a_key_that_it_reads_nor_without(read, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    body = f'export {name}="${name}"; run'
    with pytest.raises(InvalidInput, match=f"may be a key from this shell: {name}") as refused:
        read(body=body)
    assert value not in str(refused.value)
    assert name not in read(body=f"#MYRIAD secrets: [{name}]\n{body}").env
    assert read(f"--export=ALL,{name}", body=body).env[name] == value


@pytest.mark.parametrize(
    "value", ["meta-llama/Llama-3.1-8B-Instruct", "s3://bucket/rows", f"/usr/{'0a' * 20}", "--lr=3"]
)
def test_a_setting_is_not_taken_for_a_key(read, monkeypatch, value):
    monkeypatch.setenv("SETTING", value)
    assert read(body="run $SETTING").env["SETTING"] == value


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
        ("--nodes=4-2", "should rise"),
        ("--array=1-4%x", "whole number"),
        ("--gpus-per-socket=2", "use --gpus-per-node"),
        ("--chdir=~/runs", "expands no ~"),
        ("-J 'open", "quotation"),
    ],
)
def test_what_would_change_the_meaning_is_refused_with_its_line(read, directive, problem):
    with pytest.raises(InvalidInput, match=f"job.sbatch:3: .*{problem}"):
        read("-N1", directive)


def test_what_is_left_out_is_named(read, caplog):
    body = "module load cuda\n#SBATCH -N9\necho $SLURM_CLUSTER_NAME $SLURM_JOB_ID"
    assert read("--mail-type=END", "--gres=shard:2", "--site-thing=1", body=body).chips == 1
    for told in (
        ":2: --mail-type",
        ":3: --gres: 'shard",
        ":4: --site-thing",
        ":6: this #SBATCH follows",
    ):
        assert told in caplog.text
    assert "has them: module." in caplog.text and "not set: SLURM_CLUSTER_NAME." in caplog.text


def test_only_the_files_that_a_script_needs_are_sent(read, tmp_path):
    for name in "train.py", "net.py", "lib/__init__.py", "conf/a.yaml", "notes/x", ".bashrc", "key":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    body = "source ~/.bashrc /etc/key # \necho notes\npython ./train.py --config=conf/a.yaml"
    assert set(read(body=body).files) == {"train.py", "net.py", "lib", "conf"}
    assert not read("--chdir=.", body=body).files
    assert set(load_job(tmp_path / "job.sbatch", None, ["notes/x"]).command[-1:]) == {"notes/x"}
    with pytest.raises(InvalidInput, match="Only a batch script takes arguments"):
        load_job({"kind": "command", "command": "true"}, None, ["x"])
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
    read_ones += ["gpus-per-node", "gpus-per-task", "ntasks-per-node", "ntasks-per-gpu", "chdir"]
    for _ in range(600):
        names = draw.choices([*sorted(options.KNOWN), *read_ones * 20], k=draw.randint(1, 3))
        lines = [f"--{name}{draw.choice('== ')}{draw.choice(values)}" for name in names]
        try:
            accepted += read(*lines, server=draw.choice([None, OWN_SLURM])).chips >= 1
        except InvalidInput as error:
            assert "job.sbatch" in str(error), lines
    assert 50 < accepted < 550
