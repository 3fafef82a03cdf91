"""`myriad app export`, and the folder that it writes, run by its Dockerfile's own command."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openai
import psutil
import pytest
from typer.testing import CliRunner

from myriad import InvalidInput, PermissionDenied
from myriad.apps import App
from myriad_ops.cli.app import build_app
from tests import servers
from tests.apps import app, ask, case
from tests.endpoints import (
    add_handbook,
    events,
    http,
    key_of,
    over_mcp,
    page_of,
    token,
    write_files,
)

KEY = "the-key-of-the-owner"
TOOLS = '''
import os

from myriad_toolkit import tool

@tool
def sign(text: str) -> str:
    """Sign a text."""
    return f"{text} Signed with a key of {len(os.environ['SIGNING_KEY'])} letters."
'''
DESK = app(
    "desk",
    {"tools": {"office": {"python": "tools.py", "env": {"SIGNING_KEY": "open-sesame"}}}},
    passages={"type": "retrieve", "knowledge": "handbook", "query": "{{ text }}"},
    answer=ask(sources="{{ passages }}"),
    check={"type": "approval", "question": "{{ answer }}", "when": "'urgent' in text"},
    signed={
        "type": "tool",
        "tool": "sign",
        "arguments": {"text": "{{ answer }}"},
        "when": "'urgent' not in text or check",
    },
) | {"output": "{{ signed }}"}
ANSWER = "Refunds arrive within five days."
SIGNED = f"{ANSWER} [1] Signed with a key of 11 letters."


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def in_process(environment, *arguments):
    given = ["app", *map(str, arguments)]
    return CliRunner(env=environment).invoke(build_app("app"), given, catch_exceptions=False).stdout


def docker_command(folder):
    """On a free port of this machine alone."""
    command = json.loads(re.search(r"^CMD (.*)", (folder / "Dockerfile").read_text(), re.M)[1])
    program = Path(sys.executable).with_name(command[0])
    return [program, *command[1:], "--host=127.0.0.1", "--port=0", "--json"]


@contextmanager
def running(folder, environment, *options):
    command, printed = [*docker_command(folder), *options], ""
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            while not printed.endswith("\n}\n"):
                printed += process.stdout.readline() or pytest.fail("It did not start.")
            yield process, App.model_validate_json(printed)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def exported(admin, server, tmp_path_factory):
    """The folder, once the app that it came from is gone."""
    base = tmp_path_factory.mktemp("export")
    add_handbook(admin, base)
    source = write_files(base / "source", {"tools.py": TOOLS})
    deployed = admin.apps.deploy(servers.write_yaml(source / "app.yaml", DESK))

    printed = in_process(
        {"MYRIAD_HOME": str(server.home.root)}, "export", "desk", base / "out", "--json"
    )

    admin.apps.delete("desk")
    assert json.loads(printed)["secrets"] == ["OFFICE_SIGNING_KEY"]
    for secret in ("open-sesame", key_of(deployed), server.home.token_file.read_text().strip()):
        assert not any(secret.encode() in content for content in contents(base / "out").values())
    return base / "out"


@pytest.fixture
def environment(admin, tmp_path):
    (secrets := tmp_path / "state/secrets").mkdir(parents=True)
    write_files(secrets / "default", {"OFFICE_SIGNING_KEY": "open-sesame\n"})
    return os.environ | {
        "MYRIAD_ADDRESS": admin.cluster().address,
        "MYRIAD_TOKEN": token(admin, "user"),
        "MYRIAD_APP_KEY": KEY,
        "MYRIAD_APP_STATE": str(tmp_path / "state"),
    }


def test_the_folder_serves_every_surface_and_keeps_its_runs(exported, environment, model):
    model.reply, before = lambda request: ANSWER, contents(exported)
    question = {"text": "When do refunds arrive?"}

    with running(exported, environment) as (process, served):
        page, root = page_of(served), page_of(served).removesuffix("/apps/default/desk")
        with http(page, key_of(served)) as guest, http(page, "wrong") as stranger:
            run = guest.post("runs", json={"inputs": question}).json()
            assert (run["output"], run["citations"][0]["cited"]) == (SIGNED, True)
            assert "main.js" in stranger.get(page).text
            assert stranger.get(f"{root}/healthz").status_code == 200
            for path in ("runs", "mcp", f"{root}/mcp", f"{root}/v1/chat/completions"):
                assert stranger.post(path, json={}).status_code == 401
            waiting = guest.post("runs", json={"inputs": "urgent: refunds"}).json()
        with openai.OpenAI(base_url=f"{root}/v1", api_key=KEY) as gpt:
            assert [each.id for each in gpt.models.list()] == ["app/desk"]
            messages = [{"role": "user", "content": question["text"]}]
            reply = gpt.chat.completions.create(model="app/desk", messages=messages)
            assert reply.choices[0].message.content.startswith(SIGNED)
        result = over_mcp(f"{root}/mcp", KEY, lambda client: client.call_tool("desk", question))
        assert result.structured_content["output"] == SIGNED
        assert not [m for m in psutil.Process(process.pid).memory_maps() if "/ray/" in m.path]
        process.kill()

    asked = len(model.heard)
    with running(exported, environment) as (process, again), http(page_of(again), KEY) as owner:
        assert (waiting["state"], key_of(again)) == ("waiting", key_of(served))
        owner.post(f"runs/{waiting['id']}/decide", json={"approve": True})
        with owner.stream("GET", f"runs/{waiting['id']}/events") as response:
            assert list(events(response))[-1]["run"]["output"] == SIGNED
    assert (process.returncode, len(model.heard)) == (0, asked)
    assert contents(exported) == before


def test_from_a_file_it_makes_a_key_if_it_is_given_none(environment, model, tmp_path):
    file = servers.write_yaml(tmp_path / "plain.yaml", app("plain"))
    in_process({}, "export", file, tmp_path / "out")
    del environment["MYRIAD_APP_KEY"]

    with running(tmp_path / "out", environment) as (_, served):
        key = tmp_path / "state/key"
        with http(page_of(served), key.read_text().strip()) as owner:
            assert owner.post("runs", json={"inputs": "hi"}).json()["output"] == "You said: hi"
    with running(tmp_path / "out", environment, "--reset-link") as (_, relinked):
        assert key_of(relinked) != key_of(served)
    assert key.stat().st_mode & 0o077 == 0


def test_an_exported_app_tells_of_a_rejection_and_shows_nothing_internal(
    environment, model, tmp_path
):
    in_process({}, "export", case("review"), tmp_path / "out")
    with (
        running(tmp_path / "out", environment) as (_, served),
        http(page_of(served), key_of(served)) as guest,
        http(page_of(served), KEY) as owner,
    ):
        run = f"runs/{guest.post('runs', json={'inputs': 'hi'}).json()['id']}"
        owner.post(f"{run}/decide", json={"approve": False})
        told = guest.get(f"{run}/events")
    assert list(events(told))[-1]["run"]["state"] == "rejected"
    assert "INTERNAL" not in told.text


def test_it_does_not_start_with_a_weak_key_or_with_tools_that_would_be_admins(
    server, exported, environment, monkeypatch
):
    monkeypatch.setattr("myriad_ops.server.standalone.configure_logs", lambda: None)
    for changed, refusal, words in [
        ({"MYRIAD_APP_KEY": "1234"}, InvalidInput, "at least 16"),
        ({"MYRIAD_APP_URL": "app.test"}, InvalidInput, "--public-url"),
        ({"MYRIAD_TOKEN": server.home.token_file.read_text()}, PermissionDenied, "--role user"),
    ]:
        with pytest.raises(refusal, match=words):
            in_process(environment | changed, "serve", exported / "app", "--port=0")
