"""A small GPT that learns bytes of text, on as many processes as `torchrun` starts.

It takes its batch and its layout from Myriad's variables, and runs without Myriad too.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import myriad

STEPS = int(os.environ.get("MYRIAD_STEPS", "200"))
BATCH = int(os.environ.get("MYRIAD_GLOBAL_BATCH", "16"))
SEQ_LEN = int(os.environ.get("MYRIAD_SEQ_LEN", "64"))
MICRO_BATCH = int(os.environ.get("MYRIAD_MICRO_BATCH", "8"))
RECOMPUTES = os.environ.get("MYRIAD_RECOMPUTE") == "full"
SAVE_EVERY_S = float(os.environ.get("MYRIAD_CHECKPOINT_INTERVAL_S", "60"))
CHECKPOINT = Path("checkpoint.pt")


class Block(nn.Module):
    def __init__(self, width, heads, mlp_width):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, mlp_width), nn.GELU(), nn.Linear(mlp_width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config["hidden_size"]
        sizes = width, config["num_attention_heads"], config["intermediate_size"]
        self.tokens = nn.Parameter(0.02 * torch.randn(config["vocab_size"], width))
        self.positions = nn.Parameter(0.02 * torch.randn(config["max_position_embeddings"], width))
        self.blocks = nn.ModuleList(Block(*sizes) for _ in range(config["num_hidden_layers"]))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens):
        x = functional.embedding(tokens, self.tokens) + self.positions[: tokens.shape[1]]
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if RECOMPUTES else block(x)
        return self.norm(x) @ self.tokens.T


def batch_of(text, step):
    """The same rows whatever the layout, and after any restart."""
    seeded = torch.Generator().manual_seed(step)
    starts = torch.randint(len(text) - SEQ_LEN, (BATCH, 1), generator=seeded)
    return text[starts + torch.arange(SEQ_LEN + 1)].long()


def accumulate(model, rows):
    """Adds these rows' part of the batch's gradient, and returns their part of its loss."""
    total = 0.0
    has_bf16 = rows.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    for micro in rows.split(MICRO_BATCH) if len(rows) else ():
        with torch.autocast("cuda", torch.bfloat16, enabled=has_bf16):
            logits = model(micro[:, :-1]).flatten(0, 1)
            loss = functional.cross_entropy(logits, micro[:, 1:].flatten()) * len(micro) / BATCH
        loss.backward()
        total += loss.item()
    return total


def save(model, optimizer, step):
    """Under another name first, so that a kill leaves the last checkpoint whole."""
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    torch.save(state, unfinished := CHECKPOINT.with_suffix(".tmp"))
    unfinished.replace(CHECKPOINT)
    myriad.report(step, checkpoint=True)


def resume(model, optimizer):
    """Nodes may share no disk, so the first rank's checkpoint counts. Returns its step."""
    is_mine = dist.get_rank() == 0 and CHECKPOINT.exists()
    found = [torch.load(CHECKPOINT, "cpu") if is_mine else None]
    dist.broadcast_object_list(found)
    if (state := found[0]) is None:
        return 0
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    if is_mine:
        print(f"Resumed from step {state['step']}")
    return state["step"]


def train(device):
    rank, replicas = dist.get_rank(), dist.get_world_size()
    # Python's own manual, which every installation has.
    text = torch.tensor(list("".join(topics.values()).encode()), dtype=torch.uint8)
    torch.manual_seed(0)
    model = GPT(json.loads(Path("config.json").read_text())).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, fused=True)
    # One all-reduce sums every gradient, the loss, and the ranks that were told to stop.
    sizes = [parameter.numel() for parameter in model.parameters()]
    sums = torch.zeros(sum(sizes) + 2, device=device)
    for parameter, part in zip(model.parameters(), sums[:-2].split(sizes), strict=True):
        parameter.grad = part.view_as(parameter)
    stops = []
    signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
    saved = time.monotonic()
    for step in range(resume(model, optimizer) + 1, STEPS + 1):
        began = time.monotonic()
        sums.zero_()
        sums[-2] = accumulate(model, batch_of(text, step)[rank::replicas].to(device))
        sums[-1] = len(stops)
        compute_s = time.monotonic() - began
        dist.all_reduce(sums)
        optimizer.step()
        loss, must_stop = sums[-2:].tolist()
        myriad.report(step, loss=loss, compute_s=compute_s)
        if rank == 0 and (step % 20 == 0 or step == STEPS):
            print(f"Step {step}: loss {loss:.3f}")
        if rank == 0 and (must_stop or step == STEPS or time.monotonic() - saved > SAVE_EVERY_S):
            save(model, optimizer, step)
            saved = time.monotonic()
        if must_stop:
            dist.barrier()
            sys.exit(128 + signal.SIGTERM)


if __name__ == "__main__":
    if any(os.environ.get(f"MYRIAD_{axis}", "1") != "1" for axis in ("TP", "PP", "CP")):
        sys.exit("This program is only data-parallel. Pin `layout: {tp: 1, pp: 1, cp: 1}`.")
    local_rank, has_gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.is_available()
    if has_gpus:
        torch.cuda.set_device(local_rank)
    dist.init_process_group("nccl" if has_gpus else "gloo")
    train(torch.device("cuda", local_rank) if has_gpus else torch.device("cpu"))
    dist.destroy_process_group()
