"""Every command that a page shows is run, as a reader would type it.

Commands are found in the pages' files, so a new one is run as it stands. If it has a new
placeholder or names a new file, it fails until `desk` supplies that.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from myriad_ops.cli.app import build_app
from tests.apps import app, scripted_model
from tests.model_files import model_folder, rows_file
from tests.ops.console.shown_commands import in_messages, in_page, in_pages
from tests.ops.console.tabs import ADMINS_PLACES, PLACES
from tests.servers import gang, write_yaml
from tests.warm import forks

TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 8, "seq_len": 2048, "steps": 10}
PLACEHOLDER = re.compile(r"\$\{[^}]*\}|\b[A-Z][A-Z_]+\b")


@pytest.fixture
def desk(live, admin, tmp_path):
    """Runs a command in a folder with the files that pages name, and with placeholders filled."""
    write_yaml(tmp_path / "job.yaml", TRAIN | {"chips": 8, "pool": "hopper"})
    write_yaml(tmp_path / "app.yaml", app("shown"))
    route = {"name": "shown-route", "models": [{"name": "scripted"}]}
    write_yaml(tmp_path / "route.yaml", route)
    (tmp_path / "notes.md").write_text("Refunds arrive within five days.")
    folder = model_folder(tmp_path / "tiny").name
    values = {
        "${id}": admin.submit(gang(1)).id,
        "BASE": "shown",
        "FILE": rows_file(tmp_path / "rows.jsonl").name,
        "FOLDER": folder,
        "MODEL": f"./{folder}",
        "NAME": "shown",
        "PATH": "notes.md",
        "POOL": "kunlun",
    }
    environment = os.environ | forks.variables_for("myriad")
    environment |= {
        "MYRIAD_HOME": str(live.home.root),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        # No model is fetched, nor found in a cache.
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "hub"),
    }

    def run(command):
        assert command.startswith("myriad "), "another program could reach beyond this machine"
        if "${jobId}" in command:
            writing = {"kind": "command", "command": "echo 1 > result"}
            values["${jobId}"] = admin.wait(admin.submit(writing).id).id
        typed = PLACEHOLDER.sub(lambda found: values[found[0]], command)
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run(["bash", "-c", typed], stdin=subprocess.DEVNULL, **options)
        assert done.returncode == 0, f"{typed}\n{done.stderr}"

    with scripted_model() as model:
        model.register(admin)
        yield run
    for things in (admin.apps, admin.routes, admin.knowledge):
        for thing in things.list():
            things.delete(thing.name)
    for dataset in admin.datasets.list():
        admin.datasets.delete(dataset.reference)


@pytest.mark.parametrize("command", in_pages())
def test_a_command_that_a_page_shows_succeeds(desk, command):
    desk(command)


@pytest.mark.parametrize("command", [each for each in in_messages() if "myriad {}" not in each])
def test_a_command_that_the_servers_messages_name_exists_with_its_options(command):
    """Messages name commands without their arguments, so these are asked for their help."""
    words = shlex.split(command)[1:]
    value = ["VALUE"] if words[-1].startswith("--") else []
    result = CliRunner().invoke(build_app(), [*words, *value, "--help"])
    assert result.exit_code == 0, result.output


def test_no_command_on_any_page_has_been_missed(desk, visit):
    """On an empty cluster, and for things that do not exist, every page gives its hints."""
    tab, shown = visit(), set()
    for place in (*PLACES, *ADMINS_PLACES, "jobs/job-999999", "apps/no", "knowledge/no"):
        shown.update(tab.go(place).page.locator(".empty code").all_inner_texts())
    assert {"myriad submit job.yaml", "myriad jobs"} <= shown
    for command in shown - {*in_pages(), *in_messages()}:
        desk(command)


@pytest.mark.parametrize(
    ("source", "found"),
    [
        (
            'empty("jobs", "None", "To start:", "myriad submit job.yaml")',
            ["myriad submit job.yaml"],
        ),
        ("h('code', `myriad logs ${id}`)", ["myriad logs ${id}"]),
        ("<p>Try <code>curl -s URL</code></p>", ["curl -s URL"]),
        ('h("code", "myriad " + verb)', ["myriad "]),
        ('["myriad", verb].join(" ")', ["myriad"]),
        ('// See `myriad plan`.\nconst KEY = "myriad.token";', []),
    ],
)
def test_commands_are_found_however_they_are_written(source, found):
    assert in_page(source) == found
