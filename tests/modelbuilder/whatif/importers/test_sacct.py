import io
import random

import pytest

from myriad.errors import InvalidInput
from myriad_modelbuilder.whatif.importers.sacct import read_resources
from myriad_modelbuilder.whatif.importers.traces import TraceJob, read_trace, write_trace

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
    def read(text, **units):
        (tmp_path / "sacct.txt").write_text(text)
        return read_trace(tmp_path / "sacct.txt", units=units)

    return read


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_finished_jobs_and_counts_the_rest(read, text):
    trace = read(text)
    assert (trace.jobs, trace.skipped, trace.rows_read) == (JOBS, SKIPPED, 8)


def test_a_dump_that_lacks_what_a_replay_needs_says_how_to_get_it(read):
    with pytest.raises(InvalidInput, match=r"sacct --allusers .*,AllocTRES"):
        read("JobID|JobName|Account|State\n12|train|lab|COMPLETED\n")
    with pytest.raises(InvalidInput, match="AccountingStorageTRES"):
        read(DUMP.replace("gres/gpu", "license/x"))


def test_a_row_of_totals_is_no_part_of_the_record_above_it(read):
    trace = read(DUMP.replace("73|etl", "Total" + "|" * 9 + "\n73|etl"))
    assert (trace.jobs, trace.skipped["row of totals"]) == (JOBS, 1)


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


@pytest.mark.parametrize(
    ("resources", "chips", "chip_type"),
    [
        ("gres/gpu:1g.10gb=1,gres/gpu=1", 1 / 7, None),
        ("gres/gpu:nvidia_h100_80gb_hbm3_3g.40gb=2,gres/gpu=2", 6 / 7, "nvidia_h100_80gb_hbm3"),
        ("gres/gpu:a30_2g.12gb=1", 1 / 2, "a30"),
        ("gres/gpu:a100=1,gres/gpu:a100_1g.5gb=1,gres/gpu=2", 8 / 7, "a100"),
        ("gres/mps=25", 1 / 4, None),
    ],
)
def test_a_slice_is_a_part_of_a_gpu(resources, chips, chip_type):
    assert read_resources(resources)[:2] == (pytest.approx(chips), chip_type)


FULL = f"""\
JobID|Partition|QOS|Priority|Submit|Eligible|Start|End|Elapsed|State|AllocTRES
1|gpu|low|10|{DAY}08:00:00|{DAY}08:00:00|{DAY}08:00:00|{DAY}09:00:00|01:00:00|PREEMPTED|gres/gpu:h100=8,node=2
1|gpu|low|12|{DAY}08:00:00|{DAY}08:00:00|{DAY}09:30:00|{DAY}10:00:00|00:30:00|COMPLETED|gres/gpu:h100=8,node=2
2|mig|high|4294901759|{DAY}08:10:00|{DAY}08:20:00|{DAY}08:25:00|{DAY}09:25:00|01:00:00|COMPLETED|gres/gpu:1g.10gb=1,gres/gpu=1
3|mig|high|n/a|{DAY}08:11:00|Unknown|{DAY}08:25:00|{DAY}09:25:00|01:00:00|COMPLETED|gres/shard=1
4|mig|high|7|{DAY}08:12:00|{DAY}08:12:00|{DAY}08:25:00|{DAY}09:25:00|01:00:00|COMPLETED|gres/shard=8
"""


def test_what_slurm_queued_by_is_kept_and_survives_a_clean_trace(read):
    trace = read(FULL)
    first, second, sliced, shard, shards = trace.jobs
    assert (first.partition, first.chip_type, first.qos, first.nodes) == ("gpu", "h100", "low", 2)
    assert (first.was_preempted, second.was_preempted) == (True, False)
    assert (second.name, second.held_s, second.queued_for_s) == ("1#2", 3600, 1800)
    assert (sliced.held_s, sliced.priority, sliced.chip_share) == (600, 4294901759, 0.142857)
    assert (shard.held_s, shard.priority, shard.chip_share, shards.chip_share) == (
        0,
        None,
        1 / 8,
        1,
    )
    assert "A GPU is assumed to have 8 shards" in " ".join(trace.notes)
    written = io.StringIO()
    write_trace(trace, written)
    again = read(written.getvalue())
    assert (again.jobs, again.slurm_origin_s) == (trace.jobs, 1714982400)
    assert read(FULL, shards="16").jobs[-1].chip_share == 0.5


def test_whatever_people_typed_a_job_is_read_rightly_or_counted_as_unreadable(read, cases=150):
    rng, header = random.Random(0), ["JobID", "Account", "Submit", "Elapsed", "State", "AllocTRES"]
    pieces = ["gres/gpu=64", "a=b", "COMPLETED", "é", *" |\n\"',;\t\\\r\x0c\u2028"]
    for _ in range(cases):
        names = header + rng.sample(["JobName", "Comment", "SubmitLine"], rng.randint(1, 3))
        names[1:] = rng.sample(names[1:], len(names) - 1)
        lines, truth = ["|".join(names)], {}
        for job in range(1, 13):
            chips, run_s = rng.randint(1, 9), rng.randint(10, 59)
            values = job, "lab", f"{DAY}08:00:00", f"00:00:{run_s}", "FAILED", f"gres/gpu={chips}"
            cells = dict.fromkeys(names, "x") | dict(zip(header, map(str, values), strict=True))
            for name in sorted(set(names) - set(header)) if job % 3 == 0 else ():
                cells[name] = "".join(rng.choices(pieces, k=rng.randrange(6)))
            lines.append("|".join(cells.values()))
            truth[str(job)] = chips, run_s, "lab"
        trace = read(text := "\n".join(lines) + "\n")
        found = {job.name: (job.chips, job.duration_s, job.tenant) for job in trace.jobs}
        assert found.items() <= truth.items(), text
        assert found == truth or trace.skipped.get("unreadable"), text
        assert all(name in found for name in truth if int(name) % 3), text
