"""Running a comparison's replays side by side, on a private Ray that leaves nothing behind."""

import pickle
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from myriad.errors import MyriadError
from myriad_kernel.trays.embedded_ray import embedded_ray
from myriad_modelbuilder.comparing.comparison import Comparison
from myriad_modelbuilder.comparing.findings import Trial, run_trial


def run_trials(
    comparison: Comparison, seeds: int, workers: int | None, on_trial: Callable[[], object]
) -> list[list[Trial]]:
    """A row for each variant, and a column for each seed. Call it once, on the main thread."""
    variants = range(len(comparison.variants))
    with _throwaway_ray() as folder:
        # A file, since a long trace would outgrow the private Ray's small object store.
        file = folder / "comparison.pickle"
        file.write_bytes(pickle.dumps(comparison))
        trials = {}
        for seed, variant, trial in _as_completed(file, product(range(seeds), variants), workers):
            if isinstance(trial, MyriadError):
                name = comparison.variants[variant].name
                raise type(trial)(f"{name}: {trial}", trial.reason)
            trials[variant, seed] = trial
            on_trial()
    return [[trials[variant, seed] for seed in range(seeds)] for variant in variants]


def _as_completed(
    file: Path, due: Iterator[tuple[int, int]], workers: int | None
) -> Iterator[tuple[int, int, Trial | MyriadError]]:
    import ray

    task = ray.remote(max_retries=0)(_run)
    at_once = workers or int(ray.cluster_resources()["CPU"])
    running: list[Any] = []
    while running := running + [task.remote(file, *n) for n in islice(due, at_once - len(running))]:
        (done,), running = ray.wait(running)
        try:
            yield ray.get(done)
        except ray.exceptions.WorkerCrashedError:
            raise MyriadError(
                "A replay's process died. If memory ran out, give fewer --workers.", "WORKER_DIED"
            ) from None


def _run(file: Path, seed: int, variant: int) -> tuple[int, int, Trial | MyriadError]:
    try:
        return seed, variant, run_trial(_load(file), variant, seed)
    except MyriadError as error:  # Raised, it would arrive wrapped in Ray's traceback.
        return seed, variant, error


@cache
def _load(file: Path) -> Comparison:
    comparison: Comparison = pickle.loads(file.read_bytes())
    return comparison


@contextmanager
def _throwaway_ray() -> Iterator[Path]:
    """Ray that is interrupted while it starts or stops leaves processes, so Ctrl-C waits then."""
    stack = ExitStack()
    try:
        with _signals_deferred():
            folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="myriad-compare-"))
            )
            stack.enter_context(embedded_ray(folder))
        yield folder
    finally:
        with _signals_deferred():
            stack.close()


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Afterwards, a request to stop of any kind acts as Ctrl-C does."""
    heard: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, lambda number, frame: heard.append(number))
    try:
        yield
    finally:
        for number in heeded:
            signal.signal(number, signal.default_int_handler)
    if heard:
        raise KeyboardInterrupt
