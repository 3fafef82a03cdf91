import pytest

from myriad.errors import InvalidInput
from myriad_modelbuilder.whatif.serving import request_traces
from myriad_modelbuilder.whatif.serving.request_traces import holds_requests, read_requests

HEADER = "timestamp,input_tokens,output_tokens\n"


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "requests.csv").write_text(text)
        return read_requests(tmp_path / "requests.csv", **options)

    return run


def rows(trace):
    return list(zip(*(column.tolist() for column in vars(trace.traffic).values()), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-03-01 09:00:00.2500000,1200,7\n"
        "2024-03-01 09:00:01.7500000,30,1\n",
        "\ufeffLog\r\n\r\nTime (s);Prompt Tokens;Completion Tokens\r\n1,5;30;1\r\n0;1.200;7\r\n",
        "model\tcreated\tusage\tisl\tosl\nm\t1709283600250\t\t1200\t7\nm\t1709283601750\t\t30\t0\n",
        "time,isl,osl\n(ms),(tokens),(tokens)\n0,1200,7\n1500,30,1\n",
        "arrival_ms,input_length,output_length\n500,1200.0,7\n2000,30,1\n",
        'date,time,tokens_in,tokens_out\n13/3/24,23:59:59,"1,200",7\n14/3/24,0:00:00.5,30,1\n',
    ],
)
def test_the_same_requests_however_they_are_written(read, text):
    assert rows(read(text)) == [(0, 1200, 7), (1.5, 30, 1)]


def test_options_name_the_columns_and_the_unit(read):
    columns = {"submit": "T", "input": "a", "output": "b"}
    trace = read("t,a,b\n0,5,6\n2,7,8\n", columns=columns, units={"submit": "min"})
    assert rows(trace) == [(0, 5, 6), (120, 7, 8)]


def test_every_row_is_accounted_for(read):
    trace = read(HEADER + "0,5,5\n1,0,5\n2,many,5\nsoon,5,5\n4,5,5\n5,5,5\n6,5,5,5\n")
    assert (len(trace.traffic), trace.skipped) == (3, {"no prompt": 1, "unreadable": 3})
    assert "line 4: in input_tokens, 'many' is not a number" in trace.summary()[-1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("timestamp,input_tokens\n0,5\n", {}, "--column output=NAME"),
        (HEADER, {}, "no row is a request"),
        (HEADER + "0,-5,5\n1,2.5,5\n", {}, "2 of 2 rows cannot be read"),
        (HEADER + "01/02/2024 10:00,5,5\n", {}, "--unit submit=dmy or --unit submit=mdy"),
        (HEADER + "0,5,5\n3600000,5,5\n", {}, "lines 2 and 3 are more than the limit of 31d"),
        (HEADER + "0,5,5\n", {"columns": {"chips": "x"}}, "not a role in a trace of requests"),
        (HEADER + "0,5,5\n", {"columns": {"input": "x"}}, "no column is named 'x'"),
        (HEADER + "0,5,5\n", {"units": {"submit": "moons"}}, "choose from ns"),
    ],
)
def test_a_doubt_is_refused_with_its_mend(read, text, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(text, **options)


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_too_many_lines_are_refused(read, monkeypatch, newline):
    monkeypatch.setattr(request_traces, "MOST_LINES", 3)
    assert len(read(HEADER + f"0,5,5{newline}" * 2).traffic) == 2
    with pytest.raises(InvalidInput, match="limit of 3 lines"):
        read(HEADER + f"0,5,5{newline}" * 3)


def test_a_trace_of_jobs_is_not_taken_for_requests(tmp_path):
    for name, text in (("jobs", "timestamp,duration,gpus\n0,5,8\n"), ("requests", HEADER)):
        (tmp_path / name).write_text(text)
    found = [holds_requests(tmp_path / name) for name in ("jobs", "requests", "absent")]
    assert found == [False, True, False]
