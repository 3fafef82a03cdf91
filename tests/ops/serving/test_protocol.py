"""Errors, limits, roles and tenants, on both ports."""

import asyncio
import http.client
import json
from urllib.parse import urlsplit

import grpc
import httpx
import openai
import pytest

import myriad
from myriad.client.connection import CHANNEL_OPTIONS
from myriad.v1 import inference_pb2 as pb
from myriad.v1.inference_pb2_grpc import InferenceServiceStub
from tests.ops.serving.callers import official, used, user
from tests.ops.serving.provider import providing
from tests.sdk.fuzzing import changed_values
from tests.sdk.test_wording import CHAT
from tests.sdk.wording import assert_plain

TOOL = {"type": "function", "function": {"name": "f"}}
LINK = {"type": "image_url", "image_url": {"url": "https://example.invalid/cat.png"}}


@pytest.fixture(scope="module", autouse=True)
def provider(admin):
    with providing() as provider:
        admin.models.add_remote("echo", "any", base_url=provider.url)
        admin.models.add_remote("theirs", "any", base_url=provider.url, tenant="vision")
        yield provider


@pytest.fixture(scope="module")
def raw(api):
    headers = {"authorization": f"Bearer {api.api_key}"}
    with httpx.Client(base_url=str(api.base_url), headers=headers, trust_env=False) as client:
        yield client


def error_of(response):
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return response.status_code, error["code"]


@pytest.mark.parametrize(
    ("changes", "param", "words"),
    [
        ({"messages": []}, "messages", "should not be empty"),
        (
            {"messages": [{"role": "boss", "content": "Hi"}]},
            "messages[0].role",
            "Choose from: assistant",
        ),
        ({"messages": [{"role": "user"}]}, "messages[0].content", "missing"),
        ({"messages": user(5)}, "messages[0].content", "should be a list"),
        ({"messages": [{"role": "tool", "content": "4"}]}, "messages[0].tool_call_id", "missing"),
        ({"messages": user("See", LINK)}, "messages[0].content[1].image_url", "fetches no URL"),
        ({"messages": user("Hear", {"type": "input_audio"})}, "messages[0].content[1]", "`text`"),
        ({"messages": user(*"ab" * 5001)}, "messages", "10,000 parts"),
        ({"temperature": 3}, "temperature", "at most 2"),
        ({"max_tokens": 0}, "max_tokens", "at least 1"),
        ({"top_p": 2}, "top_p", "at most 1"),
        ({"json_schema": {"enum": ["x" * 2**18]}}, "json_schema", "at most 262,144"),
        ({"n": 17}, "n", "16"),
        ({"top_logprobs": 2}, "top_logprobs", "needs `logprobs`"),
        ({"tools": [TOOL, TOOL]}, "tools", "two are named"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type", "only tools of the type"),
        ({"tools": [TOOL], "tool_choice": {"function": {"name": "g"}}}, "tool_choice", "no tool"),
        ({"tool_choice": "required"}, "tool_choice", "there are no tools"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema", "missing"),
        ({"functions": [{"name": "f"}]}, "functions", "use `tools`"),
        ({"temprature": 0}, "temprature", "Did you mean 'temperature'?"),
    ],
)
def test_a_bad_field_is_named(api, provider, changes, param, words):
    provider.reset()
    with pytest.raises(openai.BadRequestError) as raised:
        api.chat.completions.create(model="echo", messages=user("Hi"), extra_body=changes)
    assert (raised.value.param, raised.value.type) == (param, "invalid_request_error")
    assert words in raised.value.body["message"] and not provider.heard


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"top_p": NaN}', b"\xff", b"[" * 10**5])
def test_a_body_that_is_no_json_object_is_refused(raw, body):
    assert error_of(raw.post("chat/completions", content=body)) == (400, "invalid_json")


def test_a_newcomers_slips_are_told_what_to_do(api, admin):
    version = admin.models.get("echo").reference
    for changed, model, advice in (
        ({"base_url": str(api.base_url).removesuffix("v1/")}, "echo", "base URL with /v1"),
        ({"api_key": "sk-abc"}, "echo", "myriad token create"),
        ({}, version, f"{version} is served as 'echo'"),
        ({}, "gpt-4o", "`myriad serve` starts a model"),
    ):
        with pytest.raises(openai.APIStatusError, match=advice):
            api.with_options(**changed).chat.completions.create(model=model, messages=user("Hi"))
    job = admin.submit({"kind": "serve", "name": "front", "model": "echo"})
    with pytest.raises(myriad.NotFound, match=f"'front' is the name of {job.id}"):
        admin.cancel("front")
    admin.cancel(job.id)


def test_wrong_paths_methods_models_and_tasks_have_openais_shape(raw, api):
    assert error_of(raw.post("moderations", json={})) == (404, "unknown_url")
    assert "/v1/chat/completions" in raw.post("chat", json={}).json()["error"]["message"]
    assert error_of(wrong := raw.get("chat/completions")) == (405, "method_not_allowed")
    assert wrong.headers["allow"] == "POST"
    assert error_of(raw.get("models/app/absent")) == (404, "model_not_found")
    embed = {"model": "echo", "input": "Hi"}
    assert error_of(raw.post("embeddings", json=embed)) == (400, "wrong_task")
    assert "send text" in raw.post("embeddings", json=embed | {"input": [[1, 2]]}).text
    with pytest.raises(openai.NotFoundError, match="Did you mean 'echo'"):
        api.chat.completions.create(model="ecko", messages=user("Hi"), stream=True)


def test_a_large_request_is_refused_before_it_is_read(raw, api, admin):
    connection = http.client.HTTPConnection(urlsplit(str(api.base_url)).netloc)
    headers = {"authorization": f"Bearer {api.api_key}", "content-length": str(10**12)}
    connection.request("POST", "/v1/chat/completions", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()
    undeclared = (b" " * 2**20 for _ in range(17))
    assert error_of(raw.post("embeddings", content=undeclared)) == (413, "request_too_large")
    with pytest.raises(myriad.InvalidInput, match="16 MiB"):
        admin.chat("echo", "Hi", images=[bytes(2**24)])
    assert admin.chat("echo", "Hi", images=[bytes(2**23)]).text == "Hello there"


def test_a_call_with_a_million_items_is_refused_unread(admin, api, raw):
    crowded = raw.post("chat/completions", content=b'{"messages": [' + b"{}," * 10**6 + b"{}]}")
    assert error_of(crowded) == (413, "request_too_large")
    assert api.chat.completions.create(model="echo", messages=user('"{,' * 10**5)).choices
    request = pb.ChatRequest(model="echo", messages=[{"role": "CHAT_ROLE_USER"}])
    request.messages[0].MergeFromString(b"\x12\x00" * 10**6)
    with grpc.insecure_channel(admin.cluster().address, CHANNEL_OPTIONS) as channel:
        token = [("authorization", f"Bearer {api.api_key}")]
        with pytest.raises(grpc.RpcError, match="content: the request holds far too many"):
            InferenceServiceStub(channel).Chat(request, metadata=token)


def test_a_token_is_needed_and_a_viewer_may_list_but_not_call(admin, server, raw):
    assert error_of(raw.get("models", headers={"authorization": ""})) == (401, "invalid_api_key")
    with pytest.raises(openai.AuthenticationError):
        official(admin, "myriad_wrong").models.list()
    token = admin.tokens.create("default", "viewer").token
    with official(admin, token) as viewer, server.client(token=token) as over_grpc:
        assert viewer.models.retrieve("echo").owned_by == "default"
        assert "echo" in [endpoint.name for endpoint in over_grpc.endpoints()]
        with pytest.raises(openai.PermissionDeniedError):
            viewer.chat.completions.create(model="echo", messages=user("Hi"))
        with pytest.raises(myriad.PermissionDenied):
            over_grpc.chat("echo", "Hi")


def test_names_and_usage_are_each_tenants_own(admin, server, api):
    assert "theirs" not in [model.id for model in api.models.list()]
    with pytest.raises(openai.NotFoundError):
        api.chat.completions.create(model="theirs", messages=user("Hi"))
    with server.client(token=admin.tokens.create("vision", "user").token) as vision:
        vision.chat("theirs", "Hi")
        admin.chat("theirs", "Hi", tenant="vision")
        admin.chat("echo", "Hi")
        assert {usage.tenant for usage in vision.model_usage(last="1h")} == {"vision"}
        with pytest.raises(myriad.PermissionDenied):
            vision.chat("echo", "Hi", tenant="default")
    assert used(admin, "theirs", "vision") == (2, 10, 4)
    assert {usage.tenant for usage in admin.model_usage()} >= {"default", "vision"}


def test_the_async_client_asks_streams_and_lists(admin, api):
    async def talk():
        async with myriad.AsyncClient(admin.cluster().address, api.api_key) as client:
            pieces = [piece async for piece in client.chat("echo", "Hi", stream=True)]
            assert (await client.chat("echo", "Hi")).text == "".join(pieces) == "Hello there"
            assert pieces[-1].finish_reason == "stop" and pieces[-1].usage.output_tokens == 2
            assert "echo" in [each.name for each in await client.endpoints()]
            assert await client.model_usage() == admin.model_usage(tenant="default")

    asyncio.run(talk())


def test_odd_requests_are_refused_in_plain_words(raw):
    for data in changed_values([CHAT | {"model": "absent"}], 150):
        status, _ = error_of(refused := raw.post("chat/completions", content=json.dumps(data)))
        assert status in (400, 404)
        assert_plain(refused.json()["error"]["message"])
