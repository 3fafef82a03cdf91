"""The keys that each command prints with `--json`, on a server that has a release's home."""

import json
import shlex
import shutil
from contextlib import chdir

from tests import servers
from tests.manual import ROOT
from tests.scored_tables import easy_and_hard, write_table

# In order. A name in braces is a stored job's, and `last` is what the line before printed.
LINES = """
status; whoami; console; jobs; job {struck}; job {swept}; job {tuned}; why {queued}
logs {swept}; metrics {swept}; metrics {swept} {tuned}; pull {swept}; observations; defrag
update {queued} --priority=-2; wait {swept}; requeue {struck}; delete {retried}
submit planned.yaml --dry-run; submit sweep.yaml; cancel --name=pair
run --pool=kunlun -- true; submit sleeper.yaml; exec {last[id]} -- true; cancel {queued}

model list; model show tuned@1; model alias tuned@1 next; model pull tuned@1
model merge tuned@1 --name=whole; model add tuned-1 --name=copy --base=tiny; model delete copy@1
model add-remote large --name=far --base-url=http://127.0.0.1:9/v1 --key-env=KEY
model evaluate chat --data=rows --rows=2 --max-tokens=2
dataset list; dataset show rows; dataset alias rows@1 next; dataset pull rows --out=rows.jsonl
dataset label prompts.csv --model=chat --out=labelled.jsonl --max-tokens=2
dataset add rows.jsonl --name=again; dataset delete again@1
endpoints; chat chat Hello --max-tokens=2; model-usage
route train scores.csv --cost=small=1 --cost=large=10 --out=route.json
route decide route.json prompts.csv; route apply plain.yaml; route list; route show desk
route delete plain

knowledge add more ask/handbook --no-vectors; knowledge list; knowledge show notes
knowledge search notes leave; knowledge delete more
app new fresh --model=chat; app check fresh; app deploy fresh; app list; app show signing
app run signing you; app approve {last[id]}; app run signing you; app reject {last[id]}
app run signing you; app cancel {last[id]}; app run helper Hello; app trace {last[id]}; app runs
app rollback signing; app reset-link signing; app export signing exported; app delete fresh
serve tiny --name=chat --adapter=tuned= ; rollback chat

cluster show; cluster discover; cluster allow-commands speech; cluster allow-mount /usr/share
cluster allow-host example.com; cluster remove-node cores/cpu01
cluster apply whole.json --dry-run; usage; usage --by=user; usage --by=job --monthly; audit
token list; token confirm --all; token create --tenant=vision --role=user; token revoke {last[id]}
secret set OTHER; secret list; secret delete OTHER
tenant removed; tenant recover {last[0][id]} --into=speech
cordon kunlun/tray-20; drain kunlun/tray-21; maintenance kunlun/tray-22 --at=2900-01-01 --for=2h
uncordon {last[id]}; holds
reserve --tenant=speech --pool=kunlun --chips=8 --at=2900-02-01 --for=1d; unreserve {last[id]}
reservations; inspect kunlun/cabinet-0; inspect kunlun/tray-0; events; diagnose small/tray-0
fault inject nic kunlun/tray-23; repair kunlun/tray-23; backup backup.zip

plan train.yaml --cluster=cluster.yaml
plan small.yaml --system=dgx-h100 --deadline=30d
plan serve.yaml --cluster=cluster.yaml
plan serving/rate.yaml --cluster=serving/cluster.yaml
replay backfill.yaml; import jobs what-if/sacct.txt --out=what-if/trace.csv
import topology what-if/topology.conf --system=dgx-h100 --chips-per-node=4
  --out=what-if/cluster.yaml
compare what-if/what-if.yaml --seeds=2 --workers=1
systems; systems dgx-h100; collective all_reduce 1GB --system=dgx-h100
estimate steps.csv; calibrate steps.csv --system=dgx-h100 --dry-run
"""
UNRECORDED = {
    *("forward", "app serve"),  # They run until they are stopped.
    *("demo", "restore", "migrate", "leave-ray", "tenant delete"),  # They need another home.
}
STEP_TIMES = (
    "system,chips,model,seq_len,global_batch,tp,pp,step_s\ndgx-h100,8,llama3-8b,8192,64,2,1,7.4\n"
)
_COMMAND = "kind: command\npool: kunlun\nmemory: 100MB\n"
_TRAINING = "kind: train\nmodel: llama3-8b\nglobal_batch: 64\nseq_len: 2048\ntokens: 10B\n"
_FILES = {
    "sweep.yaml": _COMMAND + "name: pair\ncommand: sleep 1000\nsweep: {N: [1, 2]}",
    "sleeper.yaml": _COMMAND + "command: sleep 1000\ngrace: 0",
    "small.yaml": _TRAINING,
    "planned.yaml": _TRAINING + "chips: {min: 8, max: 16}",
    "plain.yaml": "name: plain\nmodels: [chat, tuned]",
    "prompts.csv": "id,prompt\n1,hello weather\n2,prove this lemma\n",
    "steps.csv": STEP_TIMES,
}


def lines():
    rows = LINES.replace("\n  ", " ").splitlines()
    return [line.strip() for row in rows for line in row.split(";") if line.strip()]


def printed_keys(server, folder, lines):
    """Each line, with the keys that it printed. The lines change what the server stores."""
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    write_table(folder / "scores.csv", easy_and_hard())
    with server.client() as admin, chdir(folder):
        names, last = {job.name: job.id for job in admin.jobs()}, None
        (folder / "whole.json").write_text(admin.cluster().spec.model_dump_json())
        for line in lines:
            before, dashes, after = line.format(last=last, **names).partition(" -- ")
            words = [*shlex.split(before), "--json", *dashes.split(), *shlex.split(after)]
            if words[0] == "exec":
                servers.eventually(lambda job=last["id"]: admin.job(job).state == "running")
            done = servers.myriad(server.home.root, *words, stdin="a secret", KEY="none")
            assert done.returncode == 0, f"{line}\n{done.stderr}"
            last = json.loads(done.stdout)
            yield line, sorted(keys_of(last))


def keys_of(data, path=""):
    """Such as `[].placement[].tray`, for a list of jobs."""
    if isinstance(data, list):
        return {key for item in data for key in keys_of(item, f"{path}[]")}
    if isinstance(data, dict):
        return {
            key
            for name, value in data.items()
            for key in (f"{path}.{name}", *keys_of(value, f"{path}.{name}"))
        }
    return set()


def lost(then, now):
    """Keys that an object has lost. A null or an empty list cannot show any."""
    objects = {key.rpartition(".")[0] for key in now}
    missing = [key for key in then if key not in now]
    if then and not set(then) & set(now):
        return missing  # The whole document has another shape.
    return [key for key in missing if key.rpartition(".")[0] in objects]
