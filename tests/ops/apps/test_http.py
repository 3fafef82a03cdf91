"""An app's runs over HTTP, for the holders of tokens and of its link."""

import threading

import pytest

from tests.apps import app, ask
from tests.endpoints import APPROVED, events, http, key_of, page_of, pausing, token
from tests.servers import eventually


@pytest.fixture(scope="module")
def parrot(admin):
    return admin.apps.deploy(app("parrot", answer=ask(memory=5)))


@pytest.fixture(scope="module")
def user_token(admin):
    return token(admin, "user", name="ada")


@pytest.fixture
def user(parrot, user_token):
    with http(page_of(parrot), user_token) as client:
        yield client


@pytest.fixture
def guest(parrot):
    with http(page_of(parrot), key_of(parrot)) as client:
        yield client


def start(client, text="hi", **options):
    return client.post("runs", json={"inputs": {"text": text}, **options})


def test_a_post_runs_the_app_and_returns_the_run(user, model):
    run = start(user).json()

    assert (run["state"], run["output"]) == ("succeeded", "You said: hi")
    assert [step["path"] for step in run["steps"]] == ["answer"]
    assert user.get(f"runs/{run['id']}").json() == run
    assert user.get("info").json()["chat_input"] == "text"


@pytest.mark.parametrize(
    "body", [b'{"inputs": "hi"}', b'\xef\xbb\xbf {"Inputs": {"text": "hi"}}\r\n']
)
def test_a_body_as_people_type_it(user, model, body):
    assert user.post("runs", content=body).json()["output"] == "You said: hi"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"text=hi", 400, "not JSON"),
        (b"\xff\xfe", 400, "not JSON"),
        (b"[" * 10_000, 400, "not JSON"),
        (b'{"inputs": {"text": NaN}}', 400, "not JSON"),
        (b"", 400, "needs the input 'text'"),
        (b'{"text": "hi"}', 400, "under `inputs`"),
        (b'{"inputs": {"txet": "hi"}}', 400, "'text'"),
        (b'{"inputs": {"text": 3}}', 400, "text"),
        (b'{"inputs": [1]}', 400, "inputs"),
        (b'{"inputs": "%b"}' % (b"x" * 2**20), 400, "1 MiB"),
        (b" " * (2 * 2**20 + 1), 413, "at most"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_is_refused_and_runs_nothing(user, model, body, status, words):
    response = user.post("runs", content=body)

    assert response.status_code == status and words in response.json()["error"]["message"]
    assert not model.heard


def test_a_stream_that_is_lost_can_be_followed_again(guest, model):
    model.reply = pausing("One", " two", go_on := threading.Event())

    with guest.stream("POST", "runs", json={"inputs": "hi", "stream": True}) as response:
        stream = events(response)
        run_id = next(stream)["id"]
        assert next(event["text"] for event in stream if "text" in event) == "One"
    with guest.stream("GET", f"runs/{run_id}/events") as response:
        go_on.set()
        again = list(events(response))

    assert "".join(event.get("text", "") for event in again) == "One two"
    assert again[-1]["run"]["output"] == "One two"


def test_a_run_that_is_not_waited_for_can_be_cancelled(guest, model):
    model.reply = pausing("One", " two", go_on := threading.Event())

    started = start(guest, wait=False)
    eventually(lambda: model.heard)

    assert (started.status_code, started.json()["state"]) == (202, "running")
    assert guest.post(f"runs/{started.json()['id']}/cancel").json()["state"] == "cancelled"
    go_on.set()


def test_a_conversation_is_remembered_and_a_repeated_request_runs_once(user, model):
    first = start(user, "one", conversation="c", request_id="r").json()
    assert start(user, "one", conversation="c", request_id="r").json() == first
    start(user, "two", conversation="c")

    heard = [[message["content"] for message in each["messages"]] for each in model.heard]
    assert heard == [["one"], ["one", "You said: one", "two"]]


@pytest.mark.parametrize(("approve", "state"), [(True, "succeeded"), (False, "rejected")])
def test_a_token_decides_what_a_link_has_asked(admin, user_token, approve, state):
    deployed = admin.apps.deploy(APPROVED)
    url = page_of(deployed)
    with http(url, key_of(deployed)) as guest, http(url, user_token) as user:
        run = f"runs/{start(guest, 'it').json()['id']}"
        (waiting,) = user.get("runs", params={"state": "waiting"}).json()["runs"]
        assert run.endswith(waiting["id"])
        assert guest.post(f"{run}/decide", json={"approve": True}).status_code == 403
        assert user.post(f"{run}/decide", json={"approve": "no"}).status_code == 400

        with guest.stream("GET", f"{run}/events") as response:
            assert user.post(f"{run}/decide", json={"approve": approve}).status_code == 200
            ended = list(events(response))[-1]["run"]

        assert user.post(f"{run}/decide", json={"approve": True}).status_code == 409
    assert ended["state"] == state
    assert ended["output"] == ("Sent it, as ada allowed." if approve else None)


def test_runs_are_listed_in_pages_with_the_newest_first(admin, user_token):
    deployed = admin.apps.deploy(app("many", same={"type": "template", "template": "{{ text }}"}))
    with http(page_of(deployed), user_token) as user:
        ids = [start(user).json()["id"] for _ in range(21)]
        first = user.get("runs").json()
        last = user.get("runs", params={"page_token": first["next_page_token"]}).json()

    assert [run["id"] for run in first["runs"] + last["runs"]] == ids[::-1]
    assert not last["next_page_token"]


def test_a_link_shows_answers_and_none_of_the_workings(user, guest, model):
    model.reply = lambda request: 400

    with guest.stream("POST", "runs", json={"inputs": "hi", "stream": True}) as response:
        streamed = list(events(response))

    run = streamed[-1]["run"]
    assert (run["state"], run["steps"]) == ("failed", [])
    assert "script says" not in str(streamed) and "scripted" not in guest.get("info").text
    assert "As the script says" in user.get(f"runs/{run['id']}").json()["reason"]


def test_a_link_opens_one_app_and_nothing_else(admin, parrot, user, guest, model):
    other, server = page_of(admin.apps.deploy(app("other"))), admin.cluster().http_url
    names = {"conversation": "c" * 16, "request_id": "r" * 16}
    users_run = start(user, "private", **names).json()["id"]

    own = start(guest, **names).json()

    assert own["id"] != users_run and "private" not in str(model.heard[-1])
    for method, url, status in [
        ("GET", f"runs/{users_run}", 404),
        ("GET", f"runs/{users_run}/events", 404),
        ("POST", f"runs/{users_run}/cancel", 404),
        ("GET", "runs", 403),
        ("GET", f"{other}/info", 404),
        ("POST", f"{other}/runs", 404),
        ("GET", f"{other}/runs/{own['id']}", 404),
        ("GET", f"{server}/v1/models", 403),
    ]:
        assert guest.request(method, url).status_code == status, url


@pytest.mark.parametrize("field", ["conversation", "request_id"])
def test_holders_of_a_link_cannot_meet_under_a_short_name(guest, model, field):
    refused = start(guest, "private", **{field: "1"})
    assert (refused.status_code, model.heard) == (400, [])
    assert refused.json()["error"]["message"].startswith(f"{field}: with a link, use a random")


def test_who_else_is_turned_away(admin, parrot):
    replaced = admin.apps.deploy(app("relinked"))
    admin.apps.reset_link("relinked")
    for deployed, key, status in [
        (replaced, key_of(replaced), 401),
        (parrot, "wrong", 401),
        (parrot, token(admin, "viewer"), 403),
        (parrot, token(admin, "user", "vision"), 403),
    ]:
        with http(page_of(deployed), key) as client:
            assert start(client).status_code == status


def test_a_viewer_does_not_get_the_link(admin, parrot):
    with http(page_of(parrot), token(admin, "viewer")) as viewer:
        assert viewer.get("info").json()["url"] == page_of(parrot)


def test_the_page_does_not_tell_which_apps_there_are(parrot):
    with http(page_of(parrot), "none") as anyone:
        real, unreal = anyone.get(page_of(parrot)), anyone.get(f"{page_of(parrot)}-not")
    assert (real.status_code, real.content) == (200, unreal.content)
