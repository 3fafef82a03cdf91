"""Made-up input files of any length, each as its lines."""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta


def sacct_dump(rows: int) -> Iterator[str]:
    """The costliest kind of dump, in which no row is a step that can be skipped."""
    rng, submit = random.Random(0), datetime(2024, 1, 1)
    yield (
        "JobID|JobName|User|Account|Partition|QOS|Submit|Start|End|Elapsed|Timelimit|State|NNodes"
        "|AllocTRES|ReqTRES|NodeList\n"
    )
    for job in range(rows):
        submit += timedelta(seconds=rng.randrange(60))
        start = submit + timedelta(seconds=rng.randrange(3600))
        run, nodes = timedelta(seconds=rng.randrange(86400)), 2 ** rng.randrange(7)
        tres = f"billing={rng.randrange(9999)},cpu={96 * nodes},gres/gpu={8 * nodes},node={nodes}"
        moments = "|".join(moment.isoformat() for moment in (submit, start, start + run))
        yield (
            f"{job + 1}|train-{job}|user{job % 300}|team{job % 20}|gpu|normal|{moments}|{run}"
            f"|2-00:00:00|COMPLETED|{nodes}|{tres}|{tres}|gpu[0001-{nodes:04}]\n"
        )


def jobs_table(rows: int) -> Iterator[str]:
    yield "job_id,submit_s,duration_s,num_gpus\n"
    yield from (f"job-{n},{n},{60 + n % 3600},{2 ** (n % 7)}\n" for n in range(rows))


def topology(nodes: int) -> Iterator[str]:
    for n in range(nodes // 16):
        yield f"SwitchName=leaf{n} Nodes=gpu[{16 * n}-{16 * n + 15}]\n"
    yield f"SwitchName=spine Switches=leaf[0-{nodes // 16 - 1}]\n"


def nccl_log(runs: int) -> Iterator[str]:
    for _ in range(runs):
        yield "# nThread 1 nGpus 1 minBytes 8 maxBytes 134217728 step: 2(factor)\n# Using devices\n"
        for n in range(8):
            yield f"#  Rank  {n} Group  0 Pid   100{n} on node device  {n} [0x0{n}] NVIDIA H100\n"
        yield "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
        yield "# (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n"
        for size in (2**power for power in range(3, 28)):
            rate = size / (time_us := 20 + size / 2e5) / 1e3
            result = f"{time_us:.2f} {rate:.2f} {rate * 1.75:.2f} 0"
            yield f"{size} {size // 4} float sum -1 {result} {result}\n"


def collectives_table(rows: int) -> Iterator[str]:
    yield "system,op,chips,chips_per_domain,bytes\n"
    yield from (f"dgx-h100,all_reduce,{8 << n % 4},8,{1024 + n}\n" for n in range(rows))


def fault_trace(faults: int) -> Iterator[str]:
    cause = {"Level": "Hardware Failure", "Class": "GPU", "Desc": "Lost"}
    for n in range(2 * faults):
        record = {"node_id": f"server-{n // 2 % 400}", "event_time": n / 100, "fault_type": cause}
        record["event_type"] = "fault_end" if n % 2 else "fault_start"
        yield f"{',' if n else '['}{json.dumps(record)}\n"
    yield "]\n"


def requests_table(rows: int) -> Iterator[str]:
    yield "arrival_s,input_tokens,output_tokens\n"
    yield from (f"{n / 10},{1 + n % 999},{1 + n % 99}\n" for n in range(rows))


def scores_table(rows: int) -> Iterator[str]:
    yield "id,prompt,score:weak,score:strong\n"
    yield from (f"{n},What is {n} squared?,{n % 2},1\n" for n in range(rows))


def labelled_rows(rows: int) -> Iterator[str]:
    for n in range(rows):
        yield json.dumps({"text": f"Where is payment {n}? " * 4, "label": n % 10}) + "\n"


def scenario(jobs: int) -> Iterator[str]:
    yield "cluster: {pools: [{name: a, system: dgx-h100, chips: 32}]}\njobs:\n"
    for n in range(jobs):
        yield f"  - {{at: {n}s, name: job-{n}, kind: gang, chips: 8, duration: 1h}}\n"


def cluster(tenants: int) -> Iterator[str]:
    yield "pools: [{name: a, system: dgx-h100, chips: 131072}]\ntenants:\n"
    yield from (f"  - {{name: team-{n}, quota: 1}}\n" for n in range(tenants))


def job(words: int) -> Iterator[str]:
    yield "kind: command\ncommand:\n"
    yield from (f"  - word-{n}\n" for n in range(words))


def sweep(values: int) -> Iterator[str]:
    yield "kind: command\ncommand: echo $N\nsweep:\n  N:\n"
    yield from (f"    - value-{n}\n" for n in range(values))


def topology_yaml(nodes: int) -> Iterator[str]:
    yield "- topology: tree\n  tree:\n    switches:\n"
    for n in range(nodes // 16):
        yield f"      - switch: leaf{n}\n        nodes: gpu[{16 * n}-{16 * n + 15}]\n"
    yield f"      - switch: spine\n        children: leaf[0-{nodes // 16 - 1}]\n"


def batch_script(lines: int) -> Iterator[str]:
    yield "#!/bin/bash\n"
    yield from (f"#SBATCH --job-name=try-{n} -N 2 --time=1:00:00\n" for n in range(lines))
    yield from (f"srun python train{n}.py --rank $SLURM_PROCID\n" for n in range(lines))


def step_reports(steps: int) -> Iterator[str]:
    return (json.dumps({"step": n + 1, "loss": 1 / (n + 1)}) + "\n" for n in range(steps))


def megatron_log(steps: int) -> Iterator[str]:
    figures = "elapsed time per iteration (ms): 250.0 | lm loss: 3.5"
    return (f" iteration {n + 1}/{steps} | {figures} |\n" for n in range(steps))


def slurm_nodes(nodes: int) -> Iterator[str]:
    for n in range(nodes):
        yield (
            f"NodeName=gpu{n} CPUAlloc=8 CPUTot=96 Gres=gpu:h100:8 GresUsed=gpu:h100:1(IDX:0)"
            f" NodeAddr=gpu{n} RealMemory=2000000 AllocMem=1000 State=MIXED Partitions=gpu\n"
        )


def slurm_jobs(jobs: int) -> Iterator[str]:
    return (f"own-{n}|{n}|RUNNING|0|1800000000|gpu[{n}-{n + 7}]|None\n" for n in range(jobs))


def slurm_topology(leaves: int) -> Iterator[str]:
    for n in range(leaves):
        yield f"SwitchName=leaf{n} Level=0 LinkSpeed=1 Nodes=gpu[{16 * n}-{16 * n + 15}]\n"


def batch_requests(requests: int) -> Iterator[str]:
    for n in range(requests):
        body = {"model": "m", "messages": [{"role": "user", "content": f"What is {n} squared?"}]}
        yield json.dumps({"custom_id": str(n), "body": body}) + "\n"


def requirements_job(files: int) -> Iterator[str]:
    yield "kind: command\ncommand: 'true'\nrequirements:\n"
    yield from (f"  - r{n}.txt\n" for n in range(files))


def comparison(variants: int) -> Iterator[str]:
    yield "cluster: {pools: [{name: a, system: dgx-h100, chips: 32}]}\n"
    yield "trace: trace.csv\nvariants:\n"
    for n in range(variants):
        yield f"  - {{name: more-{n}, pools: [{{name: a, add_cabinets: {n + 1}}}]}}\n"


def preference_pairs(rows: int) -> Iterator[str]:
    for n in range(rows):
        yield json.dumps({"prompt": f"Is {n} even?", "chosen": "Yes", "rejected": "No"}) + "\n"


def tool_calls_row(calls: int) -> Iterator[str]:
    messages: list[object] = [{"role": "user", "content": "Count."}]
    for id in (f"call-{n}" for n in range(calls)):
        call = {"id": id, "type": "function", "function": {"name": "next", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": "1"})
    messages.append({"role": "assistant", "content": "Done."})
    tools = [{"type": "function", "function": {"name": "next"}}]
    yield json.dumps({"messages": messages, "tools": tools}) + "\n"


def event_stream(events: int) -> Iterator[str]:
    return (f'data: {{"choices": [{{"delta": {{"content": "{n}"}}}}]}}\n\n' for n in range(events))


def app(blocks: int) -> Iterator[str]:
    yield "name: chain\nblocks:\n"
    yield from (
        f"  step{n}: {{type: template, template: '{{{{ text }}}}'}}\n" for n in range(blocks)
    )
