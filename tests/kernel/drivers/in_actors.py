"""Runs the conformance checks on Ray's actors, which needs a process of its own."""

import json
import sys
import traceback
from pathlib import Path

from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.ray_cluster.embedded import embedded_ray
from tests.kernel.drivers.conformance import CHECKS, run
from tests.kernel.drivers.rigs import InActors


def keep_actors():
    """Each server takes over the last one's, as on a Ray cluster. A new one takes long to start."""
    start, kept = Actor.start, {}

    def take_over(kind, duty, number, rank, node):
        if number not in kept:
            kept[number] = start(kind, duty, number, rank, node)
        return kept[number]

    Actor.start = take_over


if __name__ == "__main__":
    keep_actors()
    scratch, failures = Path(sys.argv[1]), {}
    with embedded_ray(scratch / "ray"):
        for each in CHECKS:
            try:
                failures[each.__name__] = run(each, InActors(), scratch)
            except Exception:
                failures[each.__name__] = traceback.format_exc()
    (scratch / "failures.json").write_text(json.dumps(failures))
