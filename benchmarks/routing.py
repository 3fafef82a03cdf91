"""Learned routing on scored tables: `python -m benchmarks.routing MMLU.csv GSM8K.csv`.

Each table has `score:weak` and `score:strong`. The weak model is given no cost, so that a saving is
a share of strong-model calls. Every figure is from the fifth that training never saw.

With `--latency TABLE.csv`, it times a route of that table on a live server instead.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import ms, percentile, report
from myriad.specs.routes import TrainedRoute
from myriad_modelbuilder.routing.choosing import Chooser
from myriad_modelbuilder.routing.predictor import Predictor
from myriad_modelbuilder.routing.scores import Scores, read_scores
from myriad_modelbuilder.routing.training import Trainer
from myriad_ops.server.child import ChildServer

SPLITS = 10
QUALITIES = (0.96, 0.99)
REQUESTS = 500
LONG_CHARACTERS = 100_000


def split(table: Scores, seed: int) -> tuple[Scores, Scores]:
    order = np.random.default_rng(seed).permutation(len(table.prompts)).tolist()
    return table.of_rows(order[len(order) // 5 :]), table.of_rows(order[: len(order) // 5])


def judge(route: TrainedRoute, test: Scores) -> tuple[float, float]:
    """The share of strong-model calls saved, and the quality kept."""
    chooser = Chooser(route)
    to_weak = np.array([chooser.for_prompt(prompt) == "weak" for prompt in test.prompts])
    weak, strong = test.scores.T
    return to_weak.mean(), np.where(to_weak, weak, strong).mean() / strong.mean()


def apgr(route: TrainedRoute, test: Scores) -> float:
    """The mean, over every share of strong-model calls, of the part of the gap recovered."""
    if route.predictor is None:
        return float("nan")
    predictor = Predictor.from_arrays(route.predictor, 1)
    neediest_first = np.argsort([predictor.gains(prompt)[0] for prompt in test.prompts])
    gaps = np.diff(test.scores[neediest_first]).ravel()
    return float(np.trapezoid(np.cumsum([0, *gaps]) / gaps.sum(), dx=1 / len(gaps)))


def spread(values: list[float], form: str = ".1%") -> str:
    return f"{statistics.fmean(values):{form}} ± {np.std(values, ddof=1):{form}}"


def measure(path: Path) -> None:
    table = read_scores(path, {"weak": 0, "strong": 1})
    table = table.of_models([table.models.index(name) for name in ("weak", "strong")])
    weak, strong = table.scores.mean(axis=0)
    print(f"{path.name}: {len(table.prompts):,} prompts, mean ± SD over {SPLITS} 80/20 splits")
    splits = [split(table, seed) for seed in range(SPLITS)]
    started = time.process_time()
    trainers = [Trainer(taught) for taught, _ in splits]
    training_s = (time.process_time() - started) / SPLITS
    for quality in QUALITIES:
        routes = [trainer.route(quality)[0] for trainer in trainers]
        tests = [(route, test) for route, (_, test) in zip(routes, splits, strict=True)]
        savings, kept = map(list, zip(*(judge(*pair) for pair in tests), strict=True))
        at_random = min(1, (1 - quality) * strong / (strong - weak))
        report(f"asked for {quality:.0%}: strong-model calls saved", spread(savings))
        report("  at random, with hindsight and no margin", f"{at_random:.1%}")
        report("  quality kept", spread(kept))
        report("  splits that meet it", f"{sum(q >= quality for q in kept)} of {SPLITS}")
        if quality == QUALITIES[0]:
            report("  APGR", spread([apgr(*pair) for pair in tests], ".3f"))
            report("  CPU time to train", f"{training_s:.1f} s")
            report("  size of the saved route", f"{len(routes[0].model_dump_json()) // 1000} kB")
            time_decisions(Chooser(routes[0]), splits[0][1].prompts)


def lengthened(prompts: list[str]) -> list[str]:
    return [" ".join(prompts[n:] + prompts * 2)[:LONG_CHARACTERS] for n in range(200)]


def time_decisions(chooser: Chooser, prompts: list[str]) -> None:
    long = lengthened(prompts)
    for name, group in (("one decision", prompts), (f"at {len(long[0]):,} characters", long)):
        times = []
        for prompt in group:
            started = time.thread_time()
            chooser.for_prompt(prompt)
            times.append(time.thread_time() - started)
        figures = f"{percentile(times, 0.5) * 1e3:.2f}, {ms(percentile(times, 0.99))}"
        report(f"  {name}: CPU time, median and p99", figures, "under 5 ms")


class InstantModel(BaseHTTPRequestHandler):
    """A provider on loopback that answers at once."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "message": {"content": "A"}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *arguments: object) -> None:
        pass


def time_requests(path: Path) -> None:
    taught, test = split(read_scores(path, {"weak": 0, "strong": 1}), 0)
    trained = Trainer(taught).route(QUALITIES[0])[0]
    print("A request through a learned route, beside one straight to its model (measured)")
    with (
        HTTPServer(("127.0.0.1", 0), InstantModel) as provider,
        tempfile.TemporaryDirectory() as home,
        ChildServer(Path(home), "--tray-actors=1") as server,
        server.client() as client,
    ):
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        for name in taught.models:
            url = f"http://127.0.0.1:{provider.server_port}/v1"
            client.models.add_remote(name, name, base_url=url)
        client.routes.apply({"name": "route", "trained": trained})
        process = psutil.Process(server.process.pid)
        groups = {"its prompts": test.prompts[:REQUESTS], "long ones": lengthened(test.prompts)}
        for what, prompts in groups.items():
            times: dict[str, list[float]] = {"strong": [], "route": []}
            cpu_s = dict.fromkeys(times, 0.0)
            for prompt in prompts:
                for name, taken in times.items():
                    started, cpu_before_s = time.perf_counter(), sum(process.cpu_times()[:2])
                    client.chat(name, prompt)
                    taken.append(time.perf_counter() - started)
                    cpu_s[name] += sum(process.cpu_times()[:2]) - cpu_before_s
            added = np.subtract(times["route"], times["strong"]).tolist()
            report(f"{what}: median time, direct", ms(percentile(times["strong"], 0.5)))
            report("  added by the route, median", ms(percentile(added, 0.5)), "under 5 ms")
            added_cpu_s = (cpu_s["route"] - cpu_s["strong"]) / len(prompts)
            report("  added to the server's CPU time, mean", ms(added_cpu_s))
        provider.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--latency", action="store_true")
    given = parser.parse_args()
    if not given.latency:
        print("Targets on MMLU at 96%: 30% saved, an APGR of 0.65, and nine splits that meet it")
    for table in given.tables:
        (time_requests if given.latency else measure)(table)


if __name__ == "__main__":
    main()
