import io
import random
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myriad.errors import InvalidInput
from myriad.files import text as text_files
from myriad_modelbuilder.whatif.importers.traces import Trace, TraceJob, read_trace, write_trace

FUZZ = settings(max_examples=150, deadline=None, derandomize=True, database=None)
CLEAN = """\
job_id,submit_time,duration,num_gpus,team
b,2024-03-25 10:30:00,90.5,16,vision
a,2024-03-13 09:00:00,3600.25,1024,speech
c,2024-03-25 10:30:00,0,8,vision
"""
JOBS = [
    TraceJob("a", 0, 3600.25, 1024, "speech"),
    TraceJob("b", 12 * 86400 + 5400, 90.5, 16, "vision"),
    TraceJob("c", 12 * 86400 + 5400, 0, 8, "vision"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "jobs.csv"

    def read(content, columns=(), units=()):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(path, dict(columns), dict(units))

    return read


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def test_jobs_are_sorted_stably_and_those_of_no_length_are_kept(read):
    trace = read(CLEAN)
    assert (trace.jobs, trace.rows_read, trace.skipped) == (JOBS, 3, {})
    assert trace.summary()[0].startswith("Used 3 of 3 rows: 1,024 chip-hours")


SAVED = {
    "BOM and CRLF": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1024", "1.024"),
    "title rows": f"Jobs, March 2024\n\n,,,,\n{CLEAN}\n\n",
    "capitals": CLEAN.replace("submit_time,duration,num_gpus", "Submit Time,DURATION (s),Num GPUs"),
    "totals": f"{CLEAN}Total,2024-03-25 10:30:00,3690.75,1048,\n",
    "a row of dashes": CLEAN.replace("\n", "\n-,-,-,-,-\n", 1),
    "wide digits": CLEAN.replace("90.5", "９０．５"),
    "header again": CLEAN.replace("\nc,", f"\n{CLEAN.split()[0]}\nc,"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_same_jobs(read, content):
    trace = read(content)
    assert trace.jobs == JOBS and set(trace.skipped) <= {"row of totals"}


@pytest.mark.parametrize("content", [*SAVED.values(), f"Été\n{CLEAN}".encode("cp1252")])
def test_a_large_file_is_streamed_to_the_same_jobs(read, monkeypatch, content):
    monkeypatch.setattr(text_files, "_HELD_IN_MEMORY_BYTES", 0)
    assert read(content).jobs == JOBS


@pytest.mark.parametrize(
    "spell",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M %p"),
        *("%d.%m.%Y %H:%M", "%d %b %Y %H:%M", "%B %d, %Y at %I:%M %p", "%a %b %d %H:%M:%S %Y"),
        *("%d-%b-%y %H:%M", "%Y-%m-%d %H:%M:%S UTC", "%s", "%s000", "%s.0"),
    ],
)
def test_the_usual_spellings_of_a_date(read, spell):
    moments = [datetime(2024, 1, 2, 0, 5), datetime(2024, 1, 23, 12, 35)]
    trace = read(table("submit,duration_s,gpus", [(f'"{m:{spell}}"', 1, 1) for m in moments]))
    assert trace.jobs[1].submit_s == (moments[1] - moments[0]).total_seconds()


def test_zones_are_honoured(read):
    rows = [("2024-01-02T12:00:00+02:00", 1, 1), ("13/01/2024 06:00 -0430", 1, 1)]
    assert read(table("submit,duration_s,gpus", rows)).jobs[1].submit_s == 11 * 86400 + 1800


@pytest.mark.parametrize(
    "span", ["1-02:03:04", "26:03:04", "1 days 02:03:04", "1d2h3m4s", "P1DT2H3M4S", "93784"]
)
def test_the_usual_spellings_of_a_length(read, span):
    assert read(f"submit,runtime,gpus\n0,{span},1").jobs[0].duration_s == 93784


def test_units_come_from_a_heading_or_from_the_row_beneath(read):
    assert read("submit_h,runtime [min],gpus\n0,1,1\n2,3,1").jobs[1] == TraceJob(
        "job-2", 7200, 180, 1
    )
    assert read("submit,runtime,gpus\n(h),(min),\n0,1,1\n2,3,1").jobs[1].duration_s == 180


def test_microseconds_are_betrayed_by_the_run_times(read):
    rows = [(n * 40_000 * 10**6, 50_000, 8) for n in range(50)]
    trace = read(table("submit_time,duration_s,chips", rows))
    assert trace.jobs[1].submit_s == 40_000
    assert any("submit_time is in us" in note for note in trace.notes)


def test_starts_and_ends_show_the_unit_of_all_three_moments(read):
    (_, job) = read("submit,start,end,runtime_s,gpus\n0,1,3,120,1\n5,7,10,180,1").jobs
    assert (job.submit_s, job.recorded_wait_s, job.duration_s) == (300, 120, 180)


def test_among_unix_times_zero_means_never(read):
    now = 1_700_000_000
    rows = [(now, now + 5, now + 9, 1), (now, 0, now + 9, 1), (now, now, 0, 1), (0, now, now, 1)]
    trace = read(table("time_submit,time_start,time_end,gpus", rows))
    assert [(job.recorded_wait_s, job.duration_s) for job in trace.jobs] == [(5, 4)]
    assert trace.skipped == {"never started": 1, "still running": 1, "no submission time": 1}


DOUBTS = [
    ("submit,duration_s,gpus\n5,5,1" + "\n1700000000,5,1" * 20, {"submit": "s"}, None),
    ("submit,duration,gpus\n0,1e308,1\n9,1e308,1", {"duration": "UNIT"}, None),
    ("submit,duration_s,gpus\n01/02/2024,5,1\n01/03/2024,5,1", {"submit": "mdy"}, (86400, 5)),
    ("submit,duration_s,gpus\n0,900,1\n200000000,900,1", {"submit": "ms"}, (200_000, 900)),
    ("submit,duration_s,gpus\n45300.25,5,1\n45300.75,5,1", {"submit": "d"}, (43200, 5)),
    ("submit_s,duration,gpus\n0,1:30,1\n9,1:30,1", {"duration": "min"}, (9, 90)),
    ("submit_ms,duration,gpus\n0,5,1\n9000,5000,1", {"duration": "UNIT"}, None),
    ("submit,duration,gpus\n0,9e9,1\n9,9e9,1", {"duration": "UNIT"}, None),
    ("submit,duration_h,gpus\n0,5,1\n9,5,1", {"submit": "UNIT"}, None),
    ("submit;duration;gpus\n0;5;1\n9;1.250;1", {"decimal": "comma"}, (9, 1250)),
]


@pytest.mark.parametrize(("content", "units", "expected"), DOUBTS)
def test_a_doubt_stops_the_import_and_names_the_option(read, content, units, expected):
    ((role, unit),) = units.items()
    with pytest.raises(InvalidInput, match=f"--unit {role}={unit}"):
        read(content)
    if expected:
        job = read(content, units=units).jobs[1]
        assert (job.submit_s, job.duration_s) == expected


def test_rival_columns_need_a_choice_unless_they_agree(read):
    assert read("submit,duration,gpus,chips\n0,5,8,8").jobs[0].chips == 8
    with pytest.raises(InvalidInput, match="--column chips=NAME"):
        read("submit,duration,gpus,chips\n0,5,8,4")
    assert read("submit,duration,gpus,chips\n0,5,8,4", {"chips": "CHIPS"}).jobs[0].chips == 4


def test_any_column_can_be_named_or_left_out(read):
    columns = {"submit": "eingang", "duration": "dauer", "chips": "knoten", "tenant": ""}
    trace = read(
        "Eingang,Dauer,Knoten,user\n0,2,3,x",
        columns,
        {"duration": "h", "submit": "s", "chips": "8"},
    )
    assert trace.jobs == [TraceJob("job-1", 0, 7200, 24)]


def test_a_start_can_stand_in_for_the_submission(read):
    trace = read("start,end,gpus\n2024-01-01 10:00,2024-01-01 11:00,2", {"submit": "start"})
    assert trace.jobs == [TraceJob("job-1", 0, 3600, 2)]


def test_limits_that_copy_the_run_times_are_dropped_whatever_their_name(read):
    content = table("submit,duration,gpus,time_limit", [(n, 10 + n, 1, 10 + n) for n in range(9)])
    assert {job.time_limit_s for job in read(content).jobs} == {None}
    kept, written = read(content, {"limit": "time_limit"}), io.StringIO()
    write_trace(kept, written)
    assert kept.jobs[0].time_limit_s == read(written.getvalue()).jobs[0].time_limit_s == 10
    assert read("submit,duration,gpus,walltime_limit_s\n0,10,1,60").jobs[0].time_limit_s == 60


def test_a_limit_with_no_unit_is_in_minutes_if_jobs_outran_its_seconds(read):
    assert read("submit,duration,gpus,time_limit\n0,3000,1,60").jobs[0].time_limit_s == 3600


def waits_and_runs(count):
    rng = random.Random(1)
    return [(rng.randint(1, 600), rng.randint(1, 600)) for _ in range(count)]


def test_a_duration_that_includes_the_wait_is_found_out(read):
    jobs = waits_and_runs(300)
    for durations in ([w + r for w, r in jobs], [r for _, r in jobs]):
        rows = [(n, d, w, 1) for n, (d, (w, _)) in enumerate(zip(durations, jobs, strict=True))]
        trace = read(table("submit,duration,queue,gpus", rows))
        assert [(job.recorded_wait_s, job.duration_s) for job in trace.jobs] == jobs


def test_thin_evidence_that_it_does_stops_the_import(read):
    jobs = waits_and_runs(30)
    content = table("submit,duration,queue,gpus", [(0, w + r, w, 1) for w, r in jobs])
    with pytest.raises(InvalidInput, match="--column turnaround=duration"):
        read(content)
    assert read(content, {"turnaround": "duration"}).jobs[0].duration_s == jobs[0][1]
    assert read(content, {"duration": "duration"}).jobs[0].duration_s == sum(jobs[0])


def test_a_queue_that_names_a_partition_is_no_wait(read):
    assert read("submit,duration,queue,gpus\n0,5,batch,1").jobs == [TraceJob("job-1", 0, 5, 1)]


def test_every_row_is_accounted_for(read):
    good = [(f"{n}.0", n, 5, 0.5) for n in range(4)]
    bad = [("a", "", 5, 1), ("b", 1, "", 1), ("c", 1, -5, 1), ("d", 1, 5, 0), ("e", 1, "soon", 1)]
    trace = read(table("job_id,submit,duration,gpus", [*good, *bad, good[0], ("1", 9, 9, 9)]))
    assert [job.name for job in trace.jobs] == ["0", "1", "2", "3", "1#2"]
    assert trace.jobs[0].chips == 1
    reasons = ("no submission time", "no run time", "impossible run time", "no chips")
    assert trace.skipped == dict.fromkeys((*reasons, "unreadable", "repeated row"), 1)
    assert "line 10: in duration, 'soon' is not a length of time" in trace.notes[-1]


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        ("gpu_num,jobs,gpu_seconds\n8,5,100", {}, "submission time .* nor the run time"),
        ("submit,duration,gpu_hours\n0,5,100", {}, "number of chips"),
        ("submit,duration,gpus\nnow,5,1", {}, "line 2: in submit, 'now' is not a date"),
        ("submit,duration,gpus", {}, "only a header"),
        (CLEAN, {"columns": {"chips": "num_gpu"}}, "Did you mean 'num_gpus'"),
        (CLEAN, {"columns": {"sumbit": "x"}}, "Did you mean 'submit'"),
        (CLEAN, {"units": {"duration": "dmy"}}, "choose from ns"),
        (CLEAN, {"units": {"chips": "0"}}, "such as 8 a node"),
    ],
)
def test_refusals_name_the_cause(read, content, options, problem):
    with pytest.raises(InvalidInput, match=problem):
        read(content, **options)


NAMES = st.text("ab=+-@'\",;|#<> é\n.0", min_size=1, max_size=6).filter(lambda s: s == s.strip())
TIMES = st.integers(0, 10**10).map(lambda ms: ms / 1000)
SOME_JOBS = st.builds(
    TraceJob, NAMES, TIMES, TIMES, st.integers(1, 9999), st.none() | NAMES, st.none(), TIMES
)


@FUZZ
@given(st.lists(SOME_JOBS, min_size=1, max_size=6, unique_by=lambda job: job.name))
def test_a_written_trace_reads_back_to_the_same_jobs(read, jobs):
    jobs = [TraceJob("first", 0, 1, 1), *sorted(jobs, key=lambda job: job.submit_s)]
    written = io.StringIO()
    write_trace(Trace(jobs, len(jobs), {}, []), written)
    assert read(written.getvalue()).jobs == jobs


HEADINGS = [
    "JobID",
    "submit",
    "start",
    "end",
    "duration",
    "queue",
    "time_limit",
    "gpus",
    "AllocTRES",
    "state",
    "jct",
]
CELLS = st.text(max_size=4) | st.sampled_from(
    [
        *("", "0", "7", "-1", "1e308", "1.234", "1,5", "9" * 400, "17.batch", "Unknown", "1:30"),
        *("1700000000", "01/02/03", "31/12/9999", "2024-01-01", "0001-01-01T00:00+14:00"),
        *("1-00:00:00", "gres/gpu=8", "RUNNING", '"', "(s)", str(timedelta(days=2))),
    ]
)


@FUZZ
@given(st.sets(st.sampled_from(HEADINGS)), st.sampled_from(",;|"), st.data())
def test_any_table_gives_sound_jobs_or_a_refusal(read, extra, delimiter, data):
    header = sorted({"submit", "duration", "gpus"} | extra)
    row = st.lists(st.just("7") | CELLS, min_size=len(header), max_size=len(header))
    rows = data.draw(st.lists(row, max_size=4))
    try:
        trace = read("\n".join(delimiter.join(cells) for cells in (header, *rows)))
    except InvalidInput:
        return
    assert len(trace.jobs) + sum(trace.skipped.values()) == trace.rows_read
    assert trace.jobs[0].submit_s == 0
    assert all(job.chips >= 1 and 0 <= job.duration_s < 1e10 for job in trace.jobs)
    assert trace.summary()
