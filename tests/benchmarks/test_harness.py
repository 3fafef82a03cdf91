import math
import textwrap

import pytest

from benchmarks.harness import (
    Inputs,
    Missing,
    at_least,
    at_most,
    between,
    measured,
    shown,
    simulated,
)
from benchmarks.harness.page import Page
from benchmarks.harness.running import Benchmark, run_all, summary

PAGE = """Taken <!--taken--><!--end-->.

| What | Measured | Detail |
|---|--:|---|
| <!--good-->Wait | 1 s | at first |
| <!--broken-->Wait | 1 s |

| What | Measured |
|---|--:|
| <!--needy-->Wait | 1 s |
| <!--renamed-->Old wait | 1 s |
"""


@pytest.fixture
def page(tmp_path):
    for folder in ("docs", "benchmarks"):
        (tmp_path / folder).mkdir()
    (made := Page(tmp_path)).path.write_text(PAGE)
    made.last_runs.write_text("{}")
    made.readme.write_text("It takes <!-- good: Wait -->1 s<!-- end -->.\n")
    return made


@pytest.mark.parametrize(
    ("value", "target", "missed"),
    [
        (0.99499, at_least(0.995), True),
        (0.995, at_least(0.995), False),
        (1, at_most(0), True),
        (0.95, between(0.7, 0.9), True),
        (0.8, between(0.7, 0.9), False),
        (math.nan, at_most(1), True),
        (math.nan, None, False),
    ],
)
def test_a_miss_is_computed_from_the_unrounded_value(value, target, missed):
    assert measured("It", value, "%", target).missed is missed


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.0813, "%", "8.1%"),
        (0.99468, "%", "99.47%"),
        (-0.21, "%", "-21%"),
        (0.01234, "ms", "12.3 ms"),
        (2.7714e9, "MB", "2,771 MB"),
        (0.44512, "", "0.445"),
        (0, "", "0"),
    ],
)
def test_figures_are_shown_in_their_unit(value, unit, text):
    assert shown(value, unit) == text


def test_only_the_rows_that_the_page_names_are_written(page):
    figures = [measured("Wait", 3, "s", at_most(1), "twice"), measured("Guard", 1, "", at_most(0))]
    for name in ("good", "needy"):
        page.write(name, figures, "2027-03-01", "a box")
    assert page.path.read_text() == (
        PAGE.replace("1 s | at first", "3 s | twice")
        .replace("needy-->Wait | 1 s", "needy-->Wait | 3 s")
        .replace("<!--taken-->", "<!--taken-->on 2027-03-01, on a box")
    )
    assert page.readme.read_text() == "It takes <!-- good: Wait -->3 s<!-- end -->.\n"


def test_the_date_and_host_stay_true_when_one_benchmark_is_run_again(page):
    for name in ("good", "broken", "needy"):
        page.write(name, [measured("Wait", 1, "s")], "2027-03-01", "a box")
    page.write("good", [measured("Wait", 1, "s")], "2027-04-01", "a laptop")
    assert "from 2027-03-01 to 2027-04-01, on a box (`good` on a laptop)" in page.path.read_text()


def test_a_figure_must_have_the_basis_of_its_table(page):
    assert page.lacking("good", [simulated("Wait", 1, "s")]) == ["Wait (measured)"]


@pytest.fixture
def benchmarks(tmp_path, monkeypatch):
    endings = {"broken": "raise OSError", "needy": "inputs.file('trace.csv')"}
    endings |= {"renamed": "pass", "good": "pass"}
    for name, ending in endings.items():
        code = f"""
            from benchmarks.harness import at_most, measured
            def run(inputs):
                yield measured("Wait", 2, "s", at_most(1))
                {ending}
        """
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(code))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return [Benchmark(name, name, name == "broken", name == "good") for name in endings]


def test_a_failed_or_skipped_benchmark_keeps_its_figures_and_stops_no_other(
    page, tmp_path, benchmarks
):
    outcomes = run_all(benchmarks, tmp_path, page)
    assert [each.state for each in outcomes] == ["failed", "skipped", "failed", "ran"]
    assert [row.value for row in page.rows()] == ["2 s", "1 s", "1 s", "1 s"]
    said = summary(outcomes)
    assert "good: Wait · 2 s · measured · MISSES ≤ 1 s" in said and "1 of 4 benchmarks ran" in said
    assert f"needy: skipped, trace.csv is not under {tmp_path}" in said
    assert "renamed: failed, it gave no figure for: Old wait" in said


def test_a_quick_run_writes_nothing_and_judges_no_target(page, benchmarks):
    (good,) = run_all(benchmarks[-1:], None, page, quick=True)
    assert (good.state, good.missed) == ("ran", ())
    assert (page.path.read_text(), page.last_runs.read_text()) == (PAGE, "{}")


def test_files_are_found_at_any_depth_and_what_is_missing_is_named(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (trace := tmp_path / "a/b/trace.csv").touch()
    assert Inputs(tmp_path, tmp_path, tmp_path).file("trace.csv") == trace
    without = Inputs(None, tmp_path, tmp_path)
    with pytest.raises(Missing, match=r"trace\.csv.*--data"):
        without.file("trace.csv")
    with pytest.raises(Missing, match="no-such-program is not installed"):
        without.program("no-such-program")
    with pytest.raises(Missing, match="hf download nobody/nothing"):
        without.model("nobody/nothing")
