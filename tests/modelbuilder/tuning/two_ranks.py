"""Two ranks go through several fine-tunes. They share their imports, which take seconds."""

import os
import pickle
import signal
import sys
from functools import partial
from pathlib import Path

from myriad_modelbuilder.models.serving.engine import startup
from myriad_modelbuilder.models.tuning.messages import StepMeasured

runs = pickle.loads(Path(sys.argv[1]).read_bytes())
# All runs have the same tokenizer.
tokenizer = startup.start(
    "myriad_modelbuilder.models.tuning.attempt:load_tokenizer", runs[0][0].model.files.base
)

import torch  # noqa: E402

from myriad_modelbuilder.models.tuning import attempt, ranks  # noqa: E402

attempt.load_tokenizer = lambda _: tokenizer
torch.set_num_threads(1)
rank, usual = int(os.fork() == 0), ranks.Ranks
for order, fatal_step in runs:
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
