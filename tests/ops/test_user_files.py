"""Files as people save them, given to the commands that need no server."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from docs.generate.commands import every_command
from myriad import InvalidInput
from myriad_ops.cli.app import build_app
from tests import servers

KOREAN = (
    "name,team,submit_time,duration_s,num_gpus\n"
    "학습,비전,2026-03-02 01:42:21,3600,8\n평가,음성,2026-03-03 01:42:21,3600,8\n"
)
PODS = """\
name,cpu_milli,num_gpu,gpu_milli,qos,pod_phase,creation_time,deletion_time,scheduled_time
a,8000,2,1000,LS,Succeeded,0,4200,600
b,4000,1,250,BE,Failed,1000,15400,1000
c,4000,1,500,LS,Running,7200,900000,7200
d,8000,8,1000,LS,Pending,9000,12000,
"""
JOBS = [
    {"id": "a", "submit_s": 0, "duration_s": 1.234, "gpus": 8, "host": {"rack": 3}},
    {"id": "b", "submit_s": 60, "duration_s": 3600, "gpus": 16, "team": "vision", "tags": ["x"]},
]
JOBS_CSV = "id,submit_s,duration_s,gpus,team\na,0,1.234,8,\nb,60,3600,16,vision\n"
CLUSTER = {"pools": [{"name": "p", "system": "dgx-h100", "chips": 3200}]}
JSON_FORMS = {
    "rows.jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    "lines.json": lambda rows: "\r\n".join(map(json.dumps, rows)),
    "array.json": lambda rows: json.dumps(rows, indent=1),
    "from-jq.txt": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    servers.write_yaml(Path("cluster.yaml"), CLUSTER)


def myriad(command):
    result = CliRunner().invoke(build_app(), f"{command} --json", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), result.stderr


def test_an_encoding_other_than_unicode_is_read_and_named(tmp_path):
    Path("jobs.csv").write_text(KOREAN, "cp949")
    done = servers.myriad(tmp_path, "import", "jobs", "jobs.csv", "--json")
    report = json.loads(done.stdout)
    assert (report["tenants"], report["encoding"]) == (["비전", "음성"], "cp949")
    assert done.stderr.count("jobs.csv: not Unicode, so read as cp949, which gives '학습") == 1


def test_every_command_that_reads_a_spec_takes_an_encoding():
    readers = {
        name: [option for each in command.params for option in each.opts]
        for name, command in every_command()
        if any(
            ".yaml" in (each.metavar or "") or "--cluster" in each.opts for each in command.params
        )
    }
    assert len(readers) > 8
    assert [name for name, options in readers.items() if "--encoding" not in options] == []


def test_a_given_encoding_applies_to_the_files_that_are_not_unicode():
    Path("jobs.csv").write_text(JOBS_CSV.replace("vision", "Größe"), "cp850")
    cluster = json.dumps(
        CLUSTER | {"tenants": [{"name": "Größe", "quota": 8, "limit": 8}]}, ensure_ascii=False
    )
    Path("cluster.yaml").write_text(cluster, "utf-8")

    report, _ = myriad("replay jobs.csv --cluster cluster.yaml --encoding CP850")

    assert (report["jobs"][1]["tenant"], report["jobs"][1]["state"]) == ("Größe", "rejected")
    assert myriad("import jobs jobs.csv")[0]["encoding"] != "cp850", "it ended with the command"
    with pytest.raises(InvalidInput, match="--encoding: 'base64' is unknown"):
        myriad("import jobs jobs.csv --encoding base64")


def test_pods_count_from_their_start_and_shares_and_unfinished_ones_are_named():
    Path("pods.csv").write_text(PODS)
    report, notes = myriad("import jobs pods.csv")
    assert (report["jobs"], report["chip_hours"]) == (2, 2 + 4)
    assert report["skipped"] == {"still running": 1, "never started": 1}
    assert "1 job with a share of one (by gpu_milli), which adds 3.0 chip-hours" in notes
    assert report["ignored_columns"] == ["cpu_milli", "qos"]
    assert "Ignored columns: cpu_milli, qos." in notes


@pytest.mark.parametrize(
    ("heading", "advice"),
    [("gone", "give --column start=NAME --column end=NAME."), ("end", "give --column start=NAME.")],
)
def test_the_advice_for_a_missing_run_time_gives_the_right_total(heading, advice):
    Path("jobs.csv").write_text(f"submit_s,gpus,placed,{heading}\n0,2,600,4200\n")
    with pytest.raises(InvalidInput, match=advice):
        myriad("import jobs jobs.csv")
    report, _ = myriad(f"import jobs jobs.csv --column start=placed --column end={heading}")
    assert report["chip_hours"] == 2


@pytest.mark.parametrize("name", JSON_FORMS)
def test_jobs_in_json_replay_as_they_do_in_csv(name):
    Path(name).write_text(JSON_FORMS[name](JOBS))
    Path("jobs.csv").write_text(JOBS_CSV)
    (replayed, notes), (expected, _) = (
        myriad(f"replay {file} --cluster cluster.yaml") for file in (name, "jobs.csv")
    )
    assert replayed["jobs"] == expected["jobs"] and len(replayed["jobs"]) == 2
    assert "Ignored columns: host.rack, tags." in notes


def test_requests_in_json_lines_replay_as_they_do_in_csv():
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    rows = [{"created": 1_800_000_000 + n, "model": "m", "usage": usage} for n in range(3)]
    Path("log.jsonl").write_text(JSON_FORMS["rows.jsonl"](rows))
    Path("log.csv").write_text("time_s,isl,osl\n0,100,20\n1,100,20\n2,100,20\n")
    servers.write_yaml(Path("job.yaml"), {"kind": "serve", "model": "llama3-8b", "chips": 1})
    (replayed, notes), (expected, _) = (
        myriad(f"replay {file} --cluster cluster.yaml --job job.yaml")
        for file in ("log.jsonl", "log.csv")
    )
    assert replayed["summary"] == expected["summary"]
    assert "Used 3 of 3 rows" in notes and "Ignored columns: model." in notes


def test_faults_replay_alike_from_json_json_lines_and_csv():
    kinds = "fault_start", "fault_end"
    rows = [(f"n{n}", n / 10 + late, kind) for n in range(40) for late, kind in enumerate(kinds)]
    cause = {"Class": "GPU", "Desc": "ECC"}
    events = [
        {"node_id": node, "event_time": day, "event_type": kind, "fault_type": cause}
        for node, day, kind in rows
    ]
    files = {name: JSON_FORMS[name](events) for name in ("rows.jsonl", "array.json")}
    files["faults.csv"] = "node_id,event_time,event_type,class,desc\n" + "".join(
        f"{node},{day},{kind},GPU,ECC\n" for node, day, kind in rows
    )
    summaries = []
    for name, text in files.items():
        Path(name).write_text(text)
        scenario = {"cluster": CLUSTER, "jobs": [servers.gang(2048, "3d")], "fault_trace": name}
        servers.write_yaml(Path("scenario.yaml"), scenario)
        summaries.append(myriad("replay scenario.yaml")[0]["summary"])
    assert summaries[0]["restarts"] and summaries[0] == summaries[1] == summaries[2]


def test_an_estimate_names_the_columns_that_it_ignored():
    Path("runs.csv").write_text("system,chips,op,bytes,NIC gbsp\ndgx-h100,16,all_reduce,4096,100\n")
    assert "Ignored columns: NIC gbsp." in myriad("estimate runs.csv")[1]


def test_a_bad_row_of_json_is_refused_with_its_line():
    Path("jobs.jsonl").write_text(JSON_FORMS["rows.jsonl"](JOBS) + '\n{"id": "c", "submit_s"')
    with pytest.raises(InvalidInput, match=r"jobs\.jsonl, line 4: not valid JSON"):
        myriad("import jobs jobs.jsonl")


def test_following_the_advice_about_chips_gives_the_right_total():
    Path("pods.csv").write_text(
        "submit_s,duration_s,gpu_milli,status\n0,3600,2000,done\n9,3600,1000,in_progress\n"
    )
    with pytest.raises(InvalidInput, match="must count all of a job's"):
        myriad("import jobs pods.csv")
    report, _ = myriad("import jobs pods.csv --column chips=gpu_milli")
    assert (report["chip_hours"], report["skipped"]) == (2, {"still running": 1})
