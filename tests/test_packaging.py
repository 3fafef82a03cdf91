"""The two distributions, built and used outside the checkout.

Their dependencies are borrowed from this environment. deploy/check-install does it all afresh.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SERVER, SDK = (tomllib.loads((it / "pyproject.toml").read_text()) for it in (ROOT, ROOT / "sdk"))
SUBMIT = """
import importlib.util, myriad
assert not any(map(importlib.util.find_spec, ["ray", "ortools", "numpy", "myriad_kernel"]))
with myriad.Client() as client:
    print(client.wait(client.submit({"kind": "gang", "chips": 8, "duration": "1s"}).id).state)
"""


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def build(source, out):
    """By way of the sdist, so that what the wheel has, the sdist has too."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, source, cwd=out)
    return next(out.glob("*.whl"))


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}


def with_dependencies(requirements, extras=("",), found=None):
    found = set() if found is None else found
    for needed in map(Requirement, requirements):
        applies = not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in extras)
        if applies and (name := canonicalize_name(needed.name)) not in found:
            found.add(name)
            with_dependencies(distribution(name).requires or (), ("", *needed.extras), found)
    return found


def install(wheel, project, folder):
    """An environment with the wheel, and links to just the libraries that it asks for."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=wheel.parent)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for its in map(distribution, with_dependencies(project["project"]["dependencies"])):
        for top in {file.parts[0] for file in its.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(its.locate_file(top))
    options = "--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"
    pip = sys.executable, "-m", "pip", "--python", folder / "bin/python"
    run(*pip, "install", *options, wheel, cwd=folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def server_wheel(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("myriad-os"))


@pytest.fixture(scope="module")
def sdk_wheel(tmp_path_factory):
    return build(ROOT / "sdk", tmp_path_factory.mktemp("myriad-sdk"))


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a clone")
def test_the_wheel_has_every_file_of_every_package(server_wheel):
    packages = SERVER["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    tracked = run("git", "ls-files", *packages, cwd=ROOT).splitlines()
    assert {name.partition("/")[2] for name in tracked} <= files_of(server_wheel).keys()


def test_the_demo_runs_from_the_wheel_without_the_extras(server_wheel, tmp_path):
    programs = install(server_wheel, SERVER, tmp_path / "venv")
    assert '"state": "succeeded"' in run(programs / "myriad", "demo", "--json", cwd=tmp_path)


def test_the_sdk_alone_submits_a_job(sdk_wheel, server, client, tmp_path):
    python = install(sdk_wheel, SDK, tmp_path / "venv") / "python"
    assert run(python, "-c", SUBMIT, cwd=tmp_path, MYRIAD_HOME=server.home.root) == "succeeded\n"


def test_both_can_be_installed_together(server_wheel, sdk_wheel):
    shared = {n: data for n, data in files_of(server_wheel).items() if n.startswith("myriad/")}
    assert files_of(sdk_wheel) == shared
    assert SDK["project"]["version"] == SERVER["project"]["version"]
    ceilings_apart = {re.sub(",<.*", "", each) for each in SERVER["project"]["dependencies"]}
    assert set(SDK["project"]["dependencies"]) <= ceilings_apart


@pytest.mark.parametrize(
    ("project", "root"), [(SERVER, ROOT), (SDK, ROOT / "sdk")], ids=["os", "sdk"]
)
def test_each_asks_for_all_that_it_imports_however_late(project, root):
    packages = [
        root / it for it in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    ]
    imported = set()
    for file in (file for package in packages for file in package.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add((getattr(node, "module", None) or node.names[0].name).split(".")[0])
    extras = project["project"].get("optional-dependencies", {})
    asked_for = with_dependencies(
        [
            *project["project"]["dependencies"],
            *(it for name in extras.keys() - {"dev"} for it in extras[name]),
        ]
    )
    providers = packages_distributions()
    for name in imported - sys.stdlib_module_names - {package.name for package in packages}:
        assert asked_for & set(map(canonicalize_name, providers[name])), name
