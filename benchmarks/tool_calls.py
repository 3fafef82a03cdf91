"""How often a deployed agent's first reply is a valid call, the right call, or rightly no call.

Each function becomes an HTTP tool that changes things, so a run stops for approval after the
model's first reply, and no request is ever sent.

The model is SmolLM2-360M, and its replies are greedy. Part of the engine's prompt was chosen on 20
of these cases. Decoding holds a call to its schema, so a reply that is not a valid call is one in
words, or one that ran into `max_tokens` or its time limit.
"""

import json
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jsonschema

from benchmarks.harness import Figure, Inputs, at_least, measured
from benchmarks.support.bfcl import Case, read_cases
from benchmarks.support.clusters import kunlun
from benchmarks.support.models import LARGE, serve
from benchmarks.support.servers import running
from myriad import AppSource, Client
from myriad_toolkit import AgentBuilder

AT_ONCE = 8
GROUPS, GROUP_TOOLS = 10, 4
# Model-labelled as needing no tool. They played no part in choosing the engine's prompt.
SMALL_TALK = [
    *("Good morning!", "Thank you, that is all for today.", "Tell me a joke about cats."),
    *("Who are you?", "What colour is a ripe banana?", "Say 'good night' in Spanish."),
    *("Why is the sky blue?", "I feel tired today.", "What is the opposite of 'ancient'?"),
    "Write one line of a birthday card.",
]

Calls = list[dict[str, str]]


class Trial(NamedTuple):
    offered: Sequence[Case]
    question: str
    must_call: bool = False


def run(inputs: Inputs) -> Iterator[Figure]:
    cases, model = read_cases(inputs.file("bfcl_simple_100.jsonl")), inputs.model(LARGE)
    cluster = kunlun(64) | {"allow_hosts": ["127.0.0.1"]}
    with running(inputs, cluster, "--tray-actors=1") as (_, client):
        serve(client, "bench", str(model))
        yield from with_one_tool(client, cases[: inputs.size(None, 1)])
        yield from with_several_tools(client, groups_of(cases)[: GROUPS + 1])


def with_one_tool(client: Client, cases: list[Case]) -> Iterator[Figure]:
    # Trials with the same tools go side by side, so that the engine reads those once.
    made = first_calls(
        client, [Trial([c], c.question, must) for c in cases for must in (True, False)]
    )
    for mode, calls in (
        ("with `must_use_tool`", made[::2]),
        ("free to answer in words", made[1::2]),
    ):
        valid = list(map(is_valid, calls, cases))
        yield share(f"Valid calls, {mode}", valid, least=1)
        yield share(f"Right calls, {mode}", list(map(Case.is_answered_by, cases, calls)), least=0.7)


def with_several_tools(client: Client, groups: list[list[Case]]) -> Iterator[Figure]:
    """Each group is asked its own questions, small talk, and a question of the next group's."""
    trials = []
    for group, after, talk in zip(groups, groups[1:], SMALL_TALK, strict=False):
        questions = (*(case.question for case in group), talk, after[0].question)
        trials += [Trial(group, question) for question in questions]
    made, step = first_calls(client, trials), GROUP_TOOLS + 2
    pairs = [
        (case, made[step * n + place])
        for n, group in enumerate(groups[:-1])
        for place, case in enumerate(group)
    ]
    chosen = [{call["name"] for call in calls} == {case.tool} for case, calls in pairs]
    yield share("Among four tools: the right tool", chosen)
    yield share("Among four tools: the right call", [c.is_answered_by(calls) for c, calls in pairs])
    yield share("No call for small talk", [not calls for calls in made[step - 2 :: step]])
    yield share("No call where no tool fits", [not calls for calls in made[step - 1 :: step]])


def share(what: str, outcomes: Sequence[bool], least: float | None = None) -> Figure:
    target = at_least(least) if least else None
    return measured(what, sum(outcomes) / len(outcomes), "%", target, f"of {len(outcomes)}")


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


def first_calls(client: Client, trials: Sequence[Trial]) -> list[Calls]:
    def one(number: int) -> Calls:
        offered, question, must_call = trials[number]
        app = client.apps.deploy(agent_with(offered, f"trial-{number}", must_call))
        ended = client.apps.wait(client.apps.start(app.name, text=question).id)
        client.apps.delete(app.name)
        first = next(step for step in ended.steps if step.type == "model")
        if first.output is None:
            print(f"{question!r} failed: {ended.reason}")
        return first.output["calls"] if first.output else [{"name": "", "arguments": "{}"}]

    with ThreadPoolExecutor(AT_ONCE) as threads:
        return list(threads.map(one, range(len(trials))))


def is_valid(calls: Calls, case: Case) -> bool:
    schema = jsonschema.Draft202012Validator(case.parameters)
    return bool(calls) and all(
        call["name"] == case.tool and schema.is_valid(json.loads(call["arguments"]))
        for call in calls
    )


def groups_of(cases: Sequence[Case]) -> list[list[Case]]:
    """At random, but no group has two tools of one name."""
    groups: list[list[Case]] = []
    for case in random.Random(0).sample(cases, len(cases)):
        free = (g for g in groups if len(g) < GROUP_TOOLS and case.tool not in {c.tool for c in g})
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append(case)
    return [group for group in groups if len(group) == GROUP_TOOLS]
