"""Python functions and plug-ins, each in a real process."""

import asyncio
import os

import pytest
import yaml

from myriad.errors import DeadlineExceeded, InvalidInput, MyriadError, PermissionDenied, Unavailable
from myriad.validation import validate
from myriad_toolkit.tools.spec import ToolSpec
from tests import plugins
from tests.manual import examples
from tests.servers import eventually
from tests.toolkit.tools.boxes import has_ended, keep_secret, opened, working_in

SOURCE = '''
    import asyncio, datetime, os, subprocess, sys, threading, time
    from os.path import join
    from typing import Literal

    from pydantic import BaseModel

    from beside import GREETING
    from myriad_toolkit import tool

    print("Loading")
    _BORN = os.urandom(8).hex()
    _both = threading.Barrier(2, timeout=60)

    class Line(BaseModel):
        item: str
        count: int = 1

    @tool(changes_things=True)
    def book(day: datetime.date, lines: list[Line], by: Literal["van", "air"] = "van") -> Line:
        """Book a delivery.

        :param day: When it should come.
        """
        return Line(item=f"{day:%A} {by}", count=sum(line.count for line in lines))

    async def greet(json: str, idempotency_key: str):
        await asyncio.sleep(0)
        print("Noise", sys.stdin.read())
        return [GREETING + json, idempotency_key]

    def meet() -> int:
        return _both.wait()

    def variables() -> dict[str, str]:
        return dict(os.environ)

    def processes() -> str:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        return _BORN

    def misbehave(how: str):
        print("Last words", flush=True)
        return {
            "raise": lambda: 1 / 0,
            "exit": sys.exit,
            "stop": lambda: next(iter(())),
            "object": object,
            "huge": lambda: "x" * 2**21,
            "die": lambda: os._exit(3),
            "hang": lambda: time.sleep(600),
        }[how]()

    def main(): ...
'''
FILES = {"tools.py": SOURCE, "beside.py": "GREETING = 'Hello, '"}


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("app"), FILES, mine={"python": "tools.py"}) as started:
        started.discover()
        yield started


def test_a_files_own_public_functions_are_described_by_their_types_and_docstrings(box):
    assert [*box.tools] == ["book", "greet", "meet", "variables", "processes", "misbehave"]
    assert [name for name, tool in box.tools.items() if tool.changes_things] == ["book"]
    book = box.tools["book"]
    fields = book.parameters["properties"]
    assert (book.description, book.parameters["required"]) == ("Book a delivery.", ["day", "lines"])
    assert fields["day"]["description"] == "When it should come."
    assert fields["lines"]["items"]["properties"] == book.returns["properties"]
    assert [*box.tools["greet"].parameters["properties"]] == ["json"]


def test_arguments_arrive_as_their_types_and_results_as_json(box):
    lines = [{"item": "tea"}, {"item": "rice", "count": 2}]
    assert box.call("book", day="2027-01-01", lines=lines) == {"item": "Friday van", "count": 3}
    with pytest.raises(InvalidInput, match="book: day: should be a"):
        box.call("book", day="soon", lines=[])


def test_a_call_that_is_made_again_has_the_same_key(box):
    first, again, other = (box.call("greet", step, json="世界") for step in "aab")
    assert first == again != other
    assert first[0] == "Hello, 世界"


def test_calls_run_side_by_side(box):
    async def both():
        return await asyncio.gather(box.calling("meet"), box.calling("meet"))

    assert sorted(box.wait_for(both())) == [0, 1]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", r"misbehave: tools.py, line \d+: ZeroDivisionError: division by zero"),
        ("exit", "SystemExit"),
        ("stop", "StopIteration"),
        ("object", "Unable to serialize"),
        ("huge", "larger than 1 MiB"),
    ],
)
def test_a_failure_is_explained_and_the_process_goes_on(box, how, message):
    before = box.call("processes")
    with pytest.raises(MyriadError, match=message):
        box.call("misbehave", how=how)
    assert box.call("processes") == before


def test_a_process_that_dies_is_replaced(box):
    with pytest.raises(Unavailable, match=r"(?s)died.*Last words"):
        box.call("misbehave", how="die")
    assert box.call("greet", json="")[0] == "Hello, "


def test_a_time_out_ends_the_process_and_all_that_it_started(box, monkeypatch):
    box.call("processes")
    processes = working_in(box.folder)
    assert len(processes) >= 2
    with monkeypatch.context() as patch, pytest.raises(DeadlineExceeded, match="No answer in"):
        patch.setitem(box.specs, "mine", ToolSpec(python="tools.py", timeout=0.1))
        box.call("misbehave", how="hang")
    box.call("greet", json="")
    eventually(lambda: all(map(has_ended, processes)))


def test_a_process_gets_its_own_secrets_and_none_of_the_servers(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVIDER_API_KEY", "the-servers-key")
    keep_secret(tmp_path / "home", monkeypatch, "SHOP", "\ufefffirst-secret\r\n")
    with opened(tmp_path, FILES, mine={"python": "tools.py", "env": {"KEY": "<${SHOP}>"}}) as box:
        seen = box.call("variables")
        assert (seen["KEY"], seen["MYRIAD_TOKEN"]) == ("<${SHOP}>", "${MYRIAD_TOKEN}")
        assert "PROVIDER_API_KEY" not in seen
        assert seen["MYRIAD_HOME"] != str(tmp_path / "home")

        before = box.call("processes")
        keep_secret(tmp_path / "home", monkeypatch, "SHOP", "second-secret")
        assert box.call("processes") != before


@pytest.mark.parametrize(
    ("source", "fields", "message"),
    [
        ("\ndef broken(:", {}, "tools.mine: t.py, line 2: SyntaxError"),
        ("import nothing_here", {}, "line 1: ModuleNotFoundError"),
        ("def _hidden(): ...", {}, "offers no tools"),
        ("import io\ndef read(file: io.StringIO): ...", {}, "read cannot be a tool"),
        ("def order(): ...", {"only": "ordr"}, "Did you mean 'order'"),
        ("def order(): ...", {"changes_things": {"ordr": True}}, "Did you mean 'order'"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, source, fields, message):
    with (
        opened(tmp_path, {"t.py": source}, mine={"python": "t.py"} | fields) as box,
        pytest.raises(InvalidInput, match=message),
    ):
        box.discover()


def test_tools_of_one_name_need_a_prefix(tmp_path):
    files, entry = (
        {"json.py": "import json\ndef size(): return json.dumps(1)"},
        {"python": "json.py"},
    )
    with opened(tmp_path, files, a=entry, b=entry) as box, pytest.raises(InvalidInput, match="too"):
        box.discover()
    with opened(tmp_path, a=entry, b=entry | {"prefix": "b_", "changes_things": True}) as box:
        assert (box.call("b_size"), box.tools["b_size"].changes_things) == ("1", True)


@pytest.mark.parametrize("entry", [{"python": "t.py"}, {"mcp": "python t.py"}])
def test_without_the_permission_no_code_runs(tmp_path, entry):
    with opened(tmp_path, {"t.py": "open('ran', 'w')"}, mine=entry) as box:
        box.may_run_code = False
        with pytest.raises(PermissionDenied, match="allow-commands acme"):
            box.discover()
    assert not (tmp_path / "ran").exists()


FILING = """
    from pathlib import Path
    def read(path: str) -> str: return Path(path).read_text()
    def write(path: str) -> int: return Path(path).write_text("new")
"""


def test_a_tool_has_only_its_folder_and_its_mounts_unless_the_admin_trusts_it(tmp_path):
    for name in ("app", "prices", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    entry = {"python": "t.py", "mounts": [str(tmp_path / "prices")]}
    with opened(tmp_path / "app", {"t.py": FILING}, mine=entry) as box:
        with pytest.raises(PermissionDenied, match="myriad cluster allow-mount"):
            box.discover()
        box.cluster["allow_mounts"] = entry["mounts"]
        assert box.call("read", path=f"{tmp_path}/prices/file") == "prices"
        assert box.call("write", path="/tmp/file") == 3
        with pytest.raises(MyriadError, match=r"Read-only.*under `mounts`"):
            box.call("write", path="file")  # The next deployment would drop it.
        with pytest.raises(MyriadError, match="lists under `files`"):
            box.call("read", path="unlisted.json")
        with pytest.raises(MyriadError, match="Read-only"):
            box.call("write", path=f"{tmp_path}/prices/file")
        with pytest.raises(MyriadError, match="No such file"):
            box.call("read", path=f"{tmp_path}/other/file")
        box.cluster["allow_unsandboxed"] = ["acme"]
        assert box.call("read", path=f"{tmp_path}/other/file") == "other"
        assert box.call("write", path=f"{tmp_path}/other/file") == 3
        for name in ("file", "orders.db"):
            with pytest.raises(MyriadError, match=f"changed {name} .*next deployment"):
                box.call("write", path=name)
        assert box.call("read", path="t.py")


def test_a_plug_in_needs_no_permission_and_sees_none_of_the_apps_files(tmp_path, monkeypatch):
    source = "import os\ndef files() -> list[str]: return os.listdir()\nTOOLS = [files]"
    plugins.install(tmp_path / "site", "myriad.tools", "lister", source, "TOOLS")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), os.pathsep)
    with opened(tmp_path, {"uploaded.py": ""}, theirs={"plugin": "lister"}) as box:
        box.may_run_code = False
        assert "uploaded.py" not in box.call("files")
    with (
        opened(tmp_path, theirs={"plugin": "listr"}) as box,
        pytest.raises(InvalidInput, match="Did you mean 'lister'"),
    ):
        box.discover()


def test_the_manuals_examples(tmp_path):
    entries = yaml.safe_load(examples("agents.md", "yaml")[1])["tools"]
    assert validate(dict[str, ToolSpec], entries).keys() == entries.keys()
    files = {"shop.py": examples("agents.md", "python")[0]}
    with opened(tmp_path, files, shop={"python": "shop.py"}) as box:
        assert box.call("order_status", number=7) == "Order 7 has shipped."
