import importlib
from pathlib import Path

import pytest

from benchmarks import NAMES, module_of
from benchmarks.harness.page import Page

ROOT = Path(__file__).parents[2]
PAGE = Page(ROOT)


def test_every_benchmark_is_listed():
    modules = {f"benchmarks.{path.stem}" for path in ROOT.glob("benchmarks/[a-z]*.py")}
    assert set(map(module_of, NAMES)) == modules
    assert {row.benchmark for row in PAGE.rows()} <= set(NAMES)


def test_every_row_has_a_benchmark_a_basis_and_a_date():
    text = PAGE.path.read_text("utf-8")
    tables = text.count("\n| What |")
    assert text.count("\n|") == len(PAGE.rows()) + 2 * tables
    assert all(row.basis for row in PAGE.rows())
    assert f"<!--taken-->{PAGE.taken()}<!--end-->" in text


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_imports(name):
    assert callable(importlib.import_module(module_of(name)).run)


def test_the_readme_quotes_the_page():
    readme = PAGE.readme.read_text("utf-8")
    assert "<!-- end -->" in readme and "-->?<!--" not in readme
    assert readme == PAGE.readme_now()
