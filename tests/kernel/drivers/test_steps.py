"""From a program's lines to its pace, a slow tray and the watchdog's verdict."""

import asyncio
import json
import math
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

import myriad
from myriad_kernel.drivers.node.ranks.report_file import Complaint, ReportFile, Usage
from myriad_kernel.drivers.node.ranks.step_lines import StepLine, read_line
from myriad_kernel.drivers.tasks.steps.megatron_log import steps_in
from myriad_kernel.drivers.tasks.steps.tracker import StepTracker
from myriad_kernel.drivers.tasks.steps.watchdog import Watchdog

TRAYS = {"lab/a": 2, "lab/b": 2, "lab/c": 2, "lab/d": 2}
LINE = b'{"step": 7, "loss": 2.5}'


def tracker(steps=100, stages=1):
    return StepTracker(TRAYS, steps, stages)


def losses(*steps, loss=1.0, **fields):
    return [StepLine(step, {"loss": loss}, **fields) for step in steps]


def stored(steps, table=None):
    """What the database would hold, by step."""
    table = {} if table is None else table
    for step, values, keeps_later in steps.take_figures(0.0):
        for later in [each for each in table if each > step and not keeps_later]:
            del table[later]
        table.setdefault(step, {}).update(values)
    return table


def read_file(folder, *writes):
    """All that is reported of a file to which each of `writes` is done between two polls."""

    async def follow():
        file, ending = ReportFile(), asyncio.Future()
        path = file.create(folder)
        for write in writes:
            if callable(write):
                write(path)
            else:
                with path.open("ab") as appended:
                    appended.write(write)
            await file._catch_up()
        ending.set_result(0)
        await file.follow(os.getpid(), ending)
        items, done = [], 0
        while (read := await file.read(done))[0]:
            items, done = items + list(read[0]), read[1]
        return items

    return asyncio.run(follow())


@pytest.mark.parametrize(
    "line",
    [
        b"\xef\xbb\xbf" + LINE + b"\r",
        b'{"step": 6, "lo' + LINE,
        b'{"step": "7", "loss": "2.5"},',
        b'  {"loss": 2.5, "step": 7.0, "note": "x", "ok": true, "more": {"a": 1}}',
        b'{"step": 7, "loss": 2.5, "unix_s": NaN, "compute_s": 1e999, "\\u001b[2J": 1, "rank": -1}',
        b'{"step": 7, "loss": 2.5, "step_s": -1, "steps": 0, "rank": 1' + b"0" * 400 + b"}",
    ],
)
def test_an_untidy_line_means_the_same(line):
    assert read_line(line) == StepLine(7, {"loss": 2.5})


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b"step 7", "not a JSON object"),
        (b'{"a":' * 10_000, "not a JSON object"),
        (b'{"step": 1' + b"0" * 5000 + b"}", "not a JSON object"),
        (b'{"loss": 2}', "no `step`"),
        *(
            (b'{"step": %s}' % it, "whole number")
            for it in (b"-1", b"1.5", b"true", b'"x"', b"1e99")
        ),
    ],
)
def test_nonsense_is_named(line, problem):
    with pytest.raises(ValueError, match=problem):
        read_line(line)


def test_torn_huge_and_wrong_lines_cost_only_themselves(tmp_path):
    items = read_file(
        tmp_path,
        b'{"step": 1}\n{"st',
        b'ep": 2}\n\n' + b"x" * 300_000,
        b"x" * 70_000 + b'\n{"step": 3}\n' + b"\xff\n" * 50,
        lambda path: path.write_bytes(b'{"step": 4}\n'),
        lambda path: (path.unlink(), os.mkfifo(path)),
        lambda path: (path.unlink(), path.symlink_to(tmp_path / "other")),
        lambda path: path.write_bytes(b'{"step": 99}\n'),
        lambda path: path.unlink(),
        b'{"step": 5}',
    )
    assert [it.step for it in items if isinstance(it, StepLine)] == [1, 2, 3, 4, 5]
    complaints = [it.text for it in items if isinstance(it, Complaint)]
    assert len(complaints) == 3 and "longer than" in complaints[0]


def test_a_loss_that_diverges_is_mentioned_once(tmp_path):
    note, *lines = read_file(tmp_path, b'{"step": 1, "loss":NaN}\r{"step": 2, "loss": NaN}\r')
    assert "step 1 is not finite" in note.text
    assert lines == [StepLine(step, {"loss": math.nan}) for step in (1, 2)]


@pytest.mark.parametrize("fields", ["lm loss: NAN |", "number of nan iterations:   1 |"])
def test_megatrons_loss_can_diverge_too(fields):
    log = f" iteration 3/ 9 | elapsed time per iteration (ms): 5.0 | {fields}"
    assert [line.figures for line in steps_in(log, 9.0)] == [{"loss": math.nan}]


def test_a_line_is_timed_by_when_it_was_written_and_a_vast_file_by_its_end(tmp_path):
    def write(path):
        os.truncate(path, 2**40)
        with path.open("ab") as file:
            file.write(b'\n{"step": 1}\n{"step": 2}\n')
        os.utime(path, (5, 5))

    note, *lines = read_file(tmp_path, write)
    assert lines == [StepLine(1), StepLine(2, unix_s=5)]
    assert "(1.1 TB) of the report file was skipped" in note.text


def test_report_writes_such_lines_and_is_harmless_and_light(tmp_path, monkeypatch):
    monkeypatch.delenv("MYRIAD_REPORT_FILE", raising=False)
    myriad.report(1, loss=1)
    monkeypatch.setenv("MYRIAD_REPORT_FILE", str(tmp_path / "no" / "folder"))
    myriad.report(1, loss=1)
    monkeypatch.setenv("MYRIAD_REPORT_FILE", str(path := tmp_path / "steps"))
    monkeypatch.setenv("RANK", "3")
    myriad.report(step=7, loss=2.5, note="x", none=None, checkpoint=True)
    line = read_line(path.read_bytes())
    assert replace(line, unix_s=None) == StepLine(7, {"loss": 2.5}, rank=3, checkpoint=True)
    assert json.loads(path.read_bytes())["unix_s"] == line.unix_s > 0
    code = "import myriad, sys; myriad.report(1); assert not {'pydantic', 'grpc'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_megatrons_own_lines_are_reports():
    log = (
        " [2026-03-01 10:00:00] iteration       20/     500 | consumed samples:         5120 |"
        " elapsed time per iteration (ms): 1530.4 | throughput per GPU (TFLOP/s/GPU): 410.2 |"
        " learning rate: 1.500000E-04 | global batch size:   256 | lm loss: 7.250000E+00 |"
        " loss scale: 1.0 | grad norm: 2.125 | number of skipped iterations:   0 |\n"
        "iteration 3/4 | of something else |\n"
        " validation loss at iteration 20 | lm loss value: 7.5E+00 | lm loss PPL: 1.8E+03 | \n"
        "saving checkpoint at iteration      20 to ckpt in torch_dist format\n"
        "  successfully saved checkpoint from iteration      20 to ckpt [ t 1/1, p 1/1 ]"
    )
    figures = {"loss": 7.25, "learning_rate": 1.5e-4, "grad_norm": 2.125}
    assert list(steps_in(log, 9.0)) == [
        StepLine(20, figures, 500, unix_s=9.0, step_s=pytest.approx(1.5304)),
        StepLine(20, {"eval_loss": 7.5}),
        StepLine(pause=True),
        StepLine(20, checkpoint=True),
    ]


def test_warm_up_and_checkpoints_leave_the_step_time_and_count_towards_the_end():
    steps, now = tracker(steps=200), 0.0
    for step in range(1, 101):
        now += 2.0 + 30 * (step <= 3) + 20 * (step % 10 == 0)
        steps.add(0, losses(step, unix_s=now), 0.0)
        assert step < 6 or steps.pace().step_s == 2.0
    assert steps.pace().progress == 0.5
    assert steps.pace().left_wall_s == pytest.approx(100 * 4.0, rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_ranks_may_report_late_twice_and_by_different_clocks(seed):
    rng, steps, table = random.Random(seed), tracker(), {}
    unsent = []
    for tray in range(4):
        # As in a pipeline, only the last tray knows the loss.
        lines = [
            StepLine(step, {"loss": 1 / step} if tray == 3 else {}, rank=rank, unix_s=unix_s)
            for step in range(1, 41)
            for rank in rng.sample([2 * tray, 2 * tray + 1], 2) * rng.choice([1, 2])
            for unix_s in [1000 * tray + 0.5 * step]
        ]
        unsent.append(lines)
    while any(unsent):
        tray, count = rng.randrange(4), rng.randint(1, 30)
        steps.add(tray, unsent[tray][:count], 0.0)
        del unsent[tray][:count]
        stored(steps, table)
    assert table == {step: {"loss": 1 / step} for step in range(1, 41)}
    assert (steps.pace().step, steps.pace().step_s) == (40, 0.5)


def test_a_resume_replaces_later_steps_and_nothing_else_does():
    steps = tracker()
    steps.add(0, losses(*range(1, 11), 3, 11, 4, 4, 4, 12), 0.0)
    steps.add(0, [StepLine(step, {"eval_loss": 2.0}) for step in (2, 4, 6)], 0.0)
    table = stored(steps)
    assert (steps.step, len(table), table[4]) == (12, 12, {"loss": 1.0, "eval_loss": 2.0})
    steps.add(0, losses(6, 7, 8, loss=0.5), 0.0)
    assert [row["loss"] for row in stored(steps, table).values()] == [1.0] * 5 + [0.5] * 3
    assert steps.step == 8


def test_an_absurd_step_is_outlived():
    steps = tracker()
    steps.add(
        0, [StepLine(step, unix_s=at) for at, step in enumerate([1, 2, 10**12, 4, 5, 6, 7])], 0
    )
    assert (steps.pace().step, steps.pace().step_s) == (7, 1.0)


def test_a_flood_is_thinned_to_its_latest_and_names_are_bounded():
    steps = tracker()
    steps.add(0, [StepLine(n, {"loss": 1, f"n{n}": 1}) for n in range(12_000)], 0.0)
    table = stored(steps)
    assert len(table) <= 10_001 and max(table) == 11_999
    assert len({name for row in table.values() for name in row}) <= 64


@pytest.mark.parametrize(
    ("stages", "times_s", "named"),
    [
        (1, [1.0, 1.02, 1.6, 0.98], "lab/c"),
        (1, [1.0, 1.1, 1.2, 0.98], None),
        (1, [0.01, 0.01, 0.05, 0.01], None),
        (2, [1.0, 1.0, 1.6, 1.6], None),
        (2, [1.5, 1.0, 1.6, 1.6], "lab/a"),
    ],
)
def test_a_slow_tray_is_named_from_its_ranks_own_times(stages, times_s, named):
    steps = tracker(stages=stages)
    for step in range(20):
        for tray, time_s in enumerate(times_s):
            time_s *= 10 if step == 5 * tray else 1
            steps.add(tray, losses(step, rank=2 * tray, unix_s=2.0 * step, compute_s=time_s), 0.0)
    assert (steps.pace().slow and steps.pace().slow.tray) == named


def watched(timeout_s=None, steps=100, last=StepLine(2)):  # noqa: B008
    watchdog, tracked = Watchdog(timeout_s, False, 0.0), tracker(steps)
    for now, line in enumerate([StepLine(1), last]):
        tracked.add(0, [line], now)
        watchdog.note_step(tracked.step, now)
    return watchdog, tracked


def test_by_default_only_an_idle_program_with_steps_left_is_restarted():
    watchdog, steps = watched()
    for now in range(30, 100_000, 30):  # It evaluates for a day.
        watchdog.note_activity(now)
        assert watchdog.verdict(steps, now + 29) is None
    assert "no step for 10m, and its processes were idle" in watchdog.verdict(steps, now + 600)
    spared = [watched(steps=None), watched(steps=2), watched(0), watched(last=StepLine(pause=True))]
    spared.append((Watchdog(5, False, 0.0), tracker()))
    assert [watchdog.verdict(steps, 1e6) for watchdog, steps in spared] == [None] * 5


def test_a_step_timeout_counts_even_for_a_busy_program_but_not_in_a_pause():
    watchdog, steps = watched(60)
    watchdog.note_activity(60)
    assert watchdog.verdict(steps, 60) is None
    assert "step_timeout of 1m, after step 2" in watchdog.verdict(steps, 61)
    steps.add(0, [StepLine(pause=True)], 10)
    steps.add(1, [StepLine(3)], 10.5)  # Another tray's, from before the pause.
    assert watchdog.verdict(steps, 1e6) is None
    steps.add(0, [StepLine(4)], 20)
    assert watchdog.verdict(steps, 1e6)


def test_computing_and_writing_are_work_and_polling_is_not():
    before = Usage.of(os.getppid())
    assert os.getpid() in before.pids and before.cpu_s > 0 and before.moved_bytes > 0
    idle = replace(before, at=before.at + 30, cpu_s=before.cpu_s + 0.3, waits_for_disk=False)
    assert not idle.shows_work_since(before)
    for work in ({"cpu_s": idle.cpu_s + 5}, {"moved_bytes": idle.moved_bytes + 10**7}):
        assert replace(idle, **work).shows_work_since(before)
