"""A real command with a range of sizes gives up a core and takes it back."""

import json

from tests.ops.nodes.machines import Lab
from tests.real_training import small_gpt
from tests.servers import eventually, myriad

PROGRAM = r"""
echo "$MYRIAD_DP $MYRIAD_GLOBAL_BATCH $(cat step 2>/dev/null)" >> starts
n=$(cat step 2>/dev/null || echo 0)
while :; do
  n=$((n + 1)); echo $n > next; mv next step
  echo "{\"step\": $n, \"step_s\": 0.5, \"checkpoint\": true}" >> $MYRIAD_REPORT_FILE
  sleep 0.5
done
"""


def test_it_restarts_in_its_folder_with_the_variables_of_each_size(tmp_path):
    fields = {"chips": {"min": 1, "max": 2}, "global_batch": 64, "steps": 10**7, "deadline": "900d"}
    spec = small_gpt(512, command=PROGRAM, layout={"tp": 1, "pp": 1, "cp": 1}, **fields)
    with Lab(tmp_path) as lab:
        lab.join("cpu01", "cores", "--cpus=2")
        client, home = lab.client, tmp_path / "home"
        eventually(lambda: client.cluster().chips_free)
        job = client.submit(spec)

        def steps_at(chips, resizes):
            def now():
                seen = client.job(job.id)
                is_stepping = seen.state == "running" and seen.expected_end_unix_s
                return is_stepping and (seen.chips, seen.resizes) == (chips, resizes)

            eventually(now)

        steps_at(2, 0)
        other = client.submit({"kind": "command", "command": "sleep 9999"})
        steps_at(1, 1)
        why = json.loads(myriad(home, "why", job.id, "--json").stdout)
        assert [it["verdict"] for it in why["sizing"]["choices"]] == ["chosen", "capacity"]
        assert "but too few chips are free" in myriad(home, "why", job.id).stdout
        client.cancel(other.id)
        steps_at(2, 2)
        assert "it takes 2 of cores" in myriad(home, "job", job.id).stdout
        client.cancel(job.id)
        eventually(lambda: client.cluster().chips_free == 2)
        assert myriad(home, "pull", job.id, "starts", "--out", tmp_path / "out").returncode == 0
    starts = [line.split() for line in (tmp_path / "out/starts").read_text().splitlines()]
    assert [start[:2] for start in starts] == [["2", "64"], ["1", "64"], ["2", "64"]]
    assert 0 < int(starts[1][2]) < int(starts[2][2])
