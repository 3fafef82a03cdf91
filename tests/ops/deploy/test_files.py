"""What can be known of deploy/ without Docker, Kubernetes or a running systemd."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import typer
import yaml

from myriad_ops.cli.app import build_app

ROOT = Path(__file__).parents[3]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
KUBERNETES = {
    document["kind"]: document
    for file in (DEPLOY / "kubernetes").iterdir()
    for document in yaml.safe_load_all(file.read_text())
}
SERVER_POD = KUBERNETES["StatefulSet"]["spec"]["template"]["spec"]
RAY = KUBERNETES["RayCluster"]["spec"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def command_lines():
    yield json.loads(re.search("^CMD (.*)", DOCKERFILE, re.MULTILINE)[1])[1:]
    yield COMPOSE["myriad"]["command"][1:]
    yield shlex.split(SERVER_POD["containers"][0]["args"][-1].partition("exec myriad")[2])
    unit = (DEPLOY / "systemd/myriad.service").read_text()
    yield ["up", *re.search("MYRIAD_OPTIONS=(.*)", unit)[1].split()]
    script = (DEPLOY / "docker/myriad-first-start").read_text()
    yield re.search(r"\|\| myriad ([\w -]+)", script)[1].split()
    advice = re.findall(r"myriad ([a-z][^,\n]*)", (DEPLOY / "prometheus/alerts.yml").read_text())
    yield from (re.sub("{{.*}}", "pool", line).split() for line in advice)


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_every_command_and_option_exists(words):
    command, words = typer.main.get_command(build_app()), list(words)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    given = command.make_context("myriad", words).params
    if given.get("host") == "0.0.0.0":
        assert given["tls_cert"] and given["tls_key"]


def test_versions_and_packages_match_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    text = "".join(file.read_text() for file in DEPLOY.rglob("*") if file.is_file())
    assert set(re.findall(r"myriad:(\d+\.[\d.]*\d)", text)) == {project["project"]["version"]}
    assert RAY["rayVersion"] == version("ray")
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    let_in = set((ROOT / ".dockerignore").read_text().splitlines())
    assert {f"!{package.partition('/')[0]}" for package in packages} <= let_in


def test_nothing_is_left_to_report_home():
    for setting in ("RAY_USAGE_STATS_ENABLED=0", "> /home/myriad/ray_bootstrap_config.yaml"):
        assert setting in DOCKERFILE
    for group in (RAY["headGroupSpec"], *RAY["workerGroupSpecs"]):
        assert group["rayStartParams"].keys() >= {"node-ip-address", "disable-usage-stats"}
    assert "--node-ip-address" in SERVER_POD["containers"][0]["args"][-1]
    grafana = COMPOSE["grafana"]["environment"]
    assert [value for name, value in grafana.items() if "_ANALYTICS_" in name] == ["false"] * 3
    published = [port for service in COMPOSE.values() for port in service.get("ports", ())]
    assert all(port.startswith("127.0.0.1:") for port in published)


@needs("docker-compose")
def test_compose_accepts_its_file_and_finds_what_it_mounts():
    config = subprocess.check_output(
        ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format=json"],
        env=os.environ | {"GRAFANA_PASSWORD": "x"},
    )
    mounts = [its for each in json.loads(config)["services"].values() for its in each["volumes"]]
    assert {Path(its["source"]).exists() for its in mounts if its["type"] == "bind"} == {True}


@needs("docker-compose")
def test_the_pair_shares_a_home_and_a_database_and_one_service_builds_the_image():
    files = (f"--file={DEPLOY / name}" for name in ("compose.yaml", "compose.standby.yaml"))
    config = subprocess.check_output(
        ["docker-compose", *files, "config", "--format=json"],
        env=os.environ | {"GRAFANA_PASSWORD": "x", "POSTGRES_PASSWORD": "y"},
    )
    services = json.loads(config)["services"]
    assert [name for name, each in services.items() if "build" in each] == ["certificate"]
    for shared in ("image", "command", "environment", "volumes"):
        assert services["myriad"][shared] == services["standby"][shared]
    assert "ports" not in services["postgres"]
    assert {each["host_ip"] for each in services["standby"]["ports"]} == {"127.0.0.1"}


def test_no_setting_but_private_devices_hides_gpus():
    unit = (DEPLOY / "systemd/myriad.service").read_text()
    assert not re.findall("^(ProtectClock|DeviceAllow|DevicePolicy)=", unit, re.MULTILINE)


@needs("kustomize")
def test_kustomize_builds_the_manifests_with_the_image_that_it_is_given(tmp_path):
    folder = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    edit = ["kustomize", "edit", "set", "image", "registry.example/myriad=mine.example/myriad"]
    subprocess.run(edit, cwd=folder, check=True)
    built = subprocess.check_output(["kustomize", "build", folder], text=True)
    assert {each["kind"] for each in yaml.safe_load_all(built)} == KUBERNETES.keys() - {
        "Kustomization"
    }
    assert re.findall(r"image: ([\w.]+)/", built) == ["mine.example"] * 3


@needs("systemd-analyze")
def test_systemd_accepts_its_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        here = unit.read_text().replace("/opt/myriad/bin/myriad", sys.executable)
        (tmp_path / unit.name).write_text(here)
    verify = ["systemd-analyze", "verify", *tmp_path.glob("myriad*")]
    ran = subprocess.run(verify, capture_output=True, text=True)
    assert (ran.returncode, "myriad" in ran.stderr) == (0, False), ran.stderr
