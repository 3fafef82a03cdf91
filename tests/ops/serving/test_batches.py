"""Files and batches, through the official client."""

import json
import threading

import httpx
import openai
import pytest

from tests import servers
from tests.ops.serving.callers import official, ready, user
from tests.ops.serving.provider import USAGE, completion
from tests.servers import eventually

CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def provider(echo):
    echo.reset()
    echo.answer = repeating
    return echo


def repeating(body):
    return 200, completion(content=body["messages"][-1]["content"])


def request(name, **changes):
    body = {"model": "echo", "messages": user(name)} | changes
    return {"custom_id": name, "method": "POST", "url": CHAT, "body": body}


def lines(*requests):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in requests)


def submit(api, content, endpoint=CHAT, window="24h"):
    content = content.encode() if isinstance(content, str) else content
    file = api.files.create(file=("input.jsonl", content), purpose="batch")
    return api.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window=window)


def ended(api, batch):
    unfinished = ("validating", "in_progress", "cancelling")
    return eventually(
        lambda: (it := api.batches.retrieve(batch.id)).status not in unfinished and it
    )


def rows(api, file_id):
    return [json.loads(line) for line in api.files.content(file_id).content.splitlines()]


def replies(api, batch):
    bodies = {row["custom_id"]: row["response"]["body"] for row in rows(api, batch.output_file_id)}
    assert len(bodies) == batch.request_counts.completed
    return {name: body["choices"][0]["message"]["content"] for name, body in bodies.items()}


class Holding:
    """Answers at once, except what begins with `slow`, until it is let go."""

    def __init__(self):
        self.let_go = threading.Event()

    def __call__(self, body):
        if body["messages"][-1]["content"].startswith("slow"):
            self.let_go.wait(180)
        return repeating(body)


@pytest.fixture
def holding(provider):
    provider.answer = holding = Holding()
    yield holding
    holding.let_go.set()


def test_a_file_comes_back_whole_and_only_to_its_owner(api, colleague):
    content, name = bytes(range(256)) * 3000, "报告 1.bin"
    file = api.files.create(file=(name, content), purpose="user_data")
    assert (file.filename, file.bytes, file.expires_at) == (name, len(content), None)
    assert api.files.content(file.id).content == content
    for reach in (colleague.files.retrieve, colleague.files.content, colleague.files.delete):
        with pytest.raises(openai.NotFoundError):
            reach(file.id)
    assert not colleague.files.list().data
    assert api.files.delete(file.id).deleted
    with pytest.raises(openai.NotFoundError):
        api.files.content(file.id)


def test_a_lead_reaches_the_files_and_batches_of_its_tenant_and_no_other(api, admin):
    batch = ended(api, submit(api, lines(request("a"))))
    with official(admin, admin.tokens.create("vision", "lead").token) as stranger:
        for reach in (stranger.files.content, stranger.files.delete):
            with pytest.raises(openai.NotFoundError):
                reach(batch.output_file_id)
        assert not stranger.batches.list().data
    with official(admin, admin.tokens.create("default", "lead").token) as lead:
        assert replies(lead, lead.batches.retrieve(batch.id)) == {"a": "a"}
        assert lead.files.delete(batch.input_file_id).deleted


def test_files_can_be_deleted_while_they_are_listed_and_expire_if_asked(api):
    made = [api.files.create(file=("a", b""), purpose="vision").id for _ in range(5)]
    listed = api.files.list(purpose="vision", limit=2)
    assert [api.files.delete(file.id).id for file in listed] == made[::-1]
    expiry = {"anchor": "created_at", "seconds": 1}
    brief = api.files.create(file=("a", b"a"), purpose="vision", expires_after=expiry)
    assert brief.expires_at == brief.created_at + 1
    eventually(lambda: not api.files.list(purpose="vision").data)


def test_a_bad_upload_is_refused(api):
    headers = {"authorization": f"Bearer {api.api_key}"}
    form = {"content-type": "multipart/form-data; boundary=b"}
    with httpx.Client(base_url=str(api.base_url), headers=headers, trust_env=False) as raw:
        for options in (
            {"json": {}},
            {"files": {"file": b"a"}},
            {"files": {"other": b"a"}, "data": {"purpose": "batch"}},
            {"content": b"no form", "headers": form},
        ):
            assert raw.post("files", **options).status_code == 400, options


def test_each_request_gets_one_line_in_one_of_two_files(api, colleague):
    names = [f"问 {number}\u2028" for number in range(40)]
    bad = request("hot", temperature=9), request("streamed", stream=True)
    batch = ended(
        api, submit(api, lines(*map(request, names), *bad, request("x", tenant="vision")))
    )
    assert (batch.status, batch.model, batch.usage.total_tokens) == ("completed", "echo", 280)
    assert batch.request_counts.to_dict() == {"total": 43, "completed": 40, "failed": 3}
    assert list(replies(api, batch).items()) == [(name, name) for name in names]
    failures = [row["response"] for row in rows(api, batch.error_file_id)]
    assert [each["status_code"] for each in failures] == [400, 400, 403]
    assert [each["body"]["error"]["param"] for each in failures[:2]] == ["temperature", "stream"]
    assert batch.id in [each.id for each in api.batches.list(limit=1)]
    assert not colleague.batches.list().data
    for reach in (colleague.batches.retrieve, colleague.batches.cancel):
        with pytest.raises(openai.NotFoundError):
            reach(batch.id)
    with pytest.raises(openai.NotFoundError):
        theirs = {"input_file_id": batch.input_file_id, "completion_window": "24h"}
        colleague.batches.create(endpoint=CHAT, **theirs)


def test_the_other_endpoints_run_in_batches_too(api, admin, provider):
    admin.models.add_remote("vectors", "any", base_url=provider.url, task="embedding")
    usage = {"prompt_tokens": 3}
    for path, body, answer in (
        ("responses", {"model": "echo", "input": "Hi"}, completion(content="Yes")),
        ("completions", {"model": "echo", "prompt": "Hi"}, completion(content="Yes")),
        ("embeddings", {"model": "vectors", "input": "Hi"}, {"data": [{"embedding": [1.0]}]}),
    ):
        provider.answer = answer | {"usage": usage}
        batch = ended(api, submit(api, lines({"custom_id": "a", "body": body}), f"/v1/{path}"))
        assert (batch.request_counts.completed, batch.usage.input_tokens) == (1, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_gives_the_same(api, encoding):
    text = "\r\n\r\n".join(lines(request("é"), request("b")).splitlines())
    assert replies(api, ended(api, submit(api, text.encode(encoding)))) == {"é": "é", "b": "b"}


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        ("\n", "empty_file", None),
        (lines(request("é")).encode("cp1252"), "invalid_file", None),
        (json.dumps(request("a"), indent=2), "invalid_json_line", 1),
        (json.dumps([request("a")], indent=2), "invalid_json_line", 1),
        (lines(request("a"), request("a")), "duplicate_custom_id", 2),
        (lines(request("a") | {"url": "/v1/embeddings"}), "url_mismatch", 1),
        ("\n" + lines(request("a", model="ecco")), "model_not_found", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_wrong_fails_before_any_request(api, provider, content, code, line):
    batch = ended(api, submit(api, content))
    assert (batch.status, batch.output_file_id, provider.heard) == ("failed", None, [])
    assert (batch.errors.data[0].code, batch.errors.data[0].line) == (code, line)


def test_a_providers_own_counts_do_not_disturb_a_batch(api, provider):
    provider.answer = completion(content="Yes") | {"usage": USAGE | {"input_tokens": None}}
    batch = ended(api, submit(api, lines(request("a"))))
    assert (batch.usage.input_tokens, batch.usage.output_tokens, len(provider.heard)) == (5, 2, 1)


def test_long_lines_take_turns_and_one_over_the_limit_fails(api, provider):
    def long(name, mebibytes):
        return request(name, messages=user("a" * mebibytes * 2**20))

    def noting_progress(body):
        answered.append(api.batches.list(limit=1).data[0].request_counts.completed)
        return 200, completion(content="Yes")

    answered, provider.answer = [], noting_progress
    batch = ended(api, submit(api, lines(long("a", 8), long("b", 8))))
    assert (batch.request_counts.completed, answered) == (2, [0, 1])
    batch = ended(api, submit(api, lines(request("a"), long("b", 16))))
    assert batch.errors.data[0].message == "Line 2 is over 16 MiB."


def test_a_busy_provider_is_asked_again(api, provider):
    statuses = iter([429, 500, 429])
    provider.answer = lambda body: (it, {}) if (it := next(statuses, 0)) else repeating(body)
    assert replies(api, ended(api, submit(api, lines(request("a"))))) == {"a": "a"}


def test_cancelling_keeps_what_was_answered(api, holding):
    batch = submit(api, lines(request("slow"), request("quick")))
    eventually(lambda: api.batches.retrieve(batch.id).request_counts.completed)
    with pytest.raises(openai.ConflictError, match="A batch is reading"):
        api.files.delete(batch.input_file_id)
    assert api.batches.cancel(batch.id).status == "cancelling"
    batch = ended(api, batch)
    assert (batch.status, replies(api, batch)) == ("cancelled", {"quick": "quick"})
    api.files.delete(batch.input_file_id)


def test_what_is_left_when_the_window_closes_is_listed_as_expired(api, holding):
    batch = ended(api, submit(api, lines(request("slow 1"), request("slow 2")), window="0.3s"))
    assert (batch.status, batch.output_file_id) == ("expired", None)
    assert [row["error"]["code"] for row in rows(api, batch.error_file_id)] == ["batch_expired"] * 2


def test_a_batch_gives_its_slot_to_somebody_who_waits_and_loses_nothing(
    api, admin, provider, holding
):
    job = {"kind": "serve", "model": "echo", "name": "one", "concurrency": 1, "max_queue": 0}
    ready(admin, admin.submit(job).id)
    batch = submit(api, lines(request("slow 1", model="one"), request("slow 2", model="one")))
    eventually(lambda: provider.heard)
    assert admin.chat("one", "Urgent").text == "Urgent"
    holding.let_go.set()
    assert replies(api, ended(api, batch)) == {"slow 1": "slow 1", "slow 2": "slow 2"}


def test_a_batch_survives_a_killed_server_and_repeats_nothing_stored(tmp_path, provider, holding):
    names = [f"{pace} {number}" for number in range(10) for pace in ("quick", "slow")]
    with servers.start(tmp_path) as server, server.client() as admin:
        admin.models.add_remote("echo", "any", base_url=provider.url)
        token = admin.tokens.create("default", "user").token
        with official(admin, token) as api:
            batch = submit(api, lines(*map(request, names)))
            eventually(lambda: api.batches.retrieve(batch.id).request_counts.completed == 10)
        server.process.kill()
        server.process.wait()
    holding.let_go.set()
    with servers.start(tmp_path) as server, server.client() as admin, official(admin, token) as api:
        assert replies(api, ended(api, batch)) == {name: name for name in names}
        asked = [body["messages"][0]["content"] for _, _, body in provider.heard]
        assert sorted(name for name in asked if "quick" in name) == names[::2]

        tenants = [{"name": "default", "storage": "1MB"}]
        admin.apply_cluster(servers.MIXED | {"tenants": tenants})
        api.files.create(file=("a", b"a" * 600_000), purpose="batch")
        with pytest.raises(openai.RateLimitError, match="stores 6"):
            api.files.create(file=("a", b"a" * 600_000), purpose="batch")
