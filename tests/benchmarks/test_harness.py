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
from benchmarks.harness.running import Benchmark, run_all

NAMES = ("good", "broken", "needy")
PAGE = "# Figures\n\n<!-- missed -->\n<!-- end -->\n" + "".join(
    f"\n## The {name} one\n\nAbout it.\n\n<!-- table {name} -->\n<!-- end -->\n" for name in NAMES
)


@pytest.fixture
def page(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/figures.md").write_text(PAGE)
    (tmp_path / "README.md").write_text("It takes <!-- good: Wait -->ages<!-- end -->.\n")
    return Page(tmp_path)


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


def test_a_table_is_rewritten_in_place_with_all_that_quotes_it(page):
    page.write("needy", [simulated("Share", 0.5, "%", at_least(0.6))], "Then")
    page.write("good", [measured("Wait", 3, "s", at_most(1))], "Earlier")
    assert "0 of 2 targets are met" in page.path.read_text()

    page.write("good", [measured("Wait", 0.5, "s", at_most(1), "twice")], "Now")
    summary, good, *_ = (text := page.path.read_text()).split("\n## ")
    assert "1 of 2 targets are met" in summary and "Wait" not in summary
    assert "| [The needy one](#the-needy-one) | Share | 50% | ≥ 60% |" in summary
    assert "| Wait | 0.5 s | twice | ≤ 1 s | measured |" in good
    assert text.count("About it.") == 3 and "Earlier" not in text
    assert page.readme.read_text() == "It takes <!-- good: Wait -->0.5 s<!-- end -->.\n"


def test_a_failed_or_skipped_benchmark_keeps_its_table_and_stops_no_other(
    page, tmp_path, monkeypatch
):
    endings = {"broken": "raise OSError", "needy": "inputs.file('trace.csv')", "good": "pass"}
    for name, ending in endings.items():
        code = f"""
            from benchmarks.harness import measured
            def run(inputs):
                yield measured("Wait", 2, "s")
                {ending}
        """
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(code))
        page.write(name, [measured("Wait", 1, "s")], "Earlier")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    benchmarks = [Benchmark(name, name, alone=name == "broken") for name in endings]
    broken, needy, good = run_all(benchmarks, tmp_path, page)
    assert (broken.state, needy.state, good.state) == ("failed", "skipped", "written")
    assert needy.remark == f"trace.csv is not under {tmp_path}"
    values = {name: row.value for name, [row] in page.tables().items()}
    assert values == {"good": "2 s", "broken": "1 s", "needy": "1 s"}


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
