import json

import pytest
from typer.testing import CliRunner

from myriad import InvalidInput
from myriad_ops.cli.app import build_app
from tests.scored_tables import easy_and_hard, write_rows, write_table

COSTS = ("--cost", "small=1", "--cost", "large=10")
HEADER = ["id", "prompt", "score:small", "score:large"]


def route(*arguments):
    return (
        CliRunner()
        .invoke(build_app(), ["route", *map(str, arguments)], catch_exceptions=False)
        .stdout
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("route")
    table = write_table(folder / "table.csv", easy_and_hard(400))
    printed = route("train", table, *COSTS, "--quality", "90%", "--out", folder / "route.json")
    return folder / "route.json", printed


def test_a_trained_route_decides_from_the_prompt_alone(trained, tmp_path):
    file, printed = trained
    assert "at least 90.0% over the next 100 prompts" in printed
    assert "chosen" in printed
    rows = [
        ["ID", "Prompt", "score:small"],
        ["007", "please greet and thank me now", 0],
        ["long", "translate this essay, 文章\n" * 10_000, 1],
    ]
    prompts = write_rows(tmp_path / "prompts.csv", rows)
    decided = route("decide", file, prompts, "--json")
    assert json.loads(decided) == [
        {"id": "007", "model": "small"},
        {"id": "long", "model": "large"},
    ]


def test_a_table_from_a_spreadsheet_gives_the_same_route(trained, tmp_path):
    table = easy_and_hard(400)
    lines = ["Our scores", "", "Id;Prompt;Score: Small;SCORE:LARGE", "late;not scored yet;1;"]
    for name, prompt, (small, large) in zip(table.ids, table.prompts, table.scores, strict=True):
        lines.append(f"{name};{prompt};{'TRUE' if small else 'FALSE'};{large:.0f},0")
    (tmp_path / "t.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    out = tmp_path / "route.json"
    report = route("train", tmp_path / "t.csv", *COSTS, "--quality", 0.9, "--out", out, "--json")
    assert out.read_text() == trained[0].read_text()
    assert json.loads(report)["notes"] == [
        "Left out 1 of 401 rows for lack of a prompt or a score, the first on line 4."
    ]


def test_a_cascade_is_trained_from_confidences_and_measured_costs(tmp_path):
    header = [*HEADER, "confidence:small", "cost:small", "cost:large"]
    rows = [[n, f"q{n}", int(n % 4 > 0), 1, 0.9 if n % 4 else 0.3, 0.1, 0.5] for n in range(400)]
    table, out = write_rows(tmp_path / "t.csv", [header, *rows]), tmp_path / "route.json"
    report = json.loads(route("train", table, "--cascade", "--out", out, "--json"))
    assert report["saving"] == pytest.approx(1 - 0.2 - 0.25)
    decided = json.loads(route("decide", out, table, "--json"))
    assert [row["model"] for row in decided[:3]] == ["large", "small", "small"]


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        ([HEADER, [1, "a", 1, 1]], ("--cost", "small=1"), "Add --cost large=X"),
        ([HEADER, [1, "a", 1, 1]], ("--cost", "smal=1"), "Did you mean 'small'"),
        ([HEADER, [1, "a", 1, 1]], ("--cost", "small=nan"), "give NAME=X"),
        ([HEADER, [1, "a", 1, 1]], (*COSTS, "--cost", "Small=2"), "given twice"),
        ([HEADER, [1, "a", 1, 1]], (*COSTS, "--quality", "96"), "such as 0.95 or 95%"),
        ([HEADER, [1, "a", "good", 1]], COSTS, "line 2, column score_small: 'good' is not"),
        ([HEADER, [1, "a", -1, 1]], COSTS, "line 2, column score_small: should be from 0"),
        ([HEADER], COSTS, "no row has a prompt and a score"),
        ([HEADER[:3], [1, "a", 1]], COSTS, "needs 2 to 8 columns named score:MODEL"),
        ([[*HEADER, "Score:Small"], [1, "a", 1, 1, 1]], COSTS, "two columns read as"),
        ([["id", *HEADER[2:]], [1, 1, 1]], COSTS, "no column is named prompt"),
    ],
)
def test_bad_input_is_named_and_leaves_the_saved_route(tmp_path, rows, options, said):
    out = tmp_path / "route.json"
    out.write_text("earlier")
    with pytest.raises(InvalidInput, match=said):
        route("train", write_rows(tmp_path / "t.csv", rows), *options, "--out", out)
    assert out.read_text() == "earlier"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda saved: saved.pop("format"), "not a trained route"),
        (lambda saved: saved.update(version=2), "a newer Myriad"),
        (lambda saved: saved.pop("predictor"), "goes with a learned route's threshold"),
        (lambda saved: saved["models"].reverse(), "each must cost more"),
        (lambda saved: saved["predictor"].update(keys="AAAA"), "damaged"),
        (lambda saved: saved["predictor"].update(weights=["AH4="]), "damaged"),
        (lambda saved: saved["predictor"].update(biases=[]), "damaged"),
    ],
)
def test_a_damaged_route_is_refused(trained, tmp_path, damage, said):
    saved = json.loads(trained[0].read_text())
    damage(saved)
    (tmp_path / "route.json").write_text(json.dumps(saved))
    with pytest.raises(InvalidInput, match=said):
        route("decide", tmp_path / "route.json", trained[0].with_name("table.csv"))
