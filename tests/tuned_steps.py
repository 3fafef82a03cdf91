"""The figures of a fine-tune that has been interrupted."""

import re
from itertools import pairwise


def assert_steps_go_on(client, job):
    """A worker may die before it has reported the last steps of its checkpoint, and no others."""
    steps = [figures.step for figures in client.metrics(job.id)]
    resumed = re.findall(r"Resuming after step (\d+)", "".join(client.logs(job.id)))
    assert steps == sorted({0, *steps})
    ends_of_gaps = {after - 1 for before, after in pairwise(steps) if after > before + 1}
    assert ends_of_gaps <= set(map(int, resumed))
