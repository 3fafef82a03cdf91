import re
from pathlib import Path

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import Op, load_catalog
from myriad_hwsim.calibration.site.nccl_log import is_log, read_log
from tests.published import published
from tests.site_logs import SIZES, simulated_log, true_times_s

H100 = load_catalog()["dgx-h100"]
LOG = simulated_log(H100, Op.ALL_REDUCE, 16)


def read(text, name="out.txt", **options):
    assert is_log(text)
    return read_log(Path(name), text, 8, **options)


@pytest.mark.parametrize("op", Op)
@pytest.mark.parametrize("chips", [2, 16])
def test_the_rows_show_the_collective(op, chips):
    (run,) = read(simulated_log(H100, op, chips)).runs
    assert (run.op, run.chips, run.chips_per_host) == (op, chips, min(chips, 8))
    assert dict(run.times_s) == pytest.approx(
        dict(zip(SIZES, true_times_s(H100, op, chips), strict=True)), rel=1e-3
    )


@pytest.mark.parametrize("listed", [0, 5, 8])
@pytest.mark.parametrize("op", [Op.ALL_REDUCE, Op.ALL_GATHER])
def test_the_rows_show_the_ranks_when_the_list_is_cut_short(op, listed):
    (run,) = read(simulated_log(H100, op, 128, listed=listed, old=True)).runs
    assert (run.op, run.chips, run.chips_per_host) == (op, 128, None)


def test_ranks_that_nothing_shows_are_asked_for():
    text = simulated_log(H100, Op.BROADCAST, 32, listed=0)
    with pytest.raises(InvalidInput, match="--chips N"):
        read(text)
    assert read(text, chips=32).runs[0].chips == 32


def test_an_unchecked_all_gather_looks_like_an_all_to_all():
    text = re.sub(r" 0(?= |\n)(?<=\.\d\d 0)", " N/A", simulated_log(H100, Op.ALL_GATHER, 8))
    with pytest.raises(InvalidInput, match="--op all_gather or --op all_to_all"):
        read(text)
    assert read(text, op=Op.ALL_TO_ALL).runs[0].op is Op.ALL_TO_ALL
    assert read(text, name="AllGather-8.log").runs[0].op is Op.ALL_GATHER
    assert read(f"# Collective test starting: alltoall_perf\n{text}").runs[0].op is Op.ALL_TO_ALL


SAVED = {
    "single spaces": re.sub(" +", " ", LOG),
    "capitals": LOG.upper(),
    "decimal commas": re.sub(" +", ";", LOG).replace(".", ","),
    "commas": re.sub(" +", ",", LOG),
    "mpirun's tags": "".join(f"[1,0]<stdout>:{line}\n" for line in LOG.splitlines()),
    "srun's labels": "".join(f" 0: {line}\n" for line in LOG.splitlines()),
    "chatter": "Our run\n" + LOG.replace("\n", "\nh0:77:77 [0] NCCL INFO Ring 00 : 0 -> 1\n"),
    "timestamps": re.sub(r"(\.\d\d 0)\n", r"\1 2025-01-02 10:00:00\n", LOG),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_log_as_people_save_it_gives_the_same_runs(text):
    assert read(text) == read(LOG)


def test_runs_may_share_a_file():
    runs = read(LOG + simulated_log(H100, Op.ALL_TO_ALL, 8)).runs
    assert [(run.op, run.chips) for run in runs] == [(Op.ALL_REDUCE, 16), (Op.ALL_TO_ALL, 8)]


def test_unusable_rows_are_counted():
    extra = "0 0 float sum -1 9.0 0.00 0.00 0\n8 2 float sum -1 9.0 0.00 0.00 3\n8 2 float sum -1 9"
    log = read(f"{LOG}8 2 float sum -1 1e99 0.00 0.00 0\n{extra}")
    assert log.runs == read(LOG).runs
    assert log.skipped == dict.fromkeys(
        ("empty message", "wrong result", "incomplete", "impossible time"), 1
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"mpirun scatter_perf -b 8\n{LOG}", "scatter is not simulated"),
        (f"mpirun all_gather_perf -b 8\n{LOG}", "do not agree"),
        (LOG.replace(" -1 ", " 0 "), "do not agree"),
        (LOG.replace("Group  0", "Group  1", 8), "split into groups"),
        (LOG[: LOG.index("4096  ")], "no usable row"),
        pytest.param(LOG * 201, "limit of 200 runs", id="too many runs"),
        pytest.param(LOG + "8 2 float sum -1 9.0 0.00 0.00 0\n" * 5000, "5,000 times", id="rows"),
    ],
)
def test_refusals_name_the_cause(text, problem):
    with pytest.raises(InvalidInput, match=problem):
        read(text)


@pytest.mark.parametrize(
    ("name", "op", "chips"),
    [
        ("nccl_all_reduce_a100_128_old_format", Op.ALL_REDUCE, 128),
        ("nccl_all_reduce_a100_16", Op.ALL_REDUCE, 16),
        ("nccl_all_to_all_gb300_64", Op.ALL_TO_ALL, 64),
        ("rccl_all_reduce_mi300x_8", Op.ALL_REDUCE, 8),
    ],
)
def test_published_logs_are_read_whole_without_their_names(name, op, chips):
    text = published(f"samples/{name}.txt").read_text()
    rows = [line.split() for line in text.splitlines() if " float " in line]
    (run,) = read(text).runs
    assert (run.op, run.chips) == (op, chips)
    assert run.times_s == [(int(row[0]), float(row[-8]) / 1e6) for row in rows]
