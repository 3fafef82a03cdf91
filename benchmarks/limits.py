"""How each reader's cost grows with its input, and what it takes to refuse too much.

Each reader takes a made-up file in a child process, which may use 1 GB more memory and 30 s of
processor time. Growth is the processor time at ten times the size over that at once, each the best
of four; a quadratic reader would show 100. A refusal is the costlier of a 9 GB file and, where the
reader also limits its rows or names, a file just past that limit. Its detail is the memory that it
took.
"""

import logging
import math
import multiprocessing
import os
import re
import resource
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.readers import READERS, Reader
from myriad import MyriadError

MOST_BYTES, MOST_CPU_S = 10**9, 30
TOO_LARGE_BYTES = 9 * 10**9
TRIES = 4
NAMES_A_LIMIT = re.compile(
    "limit|too large|more than|at most|longer than|may have|is over", re.IGNORECASE
)


class Cost(NamedTuple):
    cpu_s: float
    grown_bytes: int = 0
    refusal: str = ""


def run(inputs: Inputs) -> Iterator[Figure]:
    path = inputs.scratch / "input"
    tiny = [each._replace(items=each.items // 100 + 2, too_many=None) for each in READERS]
    readers = inputs.size(list(READERS), tiny)
    growths = [growth(reader, path, inputs.size(TRIES, 1)) for reader in readers]
    refusals = [refusal(reader, path) for reader in readers if reader.excess != "unlimited"]
    yield from (*growths, *refusals)
    yield worst("Reading ten times the size, in the worst reader", growths)
    yield worst("Refusing a file past a limit, in the worst reader", refusals)


def worst(what: str, figures: Sequence[Figure]) -> Figure:
    found = max(figures, key=lambda figure: figure.value)
    return measured(what, found.value, found.unit, detail=found.what.rpartition(":")[0])


def growth(reader: Reader, path: Path, tries: int) -> Figure:
    times_s = []
    for items in (reader.items, 10 * reader.items):
        write(path, reader.lines(items))
        cost = in_child(reader, path, tries)
        assert not cost.refusal, cost.refusal
        times_s.append(cost.cpu_s)
    detail = f"{shown(path.stat().st_size, 'kB')} in {shown(times_s[1], 'ms')}"
    return measured(
        f"{reader.name}: ten times the size", times_s[1] / times_s[0], "×", at_most(15), detail
    )


def refusal(reader: Reader, path: Path) -> Figure:
    write(path, reader.lines(reader.items))
    os.truncate(path, TOO_LARGE_BYTES)  # The rest is a hole, which takes no room on disk.
    costs = [in_child(reader, path)]
    if reader.too_many:
        write(path, reader.lines(reader.too_many))
        costs.append(in_child(reader, path))
    what, target = f"{reader.name}: refusal", at_most(5)
    if reader.excess == "refused" and not all(NAMES_A_LIMIT.search(cost.refusal) for cost in costs):
        return measured(what, math.inf, "s", target, "no limit was named within the caps")
    grown = shown(max(cost.grown_bytes for cost in costs), "MB")
    return measured(what, round(max(cost.cpu_s for cost in costs), 3), "s", target, grown)


def write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w") as file:
        file.writelines(lines)


def in_child(reader: Reader, path: Path, tries: int = 1) -> Cost:
    """The cost of the quickest try, which is infinite if a cap ends the child."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=capped, args=(reader, path, tries, theirs)
    )
    child.start()
    theirs.close()
    cost = Cost(math.inf)
    with suppress(EOFError):
        cost = ours.recv()
    child.join()
    return cost


def capped(reader: Reader, path: Path, tries: int, answer: Connection) -> None:
    before = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_AS, (before.vms + MOST_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_S,) * 2)
    logging.disable()
    times_s, said = [], ""
    for _ in range(tries):
        began_s = time.thread_time()  # Under a cap, the process's clock moves only in ticks.
        try:
            reader.read(path)
        except MyriadError as error:
            said = str(error).replace(str(path), "")
        times_s.append(time.thread_time() - began_s)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    answer.send(Cost(min(times_s), max(peak_bytes - before.rss, 0), said))
