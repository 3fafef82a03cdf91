"""What a fine-tune runs on each tray: one rank, or a child process for each of several."""

import os
import shutil
import subprocess
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn

from myriad.errors import MyriadError
from myriad.reporting import REPORT_VARIABLE, report
from myriad_modelbuilder.models.serving.engine import startup
from myriad_modelbuilder.models.tuning.messages import (
    CUT_OFF,
    DRAFTS,
    FAILED,
    OUTCOME,
    REQUEST,
    REQUEST_VARIABLE,
    CheckpointSaved,
    Event,
    LogLine,
    Outcome,
    StepMeasured,
    TuningFinished,
    TuningRequest,
)

PYTHON_ARGUMENTS = "-P", "-m", "myriad_modelbuilder.models.tuning.program"
# A rank that has lost another waits, so that the server hears of the cause before the effect.
_CUT_OFF_WAIT_S = 30.0


def main(arguments: list[str]) -> NoReturn:
    request = REQUEST.validate_json(os.environ[REQUEST_VARIABLE])
    if arguments:
        _exit(_run_rank(request, int(arguments[0])))
    if request.gang.tray == 0:
        shutil.rmtree(request.folder / DRAFTS, ignore_errors=True)
    ranks = request.gang.own_ranks
    threads = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = str(max(threads // len(ranks), 1))
    _exit(_run_children(ranks) if len(ranks) > 1 else _run_rank(request, ranks[0]))


def _run_children(ranks: range) -> int:
    """The status of the first to fail. Whoever started this program then ends the others."""
    children = [subprocess.Popen([sys.executable, *PYTHON_ARGUMENTS, str(n)]) for n in ranks]
    for _ in children:
        if status := os.waitstatus_to_exitcode(os.wait()[1]):
            return status if status > 0 else 128 - status
    return 0


def _run_rank(request: TuningRequest, rank: int) -> int:
    # Private to this tray's program, and deleted after it.
    scratch = Path(os.environ[REPORT_VARIABLE]).parent
    try:
        for event in startup.start(f"{__package__}.attempt:tune", request, rank, scratch):
            if rank == 0:
                _tell(request, event)
    except MyriadError as error:
        _leave(request, Outcome(error=str(error), reason=error.reason))
        return FAILED
    except ConnectionError as error:
        time.sleep(_CUT_OFF_WAIT_S)
        print(f"Rank {rank} has lost the others: {error}")
        return CUT_OFF
    except Exception as error:
        traceback.print_exception(error)
        problem = f"{type(error).__name__}: {str(error)[:500]}"
        _leave(request, Outcome(error=problem, reason="WORKER_FAILED"))
        return FAILED
    return 0


def _tell(request: TuningRequest, event: Event) -> None:
    match event:
        case LogLine(line):
            print(line)
        case StepMeasured(step, steps, values, step_s):
            report(step, checkpoint=False, pause=False, steps=steps, step_s=step_s, **values)
        case CheckpointSaved(step, steps):
            report(step, steps=steps, checkpoint=True)
        case TuningFinished(_, metrics):
            _leave(request, Outcome(metrics))


def _leave(request: TuningRequest, outcome: Outcome) -> None:
    """Several of a tray's ranks may fail at once."""
    path = request.folder / request.gang.outcome_file
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(OUTCOME.dump_json(outcome))
    draft.replace(path)


def _exit(status: int) -> NoReturn:
    """At once, since tidying up after torch takes a second, and may wait for a dead rank."""
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
