"""A joined machine's step times reach the plans, and outlast the server."""

import json

import pytest

from tests.ops.nodes.machines import Lab
from tests.real_training import gpt_config, small_gpt
from tests.servers import eventually, myriad, write_yaml


def steps(first, last):
    line = '{\\"step\\": $n, \\"step_s\\": 0.4}'
    return f'for n in $(seq {first} {last}); do echo "{line}"; done >> $MYRIAD_REPORT_FILE'


def test_two_runs_make_plans_observed_though_the_server_restarts_in_one(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(gpt_config()))
    file = write_yaml(tmp_path / "job.yaml", small_gpt(model="config.json", pool="cores"))
    with Lab(tmp_path) as lab:
        machine = lab.join("cpu01", "cores", "--cpus=1")
        eventually(lambda: lab.client.cluster().chips_free)
        first = lab.client.submit(small_gpt(command=steps(1, 100)))
        assert lab.client.wait(first.id).plan.basis == "datasheet"
        wait = "until [ -e go ]; do sleep 0.1; done"
        halves = f"touch ready; {steps(1, 50)}; {wait}; {steps(51, 100)}"
        second = lab.client.submit(small_gpt(command=halves))
        eventually(lambda: lab.client.job(second.id).measured_step == 50)
        lab.stop_server()
        next(machine.folder.rglob("ready")).with_name("go").touch()
        lab.start_server()
        ended = lab.client.wait(second.id)
        assert (ended.state, ended.restarts, ended.measured_step) == ("succeeded", 0, 100)

        assert [run.job_id for run in lab.client.observations().runs] == [second.id, first.id]
        dry_run = json.loads(
            myriad(tmp_path / "home", "submit", file, "--dry-run", "--json").stdout
        )
        planned = json.loads(myriad(tmp_path / "home", "plan", file, "--json").stdout)
        for plan in (dry_run["plan"], planned["plans"][0]):
            assert (plan["basis"], plan["step_s"]) == ("observed", pytest.approx(0.4, rel=0.1))
