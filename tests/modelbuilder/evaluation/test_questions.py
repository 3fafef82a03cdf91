import tracemalloc

import pytest

from myriad.errors import InvalidInput
from myriad_modelbuilder.models.evaluation import questions
from myriad_modelbuilder.models.evaluation.matching import MATCHES


@pytest.mark.parametrize(
    ("metric", "expected", "right", "wrong"),
    [
        ("exact", "Paris", ['"Paris".', "**paris.**", "“Paris”"], ["Paris, Texas", ""]),
        ("contains", "5", ["It is 5.", "4,5,6", "8-5"], ["15", "0.5", "5.5", "5,000", "-5"]),
        ("contains", "500", ["500, I think"], ["1,500"]),
        ("contains", "北京", ["是北京。"], ["上海"]),
        ("number", "-5", ["3-8 = \N{MINUS SIGN}5", "-5.0"], ["5", "8-5", "none"]),
        ("number", "1.2345E+03", ["1,234.5", "1234,5", "1.234,5", "1\xa0234,5"], ["3", "5"]),
        ("number", "0,125", ["It is 0.125", "1.25e-1"], ["125"]),
        ("number", "5", ["It is 4,5", "5 eggs", "5e"], ["4,5"]),
    ],
)
def test_replies_are_matched_as_a_reader_would(metric, expected, right, wrong):
    assert [it for it in (*right, *wrong) if MATCHES[metric](it, expected)] == right


def test_an_answer_that_no_reply_could_match_is_refused():
    rows = [{"messages": [{"content": answer}]} for answer in ("12", "twelve")]
    questions.require_gradable("exact", rows)
    with pytest.raises(InvalidInput, match="'twelve' has no number"):
        questions.require_gradable("number", rows)


def test_only_the_sample_counts_towards_the_limit_on_size(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "_LARGEST_SAMPLE_BYTES", 20)
    (path := tmp_path / "rows").write_text('{"a": 1}\n{"a": 2}\n{"a": 3}\n')
    assert list(questions.read_rows(path, {0, 2})) == [{"a": 1}, {"a": 3}]
    with pytest.raises(InvalidInput, match="smaller sample"):
        questions.read_rows(path, {0, 1, 2})


def test_rows_take_no_more_memory_than_their_text(tmp_path):
    (path := tmp_path / "rows").write_text(('{"tools": [' + "{}," * 1000 + "{}]}\n") * 100)
    tracemalloc.start()
    rows = questions.read_rows(path, set(range(100)))
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < 2 * path.stat().st_size and len(rows[99]["tools"]) == 1001
