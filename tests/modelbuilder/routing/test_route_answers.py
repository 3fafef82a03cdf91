"""Routes behind the real gateway, over models that say and fail as they are told."""

import asyncio
import math
from contextlib import aclosing
from dataclasses import dataclass, field

import pytest

from myriad import Conflict, InvalidInput, NotFound, Overloaded, Unavailable
from myriad.replies import Endpoint, TokenLogprob, TokenUsage, ToolCall
from myriad.resources import Role
from myriad.specs.chat import ChatSpec
from myriad.specs.routes import load_route
from myriad_kernel.access import Caller
from myriad_kernel.store.database import open_database
from myriad_modelbuilder import store
from myriad_modelbuilder.models.routing.cache import ReplyCache, cache_key
from myriad_modelbuilder.models.routing.router import Router
from myriad_modelbuilder.models.routing.trainer import Trainer
from myriad_modelbuilder.models.serving.backend import Capabilities, Chunk, Origin, joined
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Message
from myriad_modelbuilder.models.serving.usage import Ledger
from tests.scored_tables import easy_and_hard

EASY, HARD = "please greet and thank me now", "please translate the essay for me now"
TOOL = {"name": "weather", "parameters": {"type": "object"}}
PRICED = [
    {"name": "small", "input_price": 1e6, "output_price": 2e6},
    {"name": "large", "call_price": 100},
]


@dataclass
class Model:
    """Writes its name once for each step. A step is a token's probability, or else an error."""

    name: str
    capabilities: Capabilities = field(default_factory=lambda: Capabilities("chat", 2048))
    steps: tuple = (0.9, 0.9, 0.9)
    calls: int = 0
    tokens: int = 0
    running: int = 0

    async def chat(self, request, stream):
        self.calls, self.running = self.calls + 1, self.running + 1
        try:
            for count, step in enumerate(self.steps, 1):
                await asyncio.sleep(3600 if step == "hang" else 0)
                if isinstance(step, Exception):
                    raise step
                self.tokens += 1
                told = step and request.top_logprobs is not None
                logprobs = (
                    (TokenLogprob(token="x", logprob=math.log(step), token_bytes=b"x", top=[]),)
                    if told
                    else ()
                )
                finish = "stop" if count == len(self.steps) else None
                delta = Delta(
                    f"{self.name} ",
                    (),
                    logprobs,
                    finish,
                    TokenUsage(input_tokens=10, output_tokens=count),
                )
                yield Chunk(delta, Origin(self.name, self.capabilities.version))
        finally:
            self.running -= 1


class Site:
    def __init__(self, engine):
        self.small, self.large = Model("small"), Model("large", Capabilities("chat", 8192))
        others = Model("eyes", Capabilities("vision")), Model("vectors", Capabilities("embedding"))
        self.models = {model.name: model for model in (self.small, self.large, *others)}
        self.router, self.gateway = Router(engine, [self]), Gateway(Ledger(engine))
        self.gateway.add_source(self)
        self.gateway.add_source(self.router)

    def backend(self, tenant, name):
        return self.models.get(name)

    def endpoints(self, tenant):
        return [Endpoint(name=n, tenant=tenant, source="job", task="chat") for n in self.models]

    def apply(self, tenant="default", **fields):
        defaults = {"name": "r"} | ({} if "trained" in fields else {"models": PRICED})
        return self.router.apply(tenant, load_route(defaults | fields))

    def chunks(self, prompt=EASY, stream=True, tenant="default", **options):
        spec = ChatSpec(model="r", messages=[{"role": "user", "content": prompt}], **options)
        return self.gateway.chat(Caller("", tenant, Role.USER), spec, stream)

    def ask(self, prompt=EASY, stream=False, **options):
        async def whole():
            return joined([chunk async for chunk in self.chunks(prompt, stream, **options)])

        reply = asyncio.run(whole())
        assert set(reply.delta.text.split()) == {reply.origin.model}
        assert not any(model.running for model in self.models.values())
        return reply

    def who(self, prompt=EASY, **options):
        return self.ask(prompt, **options).origin.model


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    engine = open_database(tmp_path_factory.mktemp("routes") / "state.db")
    store.migrate(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def site(engine):
    yield (site := Site(engine))
    for tenant in ("default", "vision"):
        for route in site.router.list(tenant):
            site.router.delete(tenant, route.name)


@pytest.fixture(scope="module")
def learned():
    return Trainer(easy_and_hard(400)).route(0.9)[0]


def test_a_learned_route_asks_one_model_and_outlives_the_server(site, engine, learned):
    site.apply(trained=learned)
    assert (site.who(EASY), site.who(HARD)) == ("small", "large")
    assert (site.small.calls, site.large.calls) == (1, 1)
    assert (site.ask(EASY).delta.usage.cost, site.ask(HARD).delta.usage.cost) == (1, 10)
    restarted = Site(engine)
    assert (restarted.who(EASY), restarted.who(HARD)) == ("small", "large")


def test_models_stand_in_for_trained_ones_and_others_are_spares(site, learned):
    models = ["small", "large", {"name": "eyes", "trained_as": "small"}]
    with pytest.raises(InvalidInput, match="listed twice"):
        site.apply(trained=learned, models=models)
    with pytest.raises(InvalidInput, match="trained_as: small"):
        site.apply(trained=learned, models=["eyes", "large"])
    models[0] = {"name": "small", "trained_as": "unscored"}
    route = site.apply(trained=learned, models=models)
    assert [m.name for m in route.models if m.spare] == ["small"]
    assert site.who(EASY) == "eyes"
    del site.models["large"]
    assert site.who(HARD) == "eyes"
    del site.models["eyes"]
    assert site.who(HARD) == "small"


@pytest.mark.parametrize("stream", [False, True])
def test_a_cascade_shows_only_the_reply_that_it_accepts_and_bills_both(site, stream):
    site.apply(escalate_below=0.8)
    sure = site.ask(stream=stream)
    assert (sure.origin.model, sure.delta.usage.cost, sure.delta.logprobs) == (
        "small",
        10 + 2 * 3,
        (),
    )
    assert len(site.ask(stream=stream, logprobs=True).delta.logprobs) == 3

    site.small.steps, site.small.tokens = (0.9, 0.5, *[0.9] * 50), 0
    unsure = site.ask(stream=stream)
    assert (unsure.origin.model, unsure.delta.usage.cost) == ("large", 10 + 2 * 2 + 100)
    assert (unsure.delta.usage, site.small.tokens) == (
        TokenUsage(input_tokens=20, output_tokens=5, cost=114),
        2,
    )
    small, large = site.router.get("default", "r").models
    assert (small.answered, small.escalated, small.cost, large.cost) == (2, 1, 46, 100)


def test_a_cascade_distrusts_a_reply_without_probabilities_until_no_other_is_left(site):
    site.apply(escalate_below=0.8)
    site.small.steps = (None,)
    assert site.who() == "large"
    site.large.steps = (Unavailable("Down."),)
    assert site.who() == "small"


def test_a_request_goes_only_to_a_model_that_can_take_it(site):
    site.apply(models=[{"name": "small", "tools": False}, "large", "eyes"])
    picture = [{"image": b"\x89PNG"}, {"text": "What is this?"}]
    assert site.who() == "small"
    assert site.who(tools=[TOOL]) == site.who("word " * 2000) == "large"
    assert site.who(max_tokens=4000) == "large"
    assert site.who(picture) == site.who("word " * 8000) == "eyes"
    assert (site.small.calls, site.ask().delta.usage.cost) == (1, None)

    site.apply()
    assert site.who("word " * 8000) == "large"
    with pytest.raises(InvalidInput, match="no served model of r takes images"):
        site.ask(picture)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "step", [Overloaded("Full."), InvalidInput("Long.", "CONTEXT_LENGTH_EXCEEDED"), "hang"]
)
def test_a_model_that_fails_is_passed_over(site, step, stream):
    site.apply(models=[{"name": "small", "call_price": 1, "timeout": 0.02}, PRICED[1]])
    site.small.steps = (step,)
    reply = site.ask(stream=stream)
    assert (reply.origin.model, reply.delta.usage.cost) == ("large", 100)
    assert site.router.get("default", "r").models[0].failed == 1
    timed_out = site.router.get("default", "r").models[0].failure == "It took over 0.02 s."
    assert timed_out != isinstance(step, Exception)


def test_a_reply_that_breaks_off_is_replaced_unless_it_has_been_read(site):
    site.apply()
    site.small.steps = (0.9, Unavailable("Lost."))
    reply = site.ask()
    assert (reply.origin.model, reply.delta.usage.cost) == ("large", 112)
    with pytest.raises(Unavailable, match="Lost"):
        site.ask(stream=True)


@pytest.mark.parametrize(
    ("first", "second", "raised"),
    [
        (InvalidInput, InvalidInput, InvalidInput),
        (Overloaded, Overloaded, Overloaded),
        (InvalidInput, NotFound, Unavailable),
    ],
)
def test_when_all_fail_the_error_quotes_each(site, first, second, raised):
    site.apply(escalate_below=0.5)
    site.small.steps, site.large.steps = (first("One."),), (second("Two."),)
    with pytest.raises(raised, match=r"small: One\. large: Two\."):
        site.ask()
    assert site.small.calls == 1


def test_a_client_that_hangs_up_stops_the_model_and_leaves_nothing_cached(site):
    async def hang_up():
        async with aclosing(site.chunks()) as chunks:
            await anext(chunks)
        assert (site.small.running, site.small.tokens) == (0, 1)

    site.apply(cache="1h")
    asyncio.run(hang_up())
    assert site.ask().delta.text == "small " * 3


def test_only_an_exact_repeat_within_a_tenant_is_cached(site):
    site.apply(cache="1h", models=["eyes"])
    site.apply("vision", cache="1h", models=["eyes"])
    first, again = site.ask(stream=True), site.ask()
    assert (again.delta.text, again.delta.usage) == (first.delta.text, TokenUsage(cost=0))
    site.ask(tenant="vision")
    site.ask(seed=1)
    site.ask([{"image": b"one"}])
    site.ask([{"image": b"two"}])
    assert site.router.get("default", "r").cache_hits == 1
    site.apply(cache="1h", models=["eyes"])
    site.ask()
    assert site.models["eyes"].calls == 6


def test_a_cached_reply_goes_when_its_model_is_updated(site):
    site.apply(cache="1h")
    for version in ("small@1", "small@1", "small@2", "small@2"):
        site.small.capabilities = Capabilities("chat", version=version)
        assert site.ask().origin.version == version
    assert site.small.calls == 2


def test_the_cache_forgets_what_is_old_or_least_used():
    clock, reply = [0], Chunk(Delta("Hi"), Origin("m"))
    cache = ReplyCache(20_500, lambda: clock[0])
    for key in range(100):
        cache.put(bytes([key]), reply, 10)
        assert cache.get(b"\0")
    cache.put(b"huge", Chunk(Delta("x" * 1000), Origin("m")), 10)
    assert [key for key in range(100) if cache.get(bytes([key]))] == [0, *range(81, 100)]
    clock[0] = 10
    assert not cache.get(b"\0")
    assert not cache.get(b"huge")


def test_a_route_cannot_lead_to_a_route(site):
    site.apply()
    for name in ("r", "other"):
        with pytest.raises(InvalidInput, match="r is a route"):
            site.apply(name=name, models=["r"])
    del site.models["small"]
    site.apply(name="small", models=["large"])
    del site.models["large"]
    assert {"r", "small"} < {each.name for each in site.gateway.models("default")}
    with pytest.raises(Unavailable, match="None of the models of r is served"):
        site.ask()


def test_a_bad_route_leaves_the_stored_one(site):
    site.apply()
    with pytest.raises(NotFound, match="Did you mean 'small'"):
        site.apply(models=["smal"])
    with pytest.raises(InvalidInput, match="makes embeddings"):
        site.apply(models=["vectors"])
    with pytest.raises(Conflict, match="already belongs to a model"):
        site.apply(name="large")
    site.router.apply("default", load_route({"name": "r", "models": ["eyes"]}), validate_only=True)
    assert site.who() == "small"


def test_the_cache_tells_conversations_apart_by_their_tool_calls():
    def key(arguments):
        call = ToolCall(id="1", name="weather", arguments=arguments, index=0)
        return cache_key("route", ChatRequest((Message("assistant", tool_calls=(call,)),)))

    assert key("{}") == key("{}") != key('{"in": "Oslo"}')
