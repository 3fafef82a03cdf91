import pytest

from myriad.errors import InvalidInput
from myriad_modelbuilder.whatif.importers.sacct import read_resources
from myriad_modelbuilder.whatif.importers.traces import TraceJob, read_trace

DAY = "2024-05-06T"
DUMP = f"""\
JobID|JobName|Account|Submit|Start|End|Elapsed|Timelimit|State|AllocTRES
70.0|python|lab|{DAY}08:00:00|{DAY}08:00:00|{DAY}09:00:00|01:00:00||COMPLETED|gres/gpu=64
71|train|lab|{DAY}08:00:00|{DAY}08:10:00|{DAY}10:10:00|02:00:00|1-00:00:00|CANCELLED by 42|cpu=8,gres/gpu=16
71.batch|batch|lab|{DAY}08:10:00|{DAY}08:10:00|{DAY}10:10:00|02:00:00||CANCELLED|gres/gpu=8
72_3|"sweep|ads|{DAY}09:00:00|{DAY}09:00:05|{DAY}09:00:35|00:30|UNLIMITED|FAILED|gres/gpu:a100=2
73|etl|ads|{DAY}09:00:00|{DAY}09:00:00|{DAY}09:30:00|00:30:00|01:00:00|COMPLETED|cpu=4,node=1
74|long|lab|{DAY}09:00:00|{DAY}09:00:00|Unknown|03:00:00|Partition_Limit|RUNNING|gres/gpu=8
75_[1-9]|later|lab|{DAY}09:00:00|Unknown|Unknown|00:00:00|01:00:00|PENDING|
76|oops|lab|{DAY}09:00:00|None|{DAY}09:01:00|00:00:00|01:00:00|CANCELLED by 42|
"""  # noqa: E501
JOBS = [
    TraceJob("71", 0, 7200, 16, "lab", 86400, 600),
    TraceJob("72_3", 3600, 30, 2, "ads", None, 5, chip_type="a100"),
]
SKIPPED = {"job step": 2, "never started": 2, "no chips": 1, "still running": 1}


def padded(dump):
    rows = [line.split("|") for line in dump.splitlines()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(" ".join(map(str.rjust, row, widths)) + " " for row in rows)


FORMS = {
    "--parsable2": DUMP,
    "--parsable": DUMP.replace("\n", "|\n"),
    "--delimiter": DUMP.replace("|", "|#"),
    "padded": padded(DUMP),
    "a newline in a name": DUMP.replace("train", "tr\n\nai\nn"),
    "the delimiter in a name": DUMP.replace("train", "a|b||c"),
    "that, with --parsable": DUMP.replace("train", "a|b").replace("\n", "|\n"),
    "a newline in the last field": DUMP.replace("\n", "|srun \\\n  -n 8\n").replace(
        "|srun \\\n  -n 8", "|SubmitLine", 1
    ),
    "beneath its command": f"$ sacct -P\n{DUMP}",
    "spaced headings": DUMP.replace("|", " | ", 9),
    "saved by a spreadsheet": DUMP.replace("|", ";").replace('"', ""),
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "sacct.txt").write_text(text)
        return read_trace(tmp_path / "sacct.txt")

    return read


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_finished_jobs_and_counts_the_rest(read, text):
    trace = read(text)
    assert (trace.jobs, trace.skipped, trace.rows_read) == (JOBS, SKIPPED, 8)


def test_a_damaged_record_costs_only_itself(read):
    trace = read(DUMP.replace("|CANCELLED|gres/gpu=8", ""))
    assert (trace.jobs, trace.skipped["unreadable"]) == (JOBS, 1)


def test_shifted_cells_are_never_taken_for_a_job(read):
    dump = DUMP.replace("\n", "|\n").replace("AllocTRES|", "AllocTRES|Comment")
    trace = read(dump.replace("train", "a|b"))
    assert (trace.jobs[0].name, trace.skipped["unreadable"]) == ("72_3", 1)


def test_resources_that_were_cut_short_are_refused(read):
    with pytest.raises(InvalidInput, match="--parsable2"):
        read(padded("JobID|Submit|Elapsed|AllocTRES\n1|2024-05-06T08:00:00|01:00:00|billing=2+"))


@pytest.mark.parametrize(
    ("resources", "chips"),
    [
        ("cpu=8,gres/gpu:h100=8,gres/gpu=8,gres/gpumem=640G", 8),
        ("gres/gpu:a100=2,gres/gpu:v100=1", 3),
        ("gres/gpu=2K", 2048),
        ("gres/npu=4", 4),
        ("gpu:a100:4", 4),
        ("cpu=8,gres/gpuutil=90", 0),
    ],
)
def test_chips_are_counted_once(resources, chips):
    assert read_resources(resources).chips == chips
