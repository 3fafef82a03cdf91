"""What an export holds. `tests/ops/apps/test_export.py` runs one."""

import json
import re
import subprocess

import pytest

from myriad import InvalidInput
from myriad.specs.apps import load_app
from myriad_toolkit.export.folder import export
from tests.apps import app
from tests.endpoints import write_files


def with_tool(**fields):
    return load_app(app("demo", {"tools": {"crm": fields}}))


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (
            {"http": "https://a.test", "Headers": {"Authorization": "Bearer k", "Accept": "a/b"}},
            {"Headers": {"Authorization": "Bearer ${CRM_AUTHORIZATION}", "Accept": "a/b"}},
        ),
        (
            {"http": "https://a.test/v2/{id}?api-key=k/1&key={word}&keyword=5"},
            {"http": "https://a.test/v2/{id}?api-key=${CRM_API_KEY}&key={word}&keyword=5"},
        ),
        (
            {"mcp": ["https://a.test/hooks/A1b2C3d4E5f6G7h8I9j0K1/mcp"]},
            {"mcp": "https://a.test/hooks/${CRM_URL}/mcp"},
        ),
        (
            {"mcp": "serve", "env": {"DB": "pg://me:pw@db/x", "TOKEN": "${CRM_DB}", "N": "5"}},
            {"env": {"DB": "${CRM_DB_}", "TOKEN": "${CRM_DB}", "N": "5"}},
        ),
    ],
)
def test_a_key_in_the_spec_becomes_the_name_of_a_secret(tmp_path, given, written):
    (secret,) = export(with_tool(**given), tmp_path).replaced

    assert load_app(tmp_path / "app").spec["tools"]["crm"] == given | written
    assert secret in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", b"A=b"),
        ("id.pem", b"-----BEGIN EC PRIVATE KEY-----"),
        ("tools.py", b"Client(token='myriad_%b')" % (b"aB3" * 15)[:43]),
        ("notes.txt", b"The key is open-sesame."),
    ],
)
def test_a_file_that_holds_a_key_is_refused(tmp_path, name, content):
    source = with_tool(http="https://a.test", headers={"X-Key": "open-sesame"})
    with pytest.raises(InvalidInput, match=f"{name} holds a key"):
        export(source.model_copy(update={"files": {name: content}}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["serve --api-key=k", ["serve", "pg://me:pw@db/x"]])
def test_a_command_that_holds_a_key_is_refused(tmp_path, command):
    with pytest.raises(InvalidInput, match="crm holds a key"):
        export(with_tool(mcp=command), tmp_path)


def test_the_spec_and_its_files_come_through_unchanged(tmp_path):
    texts = ["1e5", "tRUE", "no", "010", "a: b # c", "two\nlines\n", "{{ text }}", "中文", ""]
    texts += ["a:\x85b", "a:\xa0b", "a\u2028 b"]
    spec = app(
        "Café_1", {"files": ["README.md", "data"]}, all={"type": "template", "template": texts}
    )
    source = write_files(tmp_path / "source", {"README.md": "Mine.", "app.json": json.dumps(spec)})
    write_files(source / "data", {"Dockerfile": "Mine too."})

    export(given := load_app(source / "app.json"), tmp_path / "out")

    assert load_app(tmp_path / "out/app") == given
    assert "--tag caf-1 " in (tmp_path / "out/README.md").read_text()


def test_a_folder_that_is_in_use_is_left_alone(tmp_path):
    write_files(tmp_path, {"README.md": "Mine."})
    for folder, words in ((tmp_path, "not empty"), (tmp_path / "README.md", "Cannot write")):
        with pytest.raises(InvalidInput, match=words):
            export(load_app(app()), folder)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Mine."]


@pytest.mark.parametrize(
    ("source", "installed"),
    [
        ("myriad_os.whl", "./myriad_os.whl[apps]"),
        ("git+https://a.test/myriad@v1", "myriad-os[apps] @ git+https://a.test/myriad@v1"),
        ("", None),
    ],
)
def test_the_dockerfile_never_installs_myriad_by_its_name(tmp_path, source, installed):
    export(load_app(app()), tmp_path)
    script = re.search(r"^RUN (case .*?)\n\n", (tmp_path / "Dockerfile").read_text(), re.M | re.S)[
        1
    ]

    done = subprocess.run(
        ["/bin/sh", "-c", f'pip() {{ echo "$2"; }}; {script}'],
        env={"MYRIAD": source},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stdout.strip()) == ((0, installed) if source else (2, ""))
