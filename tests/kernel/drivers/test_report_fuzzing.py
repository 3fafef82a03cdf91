"""Whatever a program reports or prints, its job can still be stored, sent and shown."""

import json
import random

import pytest

from myriad.resources import Job
from myriad.v1 import jobs_pb2
from myriad.wire.messages import from_message, to_message
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.views import job_view
from myriad_kernel.drivers.node.ranks.report_file import Complaint
from myriad_kernel.drivers.node.ranks.step_lines import StepLine
from myriad_kernel.drivers.tasks.steps.megatron_log import steps_in
from myriad_kernel.drivers.tasks.steps.tracker import StepTracker
from myriad_ops.cli.jobs.step_view import step_fields
from tests.builders import Hosted
from tests.kernel.drivers.test_steps import read_file
from tests.sdk.fuzzing import TIMES

SEEDS = range(12 * TIMES)
NUMBERS = ["0", "-1", "1", "7", "2.5", "5e-324", "1e-9", "9e6", "1e15", "1e30", "9e299", "-9e299"]
NUMBERS += ["1.7e308", "-1.7e308", "1e999", "NaN", "-Infinity", "9" * 5000, "999999999999999"]
VALUES = [*NUMBERS, '"3"', '"nan"', "true", "null", "[1]", '{"step": 9}', '"\\ud800"', '"}{"']
NAMES = ["loss", "steps", "rank", "unix_s", "step_s", "compute_s", "checkpoint", "pause", "\\u0000"]
MEGATRON = [
    " iteration {}/ {} | elapsed time per iteration (ms): {} | lm loss: {} | grad norm: {} |",
    " validation loss at iteration {} | lm loss value: {} |",
    "saving checkpoint at iteration {}",
    "successfully saved checkpoint from iteration {} to ckpt",
]


def steps(rng):
    """Mostly rising, as a program's are, so that they get timed."""
    step = 0
    for _ in range(60):
        step = rng.randrange(step + 1) if rng.random() < 0.03 else step + 1
        yield rng.choice(VALUES) if rng.random() < 0.03 else step


def spoilt(rng, line):
    at = rng.randrange(len(line))
    ways = line[:at], line[:at] + rng.randbytes(20) + line[at:], line + b" " * 70_000, b"[" * 70_000
    return rng.choice(ways) if rng.random() < 0.1 else line


def report_lines(rng, folder):
    usual = {name: rng.choice(NUMBERS) for name in rng.sample(NAMES, 5)}
    content = b""
    for step in steps(rng):
        fields = {"step": step, **usual, rng.choice(NAMES): rng.choice(VALUES)}
        line = "{" + ", ".join(f'"{name}": {value}' for name, value in fields.items()) + "}"
        content += spoilt(rng, line.encode()) + rng.choice([b"\n", b"\n", b"\r\n", b""])
    folder.mkdir()
    items = read_file(folder, *pieces(rng, content))
    assert sum(isinstance(item, Complaint) for item in items) <= 4
    return [item for item in items if isinstance(item, StepLine)]


def log_lines(rng, _folder):
    usual, lines = rng.choices(NUMBERS, k=2), []
    for step in steps(rng):
        form = rng.choices(MEGATRON, [9, 1, 1, 1])[0]
        line = form.format(step, *usual, *rng.choices(NUMBERS, k=2))
        lines += steps_in(spoilt(rng, line.encode()).decode(errors="replace"), len(lines) * 2.0)
    return lines


def pieces(rng, content):
    cuts = sorted(rng.choices(range(len(content)), k=5))
    return [content[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@pytest.mark.parametrize("source", [report_lines, log_lines])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_can_be_shown_whatever_it_has_said(seed, source, tmp_path):
    rng, host = random.Random(seed), Hosted(16)
    job, tracker = host.submit(chips=16), StepTracker({"a": 8, "b": 8}, None, 1)
    epoch = job.working_leases[0].epoch
    # The shorter one sets the length.
    for lines in zip(source(rng, tmp_path / "a"), source(rng, tmp_path / "b"), strict=False):
        host.now_s += 1
        for tray, line in enumerate(lines):
            tracker.add(tray, [line], host.now_s)
        if (pace := tracker.pace()) is None:
            continue
        for step, values, keeps_later in tracker.take_figures(host.now_s):
            measured = w.Measured(epoch, step, values, pace.progress, keeps_later)
            host.kernel.handle(measured, host.now_s)
        host.kernel.handle(w.Paced(epoch, pace), host.now_s)
        if host.now_s % 4 == 0:
            view = job_view(job, host.now_s, None, host=host.state.host)
            sent = from_message(Job, to_message(jobs_pb2.Job, view))
            json.dumps(sent.model_dump(), allow_nan=False)
            assert 0 <= sent.progress <= 1 and " inf " not in str(step_fields(sent))
    host.schedule()
    assert job.state == "running"


@pytest.mark.parametrize("seed", SEEDS)
def test_sound_lines_arrive_however_they_are_ended_and_cut(seed, tmp_path):
    rng, end = (
        random.Random(seed),
        [b"\n", b"\r\n", b"\r", b",\n", b"", b"\n\xff\0junk\n"][seed % 6],
    )
    note = {"formula": r"\frac{a}{b}{", "more": {"step": 0}}
    lines = [json.dumps({"step": step, "loss": step / 2, **note}).encode() for step in range(1, 40)]
    items = read_file(tmp_path, *pieces(rng, b"\xef\xbb\xbf" + end.join(lines)))
    found = [(item.step, item.figures) for item in items if isinstance(item, StepLine)]
    assert found == [(step, {"loss": step / 2}) for step in range(1, 40)]
