"""Routes on a live server, over two providers on loopback."""

import asyncio
import csv
import json
import math

import pytest

import myriad
from myriad import Conflict
from myriad_modelbuilder.models.routing.scorer import MATCHES
from myriad_modelbuilder.models.routing.trainer import Trainer
from tests.model_files import model_folder
from tests.ops.serving.callers import command, used, user
from tests.ops.serving.provider import completion, providing
from tests.scored_tables import easy_and_hard
from tests.servers import write_yaml

MODELS = [
    {"name": "thrifty", "input_price": 1, "output_price": 2},
    {"name": "lavish", "input_price": 10, "output_price": 20},
]
THRIFTY_COST, LAVISH_COST = 9e-6, 90e-6


def saying(text, probability):
    document = completion(content=text)
    token = {"token": text, "logprob": math.log(probability), "bytes": [], "top_logprobs": []}
    document["choices"][0]["logprobs"] = {"content": [token]}
    return document


@pytest.fixture(scope="module")
def _providers(admin):
    with providing() as thrifty, providing() as lavish:
        admin.models.add_remote("thrifty", "theirs", base_url=thrifty.url)
        admin.models.add_remote("lavish", "theirs", base_url=lavish.url)
        yield thrifty, lavish


@pytest.fixture
def thrifty(_providers, admin):
    for provider, text in zip(_providers, ("Perhaps", "Surely"), strict=True):
        provider.reset()
        provider.answer = saying(text, 0.9)
    yield _providers[0]
    for route in admin.routes.list():
        admin.routes.delete(route.name)


def test_each_reply_says_who_answered_and_what_it_cost(admin, api, thrifty):
    admin.routes.apply({"name": "careful", "models": MODELS, "escalate_below": 0.8})
    assert "careful" in [model.id for model in api.models.list()]
    reply = api.chat.completions.create(model="careful", messages=user("Hi"))
    assert (reply.model, reply.choices[0].logprobs) == ("thrifty", None)
    assert reply.usage.cost == pytest.approx(THRIFTY_COST)

    thrifty.answer = saying("Perhaps", 0.5)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = api.chat.completions.create(model="careful", messages=user("Hi"), **options)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Surely"
    assert {chunk.model for chunk in chunks} == {"lavish"}
    assert last.usage.cost == pytest.approx(THRIFTY_COST + LAVISH_COST)

    thrifty.status = 503
    reply = admin.chat("careful", "Hi")
    assert (reply.model, reply.version, reply.text) == ("lavish", "lavish@1", "Surely")
    assert reply.usage.cost == pytest.approx(LAVISH_COST)
    assert used(admin, "careful") == (3, 20, 8)


def test_a_trained_file_is_applied_and_shown_from_the_command_line(
    admin, server, thrifty, tmp_path
):
    trained = Trainer(easy_and_hard(400)).route(0.9)[0]
    (tmp_path / "route.json").write_text(trained.model_dump_json())
    models = [MODELS[0] | {"trained_as": "small"}, MODELS[1] | {"trained_as": "large"}]
    fields = {"name": "wise", "trained": "route.json", "models": models, "cache": "10m"}
    applied = command(server, "route", "apply", write_yaml(tmp_path / "r.yaml", fields))
    assert "90.0% of the best model's score" in applied
    prompts = "please greet and thank me", "translate this essay now", "translate this essay now"
    assert [admin.chat("wise", text).model for text in prompts] == ["thrifty", "lavish", "lavish"]
    shown = json.loads(command(server, "route", "show", "wise", "--json"))
    assert (shown["cache_hits"], [model["answered"] for model in shown["models"]]) == (1, [1, 1])


def test_routes_belong_to_their_tenant(admin, server, thrifty):
    async def manage():
        async with myriad.AsyncClient(admin.cluster().address, token) as client:
            await client.routes.apply({"name": "ours", "models": ["thrifty"]})
            return await client.routes.list()

    token = admin.tokens.create("default", "user").token
    assert [route.name for route in asyncio.run(manage())] == ["ours"]
    with myriad.Client(
        admin.cluster().address, admin.tokens.create("vision", "user").token
    ) as other:
        assert other.routes.list() == []
        for call in (other.routes.get, other.routes.delete, lambda name: other.chat(name, "Hi")):
            with pytest.raises(myriad.NotFound):
                call("ours")
        with pytest.raises(myriad.NotFound):
            other.routes.apply({"name": "theirs", "models": ["thrifty"]})
        with pytest.raises(myriad.PermissionDenied):
            other.routes.get("ours", tenant="default")
    with (
        myriad.Client(
            admin.cluster().address, admin.tokens.create("default", "viewer").token
        ) as viewer,
        pytest.raises(myriad.PermissionDenied),
    ):
        viewer.routes.delete("ours")


def test_training_first_scores_the_models_and_keeps_the_scores(server, thrifty, tmp_path):
    rows = [{"text": f"={n}", "label": "surely." if n % 4 else "perhaps"} for n in range(32)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    train = "route", "train", tmp_path / "rows.jsonl", "--out", tmp_path / "route.json", "--json"
    train += "--cascade", "--run=thrifty", "--run=lavish"
    with pytest.raises(myriad.InvalidInput, match="its CPU time cannot be measured"):
        command(server, *train)
    assert not thrifty.heard

    done = command(server, *train, "--cost=thrifty=1", "--cost=lavish=9")
    assert [model["score"] for model in json.loads(done)["models"]] == [0.25, 0.75]
    assert thrifty.heard[0][2]["temperature"] == 0
    with (tmp_path / "route.scores.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["prompt"], first["score:thrifty"], first["cost:lavish"]) == ("'=0", "1", "9")
    assert float(first["confidence:thrifty"]) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("match", "expected", "right", "wrong"),
    [
        ("exact", "card_lost", " Card_Lost.\n", "card_lost or stolen"),
        ("exact", "?", "?", "!"),
        ("contains", "cat", "It is a Cat, I think", "It is a category"),
        ("contains", "北京", "首都是北京。", "首都是南京。"),
        ("number", "#### 1200", "3 × 400 = $1,200.00.", "1200 less 5"),
        ("number", "5", "It is 10-5", "It is -5"),
    ],
)
def test_a_reply_is_compared_with_the_expected_answer(match, expected, right, wrong):
    assert MATCHES[match](right, expected)
    assert not MATCHES[match](wrong, expected)


def test_a_name_has_one_owner(admin, thrifty, tmp_path):
    admin.routes.apply({"name": "careful", "models": MODELS})
    with pytest.raises(Conflict, match="already belongs to a route"):
        admin.models.add_remote("careful", "theirs", base_url=thrifty.url)
    with pytest.raises(Conflict, match="thrifty is a remote model"):
        admin.models.add(model_folder(tmp_path / "tiny"), "thrifty")


def test_the_cache_keeps_a_requests_choices_apart(admin, api, thrifty):
    admin.routes.apply({"name": "kept", "models": MODELS, "cache": "10m"})
    api.chat.completions.create(model="kept", messages=user("Hi"))
    thrifty.answer = saying("Otherwise", 0.9)
    reply = api.chat.completions.create(model="kept", messages=user("Hi"), n=2)
    assert [choice.message.content for choice in reply.choices] == ["Perhaps", "Otherwise"]
