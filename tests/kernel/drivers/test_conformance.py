import json
import subprocess
import sys

import pytest

from tests.databases import on_both
from tests.kernel.drivers import conformance, in_actors, rigs
from tests.manual import ROOT

each_check = pytest.mark.parametrize("check", conformance.CHECKS)


@on_both
@each_check
def test_the_in_process_driver(check, tmp_path):
    conformance.run(check, rigs.InProcess(), tmp_path)


@each_check
def test_the_ray_driver(check, tmp_path):
    conformance.run(check, rigs.Machines(), tmp_path)


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    subprocess.run([sys.executable, "-m", in_actors.__name__, folder], check=True, cwd=ROOT)
    return json.loads((folder / "failures.json").read_text())


@each_check
def test_the_simulated_driver(check, failures):
    assert not (failure := failures[check.__name__]), failure
