import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from myriad.errors import InvalidInput, MyriadError
from myriad_ops.cli.app import build_app

MEASURED = Path(__file__).parents[2] / "measurements/collectives.csv"


@pytest.fixture
def myriad(tmp_path, monkeypatch):
    monkeypatch.setenv("MYRIAD_HOME", str(tmp_path))

    def run(command, *paths):
        arguments = [*command.split(), *map(str, paths)]
        result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run


def test_systems_lists_what_scripts_rely_on(myriad):
    listed = {system["name"]: system for system in myriad("systems --json")}
    promised = {
        "name": "kunlun-64",
        "fabric": "switch",
        "chips_per_domain": 64,
        "basis": "datasheet",
    }
    assert promised.items() <= listed["kunlun-64"].items()
    assert all(name in myriad("systems") for name in ("helios-ring", "tpu-v7"))


def test_the_list_of_systems_fits_a_terminal_and_says_what_a_domain_is(myriad):
    text = myriad("systems")
    assert max(map(len, text.splitlines())) <= 80 and "A domain is the chips" in text


def test_systems_compares_several_and_cites_one(myriad):
    compared = myriad("systems kunlun-64 tpu-v7 cerebras-cs3")
    assert all(text in compared for text in ("3D torus", "200 GB/s*", "unknown", "xla"))
    assert "896 GB/s summed" in myriad("systems mi300x")
    assert myriad("systems mi300x --json")[0]["figures"]["fabric.latency"]["guess"]


def test_a_system_file_is_used_from_the_home_or_by_option(myriad, tmp_path):
    path = tmp_path / "own.yaml"
    path.write_text("name: own\nextends: gb200-nvl72\nchips_per_domain: 576\n")
    assert myriad("systems own --json --system-file", path)[0]["chips_per_domain"] == 576
    (tmp_path / "systems").mkdir()
    path.rename(tmp_path / "systems/own.yaml")
    assert myriad("collective all-gather 1G --system own --json")["chips"] == 576
    path.write_text("name: own\n\nchips_per_domain: 6\n")
    with pytest.raises(InvalidInput, match=r"own.yaml:3: chips_per_domain"):
        myriad("systems --system-file", path)


def test_a_readable_estimate_says_what_it_assumed(myriad, tmp_path):
    row = "dgx-a100-80g,8,llama3-8b,4096,8,fp8\n"
    (tmp_path / "t.csv").write_text(f"system,chips,model,seq_len,gbs,precision\n{row * 7}")
    printed = myriad("estimate", tmp_path / "t.csv")
    assert "Row 1: dgx-a100-80g has no fp8" in printed and "2 more notes" in printed


def test_collective_names_its_algorithm_and_feels_a_broken_tray(myriad):
    command = "collective all-reduce 8GiB --system gb200-nvl72"
    healthy, broken = (
        myriad(f"{command} --json"),
        myriad(f"{command} --json --broken switch-tray:0"),
    )
    assert (healthy["algorithm"], healthy["bytes"]) == ("in-switch", 8 * 2**30)
    assert broken["wire_us"] / healthy["wire_us"] == pytest.approx(9 / 8)
    assert "simulated" in myriad(command)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ("all-redcue 1G --system helios", InvalidInput, "Did you mean 'all_reduce'"),
        ("send lots --system helios", InvalidInput, "not a size"),
        ("send 1G --system helios --broken tray", InvalidInput, "Write it like"),
        ("broadcast 1G --system mi300x --chips 32 --chips-per-domain 16", InvalidInput, "1 to 8"),
        ("send 1 --system dgx-b200 --broken switch:0 --broken switch:1", MyriadError, "no route"),
    ],
)
def test_collective_refuses_clearly(myriad, arguments, error, message):
    with pytest.raises(error, match=message):
        myriad(f"collective {arguments}")


def test_estimates_need_nothing_but_the_run(myriad, tmp_path):
    inputs = ["bytes", "op", "system", "chips", "chips_per_domain", "nic_gbps_per_chip"]
    with MEASURED.open() as full, (tmp_path / "bare.csv").open("w", newline="") as bare:
        writer = csv.DictWriter(bare, inputs, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(csv.DictReader(full))
    known, blind = myriad("estimate --json", MEASURED), myriad("estimate --json", bare.name)
    assert [row["time_us"] for row in known] == [row["time_us"] for row in blind]
    assert (known[0]["id"], blind[0]["id"]) == ("c001", "1")
    assert known[0]["error"]["time_us"] == pytest.approx(known[0]["time_us"] / 12.97 - 1)
    assert "error" not in blind[0]
    assert "averaged across 9 sources" in myriad("estimate", MEASURED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "fit no kind of table"),
        ("system,chips,op\nhelios,8,send\n", "no column is named bytes"),
        ("system,chips,op,bytes\n\nhelos,8,send,1\n", "line 3: Unknown system 'helos'"),
        ("system,chips,op,bytes\nhelios,8,send,-1\n", "line 2: A collective's size"),
        ("system,chips,op,bytes\nhelios,1e12,send,1\n", "line 2: chips must be from 1"),
        ("system,chips,op,bytes\n" + "a,1,a,1\n" * 100_001, "limit of 100,000 rows"),
    ],
    ids=lambda text: text[-20:],
)
def test_estimate_names_the_line_that_it_cannot_read(myriad, tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        myriad("estimate", tmp_path / "t.csv")
