"""Builders for `train` jobs with a command."""

from myriad_kernel.core import task_messages as w
from myriad_kernel.core.steps import Pace


def gpt_config(width=128, layers=2):
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
    rest = {"num_attention_heads": 4, "max_position_embeddings": 256, "vocab_size": 256}
    return {"model_type": "gpt2", **sizes, **rest}


def small_gpt(width=128, layers=2, **fields):
    model = {"name": "gpt", "config": gpt_config(width, layers)}
    shape = {"model": model, "chips": 1, "global_batch": 8, "seq_len": 64, "steps": 100}
    return {"kind": "train", "command": "torchrun train.py"} | shape | fields


def report(cluster, job, step, step_s, **fields):
    pace = Pace(step, job.spec.total_steps, step_s=step_s, samples=step - 1, **fields)
    cluster.kernel.handle(w.Paced(job.working_leases[0].epoch, pace), cluster.now_s)
    cluster.schedule()
