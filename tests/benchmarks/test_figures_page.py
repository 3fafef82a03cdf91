import importlib
import re
from pathlib import Path

import pytest

from benchmarks import NAMES, module_of
from benchmarks.harness.page import Page

ROOT = Path(__file__).parents[2]
PAGE = Page(ROOT)


def test_every_benchmark_is_listed_and_has_one_table():
    modules = {f"benchmarks.{path.stem}" for path in ROOT.glob("benchmarks/[a-z]*.py")}
    assert set(map(module_of, NAMES)) == modules
    marked = re.findall(r"<!-- table (\S+) -->", PAGE.path.read_text("utf-8"))
    assert sorted(marked) == sorted(PAGE.tables()) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_imports(name):
    assert callable(importlib.import_module(module_of(name)).run)


def test_the_readme_quotes_the_page():
    readme = PAGE.readme.read_text("utf-8")
    assert "<!-- end -->" in readme and "-->?<!--" not in readme
    assert readme == PAGE.readme_now()
