"""A real toolbox with no server, for tests that do not await."""

import asyncio
import textwrap
from contextlib import contextmanager

import psutil

from myriad.specs.loading import load_cluster
from myriad.validation import validate
from myriad_kernel.drivers.tasks.mounts import sandbox_for
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.tools.toolbox import Toolbox

TOKEN = "the-tenants-token"
CLUSTER = {
    "pools": [{"name": "a", "system": "dgx-h100", "chips": 8}],
    "tenants": [{"name": "acme"}],
    "allow_commands": ["acme"],
}


class Box:
    def __init__(self, runner, folder, entries):
        self.may_run_code, self.hosts, self.wait_for = True, ("127.0.0.1",), runner.run
        self.cluster = {}
        environment = {"MYRIAD_TOKEN": TOKEN}
        rights = Rights(
            "acme", None, environment, lambda: self.may_run_code, lambda: self.hosts, self._sandbox
        )
        self.folder, self.specs = folder, validate(dict[str, ToolSpec], entries)
        self.toolbox = Toolbox(self.specs, folder, rights)
        self.tools = {}

    def _sandbox(self, mounts):
        return sandbox_for(load_cluster(CLUSTER | self.cluster), "acme", mounts, ())

    def discover(self):
        self.tools = {tool.name: tool for tool in self.wait_for(self.toolbox.discover())}
        return self.tools

    def calling(self, tool, call_id="run/step", /, **arguments):
        return self.toolbox.call(self.tools[tool], arguments, call_id)

    def call(self, *which, **arguments):
        self.tools or self.discover()
        return self.wait_for(self.calling(*which, **arguments))


@contextmanager
def opened(folder, files=(), **entries):
    for name, source in dict(files).items():
        (folder / name).write_text(textwrap.dedent(source))
    with asyncio.Runner() as runner:
        box = Box(runner, folder, entries)
        try:
            yield box
        finally:
            runner.run(box.toolbox.close())


def working_in(folder):
    """The processes of an app's tools, whose own ids mean nothing outside their sandbox."""
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def has_ended(process):
    """Of one that has no sandbox, its id will do."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def keep_secret(home, monkeypatch, name, secret):
    monkeypatch.setenv("MYRIAD_HOME", str(home))
    (home / "secrets/acme").mkdir(parents=True, exist_ok=True)
    (home / "secrets/acme" / name).write_text(secret)
