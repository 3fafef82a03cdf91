"""One of two ranks, going through several fine-tunes, since it takes seconds to start."""

import os
import pickle
import signal
import sys
from functools import cache, partial
from pathlib import Path

import torch

from myriad_modelbuilder.models.tuning import attempt, ranks
from myriad_modelbuilder.models.tuning.messages import StepMeasured

attempt.load_tokenizer = cache(attempt.load_tokenizer)
plan, rank, usual = Path(sys.argv[1]), int(sys.argv[2]), ranks.Ranks
for order, fatal_step in pickle.loads(plan.read_bytes()):
    ranks.Ranks = partial(usual, dtype=torch.bfloat16) if "bf16" in order.folder.name else usual
    events = []
    try:
        for event in attempt.tune(order, rank, order.folder):
            events.append(event)
            if rank and isinstance(event, StepMeasured) and event.step == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)
    except ConnectionError as error:
        events.append(error)
    if rank == 0:
        (order.folder / "events").write_bytes(pickle.dumps(events))
    if fatal_step:
        os._exit(0)
    torch.distributed.destroy_process_group()
os._exit(0)
