"""The same story for any server that has two stand-in GPUs."""

import re

from tests.servers import eventually

_SHOW = 'echo "sees [$CUDA_VISIBLE_DEVICES] [$HIP_VISIBLE_DEVICES]"; sleep 600'


def check_gpus_are_granted(client, first, second):
    def submit(gpus, **fields):
        return client.submit({"kind": "command", "command": _SHOW, "gpus": gpus} | fields)

    def seen_by(job):
        pattern = r"sees \[(.*)\] \[(.*)\]"
        return eventually(lambda: re.search(pattern, "".join(client.logs(job.id)))).groups()

    # It is too large for any node but the one with the GPUs.
    none = submit(0, cpus=3, env={"CUDA_VISIBLE_DEVICES": first})
    one, other, third = submit(0.6), submit(0.6), submit(0.6)
    assert seen_by(none) == ("", "-1")
    assert (seen_by(one), seen_by(other)) == ((first, first), (second, second))
    assert client.job(third.id).state == "pending"
    assert "The 0.8 free are split among devices" in client.why(third.id).summary

    client.cancel(other.id)
    assert seen_by(third) == (second, second)
    both = submit(2, priority=1)
    assert seen_by(both)[0] == f"{first},{second}"
    for job in (none, one, third, both):
        client.cancel(job.id)
    eventually(lambda: client.cluster().chips_free == client.cluster().chips)
