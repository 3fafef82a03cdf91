"""Each reader of models' inputs takes damaged ones, and either reads them or names the cause."""

import json
import random
from pathlib import Path

import pytest

from myriad import InvalidInput
from myriad.files.datasets import read_dataset
from myriad.files.model_folders import check_model
from myriad.resources import Role
from myriad.specs.routes import load_route
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.registry.registrar import check_fit
from myriad_modelbuilder.models.routing.chooser import ModelChooser
from myriad_modelbuilder.models.routing.route import members_of
from myriad_modelbuilder.models.routing.scores import read_scores
from myriad_modelbuilder.models.routing.trainer import Trainer
from myriad_modelbuilder.models.serving import gateway, provider_requests
from myriad_modelbuilder.models.serving.openai_api.bodies import (
    ChatBody,
    EmbedBody,
    parse_object,
    read,
)
from myriad_modelbuilder.whatif.serving.request_traces import read_requests
from tests.model_files import adapter_folder, model_folder
from tests.scored_tables import easy_and_hard

ROUNDS = 150
SCRAPS = [*(bytes([byte]) for byte in b'",;\t\n\r\0\xff{}[]:-.e#'), b"1e999", b"nan", b"9" * 5000]
SCRAPS += [b"\\ud800", b"1e-320", b"\xef\xbb\xbf", b"[" * 2000, "٣²".encode()]
VALUES = [None, True, 0, -1, 0.5, 1e308, 2**63, 10**400, "", "x", "\0", "\ud800", "../a", "9" * 300]
VALUES += [[], {}, [[]], [None], [0, 2**64], {"\ud800_path": "a"}, {"type": []}, {"function": 1}]
TURNS = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]


def with_other_bytes(text, draw):
    data = bytearray(text.encode())
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(data) + 1)
        data[at : at + draw.choice([0, 1, 8])] = draw.choice([*SCRAPS, b"", data[at : at + 40] * 2])
    return bytes(data)


def with_another_value(document, draw):
    if not (isinstance(document, dict | list) and document) or draw.random() < 0.1:
        return draw.choice(VALUES)
    changed = document.copy()
    key = draw.choice(list(changed) if isinstance(changed, dict) else range(len(changed)))
    if draw.random() < 0.1:
        del changed[key]
    else:
        changed[key] = with_another_value(changed[key], draw)
    return changed


def fuzz(sample, reader):
    """`reader` is given bytes. It must take the sample, and refuse some of what is made of it."""
    text = sample if isinstance(sample, str) else json.dumps(sample)
    reader(text.encode())
    draw, refused = random.Random(0), 0
    for turn in range(ROUNDS):
        damaged = with_other_bytes(text, draw)
        if turn % 4 and sample is not text:
            damaged = json.dumps(with_another_value(sample, draw)).encode()
        try:
            reader(damaged)
        except InvalidInput as refusal:
            refused += bool(str(refusal).encode())
        except Exception as error:
            error.add_note(f"The input was {damaged[:2000]!r}")
            raise
    assert refused


@pytest.fixture
def saved(tmp_path, monkeypatch):
    def save(data, name="input"):
        Path(name).write_bytes(data)
        return Path(name)

    monkeypatch.chdir(tmp_path)
    return save


@pytest.mark.parametrize(
    "sample",
    [
        {"messages": TURNS, "system": "Be brief."},
        {"instruction": "Add.", "input": "3 4", "output": "7", "id": 1},
        'text,label,id\n"Where, now?",card,1\nTop up,cash,2\n',
    ],
)
def test_data_sets(saved, sample):
    def reader(data):
        rows = []
        facts = read_dataset(saved(data), lambda row: rows.append(row["messages"]))
        assert facts.rows == len(rows) and json.dumps(vars(facts), ensure_ascii=False).encode()
        assert all(message["content"].strip().encode() for row in rows for message in row)

    fuzz(sample, reader)


def facts_of(folder):
    return check_model({path.name: path for path in Path(folder).iterdir()})


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("config.json", {"architectures": ["A"], "text_config": {}, "transformers_weights": None}),
        ("tokenizer_config.json", {"vocab_file": "vocab.json", "init_inputs": [], "a": {"b": 1}}),
        ("model.safetensors.index.json", {"weight_map": {"a": "model.safetensors"}}),
        ("modules.json", [{"path": "", "type": "Transformer"}]),
    ],
)
def test_model_folders(saved, name, sample):
    model_folder(".")
    fuzz(sample, lambda data: facts_of(saved(data, name).parent))


def test_safetensors_headers_are_refused_unless_the_real_library_reads_them(saved):
    from safetensors import safe_open

    base = facts_of(model_folder("base"))
    weights = adapter_folder("adapter") / "adapter_model.safetensors"
    whole = weights.read_bytes()

    def reader(header):
        saved(len(header).to_bytes(8, "little") + header + whole[-128:], weights)
        facts = facts_of("adapter")
        with safe_open(weights, "np") as real:
            names = real.keys()
            assert facts.shapes == {name: tuple(real.get_slice(name).get_shape()) for name in names}
        check_fit(facts, base)

    empty = {"dtype": "F32", "shape": [0, 1], "data_offsets": [0, 0]}
    fuzz(json.loads(whole[8:-128]) | {"__metadata__": {"format": "pt"}, "none": empty}, reader)


@pytest.mark.filterwarnings("error")
def test_scored_tables(saved):
    def reader(data):
        route, _ = Trainer(read_scores(saved(data), {}), "cascade").route(0.5)
        assert ModelChooser(route).for_confidences([0.5] * (len(route.models) - 1))

    rows = "".join(f"q{n},{n % 2},1,0.{n % 2}5,1,9\n" for n in range(32))
    fuzz(f"prompt,score:a,score:b,confidence:a,cost:a,cost:b\n{rows}", reader)


@pytest.mark.parametrize("times", [("0", "1.5"), ("2024-03-13 09:00:00", "2024-03-13T09:00:01Z")])
@pytest.mark.filterwarnings("error")
def test_request_traces(saved, times):
    def reader(data):
        traffic = read_requests(saved(data)).traffic
        assert traffic.arrival_s[0] == 0 <= traffic.span_s < float("inf")
        assert min(traffic.input_tokens.min(), traffic.output_tokens.min()) >= 1

    fuzz("time,input_tokens,output_tokens\n{},1200,7\n{},30,1\n".format(*times), reader)


def test_route_files(saved):
    def reader(data, name="route.yaml"):
        saved(data, name)
        spec = load_route("route.yaml")
        assert members_of(spec) and type(spec).model_validate_json(spec.model_dump_json()) == spec
        assert not spec.trained or ModelChooser(spec.trained).for_prompt("please greet me")

    trained = Trainer(easy_and_hard(100)).route(0.5)[0].model_dump(mode="json")
    saved(b"{name: r, trained: route.json}", "route.yaml")
    fuzz(trained, lambda data: reader(data, "route.json"))
    saved(json.dumps(trained).encode(), "route.json")
    models = ["small", {"name": "far", "trained_as": "large", "call_price": 1, "timeout": "3s"}]
    fuzz({"name": "r", "trained": "route.json", "cache": "10m", "models": models}, reader)


def test_openai_bodies():
    def reader(data):
        request = gateway._request(
            read(ChatBody, parse_object(data)).spec(), Caller("me", "default", Role.USER), "chat"
        )
        assert json.dumps(provider_requests.chat_body("m", request, True), allow_nan=False)

    function = {"name": "f", "parameters": {"type": "object"}, "arguments": "{}"}
    tool = {"type": "function", "id": "c", "function": function}
    parts = [{"type": "text", "text": "Hi"}, {"image_url": {"url": "data:;base64,AAAA"}}]
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "tool_calls": [tool]}]
    body = {"model": "m", "messages": messages, "tools": [tool], "logit_bias": {"5": 1}, "n": 2}
    body["tool_choice"] = {"allowed_tools": {"mode": "auto", "tools": [tool]}}
    schema = {"type": "object", "properties": {"a": {}}, "required": ["a"]}
    body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    fuzz(body | {"stop": ["a"], "seed": 1, "stream_options": {"include_usage": True}}, reader)
    fuzz(
        {"model": "m", "input": ["a"], "dimensions": 2},
        lambda data: read(EmbedBody, parse_object(data)),
    )
