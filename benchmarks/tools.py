"""How often a deployed agent's first reply is a valid call, the right call, or rightly no call.

    python -m benchmarks.tools MODEL_FOLDER CASES.jsonl [--parts PART…] [--show]

The cases are those of `bfcl.py`. Each function becomes an HTTP tool that changes things, so a run
stops for approval after the model's first reply, and no request is ever sent.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema

from benchmarks.bfcl import Case, read_cases
from benchmarks.common import report
from myriad import Client
from myriad.apps import AppSource
from myriad_ops.server.child import ChildServer
from myriad_toolkit import AgentBuilder

AT_ONCE = 8
GROUP = 4
CLUSTER = {"pools": [{"name": "kunlun", "system": "kunlun-64", "chips": 64}]}
# Model-labelled as needing no tool. They played no part in choosing the engine's prompt.
SMALL_TALK = [
    *("Good morning!", "Thank you, that is all for today.", "Tell me a joke about cats."),
    *("Who are you?", "What colour is a ripe banana?", "Say 'good night' in Spanish."),
    *("Why is the sky blue?", "I feel tired today.", "What is the opposite of 'ancient'?"),
    *("Write one line of a birthday card.", "Which animal is known for its trunk?"),
    *("Can you help me with something?", "What does 'fragile' mean?", "Name three fruits."),
    *("Sorry, I made a typo earlier.", "How do I boil an egg?", "Which planet do we live on?"),
    *("Make this more polite: give me that.", "Do you like music?", "What is a metaphor?"),
    *("Suggest a name for a goldfish.", "See you tomorrow!", "Who was the first man on the moon?"),
    *("Give me a tip for sleeping well.", "What language is spoken in Brazil?"),
]

Calls = list[dict[str, str]]
# The tools on offer, and what is asked.
Trial = tuple[Sequence[Case], str]


def agent_with(offered: Sequence[Case], name: str, must_call: bool) -> AppSource:
    agent = AgentBuilder(name, "bench").limits(max_tokens=256)
    if must_call:
        agent.must_use_tool()
    for case in offered:
        agent.toolset(
            case.tool,
            http="http://127.0.0.1/never-approved",
            method="POST",
            description=case.description,
            parameters={"schema": case.parameters},
        )
    return agent.build()


def first_calls(client: Client, trials: Sequence[Trial], must_call: bool = False) -> list[Calls]:
    def one(number: int) -> Calls:
        offered, question = trials[number]
        app = client.apps.deploy(agent_with(offered, f"trial-{number}", must_call))
        run = client.apps.wait(client.apps.start(app.name, text=question).id)
        client.apps.remove(app.name)
        first = next(step for step in run.steps if step.type == "model")
        if first.output is None:
            print(f"  {question!r} failed: {run.reason}")
        return first.output["calls"] if first.output else [{"name": "", "arguments": "{}"}]

    with ThreadPoolExecutor(AT_ONCE) as threads:
        return list(threads.map(one, range(len(trials))))


def is_valid(calls: Calls, offered: Sequence[Case]) -> bool:
    checks = {case.tool: jsonschema.Draft202012Validator(case.parameters) for case in offered}
    return bool(calls) and all(
        call["name"] in checks and checks[call["name"]].is_valid(json.loads(call["arguments"]))
        for call in calls
    )


def count(what: str, outcomes: Sequence[bool], target: str = "") -> None:
    report(what, f"{sum(outcomes)} of {len(outcomes)}", target)


def score(
    client: Client,
    pairs: Sequence[tuple[Sequence[Case], Case]],
    show: bool,
    must_call: bool = False,
) -> list[bool]:
    made = first_calls(client, [(offered, case.question) for offered, case in pairs], must_call)
    rows = [(*pair, calls) for pair, calls in zip(pairs, made, strict=True)]
    count("valid calls", [is_valid(calls, offered) for offered, _, calls in rows])
    count("the right tool", [{c["name"] for c in calls} == {case.tool} for _, case, calls in rows])
    right = [case.is_answered_by(calls) for _, case, calls in rows]
    count("the right tool and arguments", right)
    for (_, case, calls), is_right in zip(rows, right, strict=True):
        if show and not is_right:
            print(f"    {case.question}\n      {calls}", flush=True)
    return right


def groups_of(cases: Sequence[Case]) -> list[list[Case]]:
    """At random, but no group has two tools of one name."""
    groups: list[list[Case]] = []
    for case in random.Random(0).sample(cases, len(cases)):
        free = (g for g in groups if len(g) < GROUP and case.tool not in {c.tool for c in g})
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append(case)
    return groups


def measure(client: Client, cases: list[Case], parts: Sequence[str], show: bool) -> None:
    groups = groups_of(cases)
    if "alone" in parts:
        print("Each case with its own tool alone. Targets: all valid, and 70% right", flush=True)
        right = score(client, [([case], case) for case in cases], show)
        count("  of the first 20 cases", right[:20])
        count("  of the others", right[20:])
    if "required" in parts:
        print("Each case with its own tool alone, and `must_use_tool`", flush=True)
        score(client, [([case], case) for case in cases], show, must_call=True)
    if "among" in parts:
        print(f"Among {GROUP} tools", flush=True)
        score(client, [(group, case) for group in groups for case in group], show)
    if "none" in parts:
        print(f"With {GROUP} tools, none of which fits", flush=True)
        others = [group[0].question for group in [*groups[1:], groups[0]]]
        # Side by side, so that the engine reads a group's tools once for both.
        trials = [(g, q) for g, *two in zip(groups, SMALL_TALK, others, strict=False) for q in two]
        made = first_calls(client, trials)
        count("no call for small talk or common knowledge", [not calls for calls in made[::2]])
        count("no call for another group's question", [not calls for calls in made[1::2]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("cases", type=Path)
    every_part = ("alone", "required", "among", "none")
    parser.add_argument("--parts", nargs="+", choices=every_part, default=every_part)
    parser.add_argument("--show", action="store_true", help="print the wrong calls")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        ChildServer(Path(home), "--tray-actors=1") as server,
        server.client() as client,
    ):
        client.apply_cluster(CLUSTER | {"allow_hosts": ["127.0.0.1"]})
        job = client.submit({"kind": "serve", "name": "bench", "model": str(options.model)})
        while not (job := client.job(job.id)).ready_replicas:
            if job.state.ended:
                parser.error(job.reason)
            time.sleep(1)
        measure(client, read_cases(options.cases), options.parts, options.show)


if __name__ == "__main__":
    main()
