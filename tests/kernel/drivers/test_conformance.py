import json
import subprocess
import sys

import pytest

from tests.databases import on_both
from tests.kernel.drivers import conformance
from tests.manual import ROOT

each_check = pytest.mark.parametrize("check", conformance.CHECKS)


@on_both
@each_check
def test_the_in_process_driver(check, tmp_path):
    conformance.run(check, conformance.InProcess(), tmp_path)


@each_check
def test_the_ray_driver(check, tmp_path):
    conformance.run(check, conformance.Machines(), tmp_path)


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    subprocess.run([sys.executable, "-m", conformance.__name__, folder], check=True, cwd=ROOT)
    return json.loads((folder / "failures.json").read_text())


@each_check
def test_the_simulated_driver(check, failures):
    assert not (failure := failures[check.__name__]), failure
