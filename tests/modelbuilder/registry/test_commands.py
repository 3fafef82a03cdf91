import json

import pytest
from typer.testing import CliRunner

from myriad import InvalidInput
from myriad_ops.cli.app import build_app
from tests.model_files import adapter_folder, model_folder, rows_file


@pytest.fixture
def myriad(site):
    def run(command, stdin=None, **environment):
        environment |= {"MYRIAD_ADDRESS": site.address, "MYRIAD_TOKEN": "admin"}
        result = CliRunner().invoke(
            build_app(), command, stdin, environment, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result

    return run


def test_a_models_life(myriad):
    model_folder("base"), adapter_folder("out")
    added = json.loads(myriad("model add out --name support --base base --json").stdout)
    assert (added["reference"], added["form"], added["base"]) == ("support@1", "lora", "base@1")
    myriad("model alias support@1 prod")
    assert "support@1 prod" in " ".join(myriad("model list").stdout.split())
    assert "512 tokens" in myriad("model show support@prod").stdout
    assert myriad("model pull support").stdout == "Wrote support-1.\n"
    with pytest.raises(InvalidInput, match="with --all"):
        myriad("model delete support")
    assert myriad("model delete support --all").stdout == "Deleted support@1.\n"


def test_a_data_sets_life(myriad):
    rows_file("rows.jsonl")
    assert "a, b" in myriad("dataset add rows.jsonl").stdout
    assert "text and label" in myriad("dataset list").stdout
    myriad("dataset alias rows checked")
    assert json.loads(myriad("dataset show rows@checked --json").stdout)["rows"] == 4
    assert json.loads(myriad("dataset pull rows --json").stdout) == {"path": "rows-1.jsonl"}
    assert json.loads(myriad("dataset delete rows@1 --json").stdout) == ["rows@1"]


def test_a_key_comes_from_the_environment_or_stdin(myriad, site):
    add = "model add-remote small --name mock --base-url http://127.0.0.1:9/v1 --json"
    for option, key in (("--key-env MOCK_KEY", "sk-from-env"), ("--key-stdin", "sk-from-stdin")):
        assert "sk-" not in myriad(f"{add} {option}", f"{key}\n", MOCK_KEY="sk-from-env").output
        assert site.run(lambda: site.registry.model("default", "mock")).remote.api_key == key
    with pytest.raises(InvalidInput, match="no such variable") as refusal:
        myriad(f"{add} --key-env sk-typed-here")
    assert "sk-" not in str(refusal.value)


def test_bars_go_to_a_terminals_stderr(myriad):
    model_folder("base")
    result = myriad("model add base --json", FORCE_COLOR="1", TERM="xterm")
    assert "Uploading base" in result.stderr
    assert json.loads(result.stdout)["name"] == "base"
    assert myriad("model add base --json").stderr == ""
