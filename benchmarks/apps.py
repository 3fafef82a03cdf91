"""Times a newcomer's three commands and the workflow engine, and scores the triage example.

    python -m benchmarks.apps newcomer [FOLDER QUESTION]
    python -m benchmarks.apps engine
    python -m benchmarks.apps triage TRAIN.jsonl TEST.jsonl

`newcomer` expects all-MiniLM-L6-v2 and the example's model in the Hugging Face cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import ms, percentile, report
from myriad import Client, Run
from myriad_ops.server.child import ChildServer
from myriad_toolkit import AppBuilder

ROOT = Path(__file__).parents[1]
CLIENTS = 16
RUNS = 200


@contextmanager
def started() -> Iterator[tuple[ChildServer, Client]]:
    with (
        tempfile.TemporaryDirectory() as home,
        ChildServer(Path(home)) as server,
        server.client() as client,
    ):
        yield server, client


def newcomer(folder: Path, question: str) -> None:
    marks_s = [time.monotonic()]

    def lap(what: str) -> None:
        marks_s.append(time.monotonic())
        report(what, f"{marks_s[-1] - marks_s[-2]:.1f} s")

    with started() as (server, client):
        lap("myriad up")
        environment = os.environ | {"MYRIAD_HOME": str(server.log.parent)}
        for command in (
            ["knowledge", "add", "docs", str(folder)],
            ["app", "deploy", str(ROOT / "examples/ask")],
        ):
            myriad = [sys.executable, "-m", "myriad_ops", *command]
            subprocess.run(myriad, env=environment, check=True, capture_output=True)
            lap(f"myriad {' '.join(command[:2])}")
        run = client.apps.run("ask", text=question)
        lap("the whole first answer")
        report("in all", f"{marks_s[-1] - marks_s[0]:.0f} s", "under 120 s")
        print(f"\n{client.knowledge.get('docs')}\n\n{question}\n{run.text}")
        print(*(f"[{c.number}] {c.source}" for c in run.citations if c.cited), sep="\n")


def engine() -> None:
    with started() as (_, client):
        for length in (1, 10, 100):
            chain = AppBuilder("chain").template("step0", "{{ text }}")
            for number in range(1, length):
                chain.template(f"step{number}", f"{{{{ step{number - 1} }}}}")
            client.apps.deploy(chain)
            times_s = []
            for _ in range(RUNS // 4):
                began_s = time.perf_counter()
                client.apps.run("chain", text="hello")
                times_s.append(time.perf_counter() - began_s)
            report(f"a run of {length} stored steps, median", ms(percentile(times_s, 0.5)))


def triage(train: Path, test: Path) -> None:
    rows = [json.loads(line) for line in test.read_text().splitlines()]
    with started() as (_, client):
        client.datasets.add(train, name="banking10")
        job = client.wait(client.submit(ROOT / "examples/triage/tune.yaml").id)
        if job.state != "succeeded":
            raise SystemExit(f"The job is {job.state}: {job.reason}")
        client.apps.deploy(ROOT / "examples/triage")

        def sort(row: dict[str, str]) -> Run:
            run = client.apps.run("triage", text=row["text"])
            return client.apps.wait(client.apps.approve(run.id).id) if not run.state.ended else run

        began_s = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            outputs = [run.output for run in pool.map(sort, rows)]
        right = sum(out["intent"] == row["label"] for out, row in zip(outputs, rows, strict=True))
        report(f"the right intent, of {len(rows)} tickets", f"{right / len(rows):.1%}")
        report("tickets a second", f"{len(rows) / (time.monotonic() - began_s):.1f}")
        print(" ", dict(Counter(out["team"] for out in outputs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    (first := parts.add_parser("newcomer")).set_defaults(part=newcomer)
    first.add_argument("folder", type=Path, nargs="?", default=ROOT / "examples/ask/handbook")
    first.add_argument("question", nargs="?", default="How many days of leave do I get?")
    parts.add_parser("engine").set_defaults(part=engine)
    (last := parts.add_parser("triage")).set_defaults(part=triage)
    last.add_argument("train", type=Path)
    last.add_argument("test", type=Path)
    given = vars(parser.parse_args())
    print("Measured on this host", flush=True)
    given.pop("part")(**given)


if __name__ == "__main__":
    main()
