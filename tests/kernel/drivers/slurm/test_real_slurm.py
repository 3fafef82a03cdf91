import json
import shutil
import subprocess

import pytest

from benchmarks.support import slurm_lab
from tests.kernel.drivers.slurm import in_lab
from tests.manual import ROOT
from tests.real_models import tiny_chat_model


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    if problem := slurm_lab.problem() or "bubblewrap is missing" * (not shutil.which("bwrap")):
        pytest.skip(problem)
    folder = tmp_path_factory.mktemp("slurm")
    tiny_chat_model(folder / "tiny")
    subprocess.run(slurm_lab.isolated(in_lab.__name__, folder), check=True, cwd=ROOT)
    return json.loads((folder / "failures.json").read_text())


@pytest.mark.parametrize("check", in_lab.CHECKS)
def test_on_real_slurm(check, failures):
    assert not (failure := failures[check.__name__]), failure
