"""Running a comparison's replays side by side, on a private Ray that leaves nothing behind."""

import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from myriad.errors import MyriadError
from myriad_kernel.drivers.node.ray_cluster.embedded import embedded_ray
from myriad_modelbuilder.whatif.compare.comparison import Comparison
from myriad_modelbuilder.whatif.compare.findings import Trial, run_trial

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LOOK_UP_EVERY_S = 0.2


def run_trials(
    comparison: Comparison, seeds: int, workers: int | None, on_trial: Callable[[], object]
) -> list[list[Trial]]:
    """A row for each variant, and a column for each seed. Call it once, on the main thread."""
    variants, trials = range(len(comparison.variants)), {}
    with _throwaway_ray() as (folder, stop):
        # A file, since a long trace would outgrow the private Ray's small object store.
        file = folder / "comparison.pickle"
        file.write_bytes(pickle.dumps(comparison))
        due = product(range(seeds), variants)
        for seed, variant, trial in _as_completed(file, due, workers, stop):
            if isinstance(trial, MyriadError):
                name = comparison.variants[variant].name
                raise type(trial)(f"{name}: {trial}", trial.reason)
            trials[variant, seed] = trial
            on_trial()
    return [[trials[variant, seed] for seed in range(seeds)] for variant in variants]


def _as_completed(
    file: Path, due: Iterator[tuple[int, int]], workers: int | None, stop: Event
) -> Iterator[tuple[int, int, Trial | MyriadError]]:
    import ray

    task = ray.remote(max_retries=0)(_run)
    at_once = workers or int(ray.cluster_resources()["CPU"])
    running: list[Any] = []
    while not stop.is_set():
        running += [task.remote(file, *each) for each in islice(due, at_once - len(running))]
        if not running:
            return
        done, running = ray.wait(running, timeout=_LOOK_UP_EVERY_S)
        try:
            yield from ray.get(done)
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
def _throwaway_ray() -> Iterator[tuple[Path, Event]]:
    """A folder, and whether a signal has asked for a stop, which ends as Ctrl-C does.

    Ray that is interrupted while it starts or stops leaves processes, so signals only set the
    event. Ctrl-C reaches the workers too, and whatever error that causes is beside the point.
    """
    stop = Event()
    before = {n: signal.getsignal(n) for n in _STOPS if signal.getsignal(n) != signal.SIG_IGN}

    def listen() -> None:
        for number in before:
            signal.signal(number, lambda *_: stop.set())

    listen()
    try:
        with TemporaryDirectory(prefix="myriad-compare-") as folder, embedded_ray(Path(folder)):
            listen()  # Ray has taken SIGTERM for itself.
            yield Path(folder), stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if stop.is_set():
            raise KeyboardInterrupt
