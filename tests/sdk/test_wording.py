"""Errors use users' words, and offer a choice only for a typing slip."""

import inspect
import json
import random
import string
from importlib import import_module
from pkgutil import walk_packages

import pytest
import yaml
from google.protobuf.message_factory import GetMessageClass

import myriad
from myriad import InvalidInput
from myriad.errors import suggest
from myriad.files.documents import read_document
from myriad.problems import parse_json
from myriad.specs.loading import load_job
from myriad.typos import typo_of
from myriad.validation import Spec, validate
from myriad.wire.messages import from_json_fields, to_message
from tests import servers
from tests.sdk.fuzzing import ODD_VALUES, changed_texts, changed_values
from tests.sdk.test_spec_fuzzing import CLUSTER, GANG, JOBS
from tests.sdk.wording import assert_plain

SPEC_MODULES = (
    "myriad_kernel.api.access",
    "myriad_modelbuilder.whatif.compare.comparison",
    "myriad_modelbuilder.models.registry.api",
    "myriad_modelbuilder.models.serving.openai_api.bodies",
    "myriad_ops.console.job_rows",
    "myriad_ops.console.planning",
    "myriad_toolkit.apps.spec",
    "myriad_toolkit.knowledge.ingestion",
    "myriad_toolkit.endpoints.http",
)
CHAT = {
    "model": "m",
    "messages": [
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": "data:;base64,AA=="}}],
        },
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f"}}]},
    ],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
    "tool_choice": {"allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "f"}}]}},
    "response_format": {"type": "json_schema", "json_schema": {"schema": {}, "strict": True}},
    "logit_bias": {"5": 1},
    "extra_body": {"top_k": 5},
}


def modules_in(package):
    found = walk_packages(import_module(package).__path__, f"{package}.")
    return [import_module(each.name) for each in found]


def all_specs():
    def below(kind):
        return [kind, *(each for child in kind.__subclasses__() for each in below(child))]

    modules_in("myriad.specs")
    list(map(import_module, SPEC_MODULES))
    own = (
        kind
        for kind in below(Spec)
        if kind.__module__.startswith("myriad") and not inspect.isabstract(kind)
    )
    return sorted(set(own), key=lambda kind: (kind.__module__, kind.__name__))


def refusals(read, inputs, refusal=InvalidInput):
    for given in inputs:
        try:
            read(given)
        except refusal as error:
            yield str(error)


def assert_all_plain(messages):
    distinct = set(messages)
    assert distinct
    for message in distinct:
        assert_plain(message)


def test_every_field_of_every_spec_refuses_in_plain_words():
    draw, specs = random.Random(0), all_specs()
    assert len(specs) > 50
    for kind in specs:
        for name in kind.model_fields:
            nested = [
                wrap for v in draw.sample(ODD_VALUES, 3) for wrap in ([v], {"a": v}, {" ": v})
            ]
            given = [{name: value} for value in (*ODD_VALUES, *nested)]
            for message in set(refusals(lambda data, kind=kind: validate(kind, data), given)):
                assert_plain(message)


def test_whole_specs_with_odd_values_are_refused_in_plain_words():
    from myriad_modelbuilder.models.serving.openai_api.bodies import ChatBody

    for kind, samples in (myriad.ClusterSpec, [CLUSTER]), (ChatBody, [CHAT]):
        validate(kind, samples[0])
        changed = changed_values(samples, 500)
        assert_all_plain(refusals(lambda data, kind=kind: validate(kind, data), changed))
    assert_all_plain(refusals(load_job, changed_values(JOBS, 500)))


@pytest.mark.filterwarnings("ignore:.*got a boolean")
def test_every_field_of_every_request_refuses_in_plain_words():
    files = [each.DESCRIPTOR for each in modules_in("myriad.v1") if hasattr(each, "DESCRIPTOR")]
    methods = [m for file in files for s in file.services_by_name.values() for m in s.methods]
    for kind in {GetMessageClass(method.input_type) for method in methods}:
        for name in [field.name for field in kind.DESCRIPTOR.fields]:
            given = [{name.removesuffix("_json"): value} for value in ODD_VALUES]
            sent = refusals(lambda data, kind=kind: to_message(kind, data), given, ValueError)
            read = refusals(lambda data, kind=kind: from_json_fields(kind, data), given)
            for message in {*sent, *read}:
                assert_plain(message)


def test_damaged_yaml_is_refused_in_plain_words(tmp_path):
    def read(text):
        (tmp_path / "a.yaml").write_text(text)
        read_document(tmp_path / "a.yaml")

    texts = [dump(CHAT) for dump in (yaml.safe_dump, json.dumps)]
    assert_all_plain(refusals(read, changed_texts(texts, 500)))


def test_an_apps_values_are_refused_in_plain_words():
    from myriad_toolkit.values.types import require_fit, schema_of

    schema = schema_of({"name": "string", "state": ["open", "shut"], "size": {"rows": "integer"}})
    schema["properties"]["name"] = {"type": "string", "maxLength": 9}
    good = {"name": "a", "state": "open", "size": {"rows": 1}}
    changed = changed_values([good], 300)
    assert_all_plain(refusals(lambda value: require_fit(value, schema, "inputs"), changed))


def test_damaged_json_is_refused_in_plain_words():
    texts = changed_texts(['{"a": [1, 2.5e3, true, null], "b": {"c": "d\\n\\u00e9"}}'], 500)
    assert_all_plain(refusals(parse_json, [*texts, "", b"\xff", "\ud800", "[" * 999], ValueError))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"priority": "high"}, "priority: should be a whole number, not 'high'."),
        ({"preemptible": "maybe"}, "preemptible: should be true or false, not 'maybe'."),
        ({"chips": 0}, "chips: should be at least 1, not 0."),
        ({"name": {"a": None}}, "name: should be text, not `field: value` pairs."),
        ({"pools": [True]}, "pools[0]: should be text, not true."),
    ],
)
def test_a_spec_from_python_is_refused_as_one_from_a_file_is(fields, message):
    for make in (load_job, lambda given: myriad.GangSpec(**given)):
        with pytest.raises(InvalidInput) as raised:
            make(GANG | fields)
        assert str(raised.value) == message


def test_a_client_names_an_argument_of_the_wrong_type():
    with (
        myriad.Client("127.0.0.1:1", "unused") as client,
        pytest.raises(InvalidInput, match="id: should be text, not 12"),
    ):
        client.job(12)


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("serve m --replicas many", "'--replicas': should be a whole number, not 'many'."),
        ("serve m --tpus 1", "No such option: --tpus."),
        ("serve m --replica 1", "Did you mean '--replicas'?"),
        ("rote", "No such command 'rote'. Did you mean 'route'?"),
        ("model poll-all", "No such command 'poll-all'."),
    ],
)
def test_the_command_line_is_refused_in_the_same_words(tmp_path, words, ending):
    done = servers.myriad(tmp_path, *words.split())
    assert done.returncode == 2 and done.stderr.strip().endswith(ending)


@pytest.mark.parametrize(
    ("typed", "other"),
    [
        pair.split(">")
        for pair in inspect.cleandoc(
            """
            requirements>requires requests>requires top_k>top_p min_tokens>max_tokens tpus>gpus
            mode>model nodes>model step>stop speed>seed rank>rack pools>tools date>data sp>tp
            repetition_penalty>presence_penalty output_price>input_price preemption>preemptible
            zero3>zero2 fp16>bf16 llama3-7b>llama3-70b dgx-b100>dgx-h100 min_replicas>max_replicas
            """
        ).split()
    ],
)
def test_a_word_of_another_meaning_is_not_offered(typed, other):
    assert suggest(typed, [other]) == f"Choose from: {other}."


def test_no_field_is_offered_for_a_field_of_another_spec():
    names = {name for kind in all_specs() for name in kind.model_fields}
    offers = {(name, typo_of(name, names - {name})) for name in names}
    plain = {(a.replace("_", ""), b.replace("_", "")) for a, b in offers if b}
    assert [(a, b) for a, b in plain if a.removesuffix("s") != b.removesuffix("s")] == []


def test_slips_in_any_field_of_a_job_are_offered_that_field():
    draw, fields = random.Random(0), list(myriad.TrainSpec.model_fields)
    for name in [name for name in fields if len(name) > 6] * 20:
        at = draw.choice([at for at in range(1, len(name) - 1) if "_" not in name[at - 1 : at + 2]])
        head, tail = name[:at], name[at:]
        if len(name.split("_")[head.count("_")]) < 5:
            continue
        wrong = draw.choice(string.ascii_lowercase)
        for slip in (tail[1:], tail[0] + tail, tail[1::-1] + tail[2:], wrong + tail[1:]):
            assert typo_of(head + slip, fields) == name, head + slip
