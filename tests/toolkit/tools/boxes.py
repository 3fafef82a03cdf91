"""A real toolbox with no server, for tests that do not await."""

import asyncio
import textwrap
from contextlib import contextmanager

import psutil

from myriad.validation import validate
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.tools.toolbox import Toolbox

TOKEN = "the-tenants-token"


class Box:
    def __init__(self, runner, folder, entries):
        self.may_run_code, self.hosts, self.wait_for = True, ("127.0.0.1",), runner.run
        environment = {"MYRIAD_TOKEN": TOKEN}
        rights = Rights("acme", None, environment, lambda: self.may_run_code, lambda: self.hosts)
        self.specs = validate(dict[str, ToolSpec], entries)
        self.toolbox = Toolbox(self.specs, folder, rights)
        self.tools = {}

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


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def keep_secret(home, monkeypatch, name, secret):
    monkeypatch.setenv("MYRIAD_HOME", str(home))
    (home / "secrets/acme").mkdir(parents=True, exist_ok=True)
    (home / "secrets/acme" / name).write_text(secret)
