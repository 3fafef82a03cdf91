"""Two replicas of a tiny model: hanging up, a full queue, updates, and killed processes."""

import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai
import psutil
import pytest

import myriad
from tests import servers
from tests.ops.serving.callers import START_S, endpoint, ready, used, user
from tests.real_models import tiny_chat_model
from tests.servers import eventually, logged

# It never writes its end token, and would take minutes.
ENDLESS = {"max_tokens": 60_000, "logit_bias": {2: -100}}
SEATS = 2


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each tray has an actor of its own, and each replica will have a tray."""
    cluster = {"pools": [{"name": "hopper", "system": "dgx-h100", "chips": 24}]}
    with servers.start(tmp_path_factory.mktemp("replicas"), cluster, actors=3) as started:
        yield started


@pytest.fixture(scope="module")
def folders(server, tmp_path_factory):
    import peft
    import transformers

    root = tmp_path_factory.mktemp("models")
    tiny_chat_model(root / "other", seed=1)
    config = transformers.AutoConfig.from_pretrained(tiny_chat_model(root / "tiny"))
    config.max_position_embeddings = 2**16
    config.save_pretrained(root / "tiny")
    for name, dora in (("tuned", False), ("dora", True)):
        base = transformers.AutoModelForCausalLM.from_pretrained(root / "tiny")
        lora = peft.LoraConfig(init_lora_weights=False, target_modules="all-linear", use_dora=dora)
        peft.get_peft_model(base, lora).save_pretrained(root / name)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def run(server):
    def run(*arguments, status=0):
        done = servers.myriad(server.home.root, *arguments)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def job_id(folders, admin, run):
    options = "--replicas=2", "--chips=8", "--concurrency=1", "--max-queue=2"
    job = json.loads(
        run("serve", folders / "tiny", "--name=m", *options, "--wait", "--json").stdout
    )
    assert job["ready_replicas"] == 2 and job["url"].endswith("/v1")
    return job["id"]


def ask(api, model="m", **options):
    options = {"temperature": 0, "max_tokens": 30} | options
    return api.chat.completions.create(model=model, messages=user("Hi"), **options)


def text(api, model="m"):
    return ask(api, model).choices[0].message.content


def load(admin):
    found = endpoint(admin, "m")
    return found.running_requests, found.waiting_requests


def workers(server):
    """The living ones, by tray."""
    started = logged(server, "worker_up")
    return {w["trays"][0]: psutil.Process(w["pid"]) for w in started if psutil.pid_exists(w["pid"])}


def are_idle(processes):
    def cpu_s():
        return sum(process.cpu_times().user for process in processes)

    before = cpu_s()
    time.sleep(0.5)
    return cpu_s() - before < 0.04


@contextmanager
def traffic(api):
    """Clients that keep every seat and the whole queue taken. None of their requests may fail."""
    texts, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            texts.append(text(api))

    def more(count=8):
        wanted = len(texts) + count
        eventually(
            lambda: len(texts) >= wanted or any(client.done() for client in clients), START_S
        )
        return texts

    with ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(keep_asking) for _ in range(4)]
        try:
            more()
            yield more
        finally:
            done.set()
    for client in clients:
        client.result()


@pytest.mark.parametrize("port", ["http", "grpc"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_stops_its_generation(api, admin, server, job_id, port, stream):
    requests, _, tokens = used(admin, "m")
    if stream:
        over_grpc = admin.chat("m", "Hi", stream=True, **ENDLESS)
        pieces = ask(api, stream=True, **ENDLESS) if port == "http" else over_grpc
        next(pieces)
        assert load(admin) == (1, 0)
        pieces.close()
    elif port == "http":
        with pytest.raises(openai.APITimeoutError):
            ask(api, timeout=1.5, **ENDLESS)
    else:
        with pytest.raises(myriad.DeadlineExceeded):
            admin.chat("m", "Hi", timeout_s=1.5, **ENDLESS)

    eventually(lambda: load(admin) == (0, 0) and are_idle(workers(server).values()), 10)
    now = used(admin, "m")
    assert now[0] == requests + 1 and tokens < now[2] < tokens + ENDLESS["max_tokens"]


def test_a_full_queue_answers_429_and_those_who_hang_up_leave_it(api, admin, job_id):
    running = [ask(api, stream=True, **ENDLESS) for _ in range(SEATS)]
    with ThreadPoolExecutor(2) as threads:
        impatient = threads.submit(ask, api, timeout=2)
        patient = threads.submit(ask, api)
        eventually(lambda: load(admin) == (SEATS, 2))
        with pytest.raises(openai.RateLimitError) as raised:
            ask(api, stream=True)
        assert raised.value.response.headers["retry-after"] == "1"
        with pytest.raises(myriad.Overloaded):
            admin.chat("m", "Hi")

        assert isinstance(impatient.exception(), openai.APITimeoutError)
        eventually(lambda: load(admin) == (SEATS, 1))
        for stream in running:
            stream.close()
        assert patient.result().usage.completion_tokens == 30


def test_adapters_change_and_roll_back_in_the_same_processes(
    api, admin, server, folders, run, job_id
):
    processes, plain = workers(server), text(api)
    tuned = f"extra={folders / 'tuned'}"
    with traffic(api) as more:
        run("serve", "tiny", "--name=m", "--adapter", tuned, "--wait")
        run("serve", "tuned", "--name=m", "--wait")
        updated = more()[-1]
        broken = run("serve", folders / "dora", "--base=tiny", "--name=m", "--wait", status=1)
        assert "Rolled back to tuned@1" in broken.stderr and "use_dora" in broken.stderr
        assert set(more()) == {plain, updated}
    assert plain != updated == text(api, "extra") == text(api)

    run("serve", "tiny", "--name=m", "--adapter", "extra=", "--wait")
    assert [model.id for model in api.models.list()] == ["m"] and text(api) == plain
    run("rollback", "m", "--wait")
    assert text(api) == text(api, "extra") == updated
    assert "--cpus cannot change" in run("serve", "tiny", "--name=m", "--cpus=2", status=2).stderr
    admin.update(job_id, serves={"model": "tiny", "adapters": {}})
    assert ready(admin, job_id).spec.adapters == {} and workers(server) == processes


def test_killing_a_worker_fails_only_the_stream_that_it_had_begun(api, admin, server, job_id):
    expected = text(api)
    streams = [ask(api, stream=True, **ENDLESS) for _ in range(SEATS)]
    lost = threading.Event()

    def outcome(stream):
        try:
            with stream:
                return next("carried on" for _ in stream if lost.is_set())
        except openai.APIError as error:
            lost.set()
            return error.code

    with ThreadPoolExecutor(4) as threads:
        queued = [threads.submit(text, api) for _ in range(2)]
        eventually(lambda: load(admin) == (SEATS, 2))
        next(iter(workers(server).values())).kill()
        assert sorted(threads.map(outcome, streams)) == ["carried on", "replica_lost"]
        assert [each.result() for each in queued] == [expected] * 2
    assert ready(admin, job_id).restarts == 1


def test_with_two_replicas_killing_ones_tray_fails_no_request(api, admin, server, job_id):
    job = ready(admin, job_id)
    actors = {line["trays"]: line["pid"] for line in logged(server, "tray_actor_up")}
    with traffic(api) as more:
        psutil.Process(actors[job.placement[-1].tray]).kill()
        eventually(lambda: admin.job(job_id).restarts > job.restarts)
        assert len(set(more())) == 1


def test_a_new_base_fails_nothing_even_with_one_replica(api, admin, folders, run, job_id):
    admin.update(job_id, replicas=1)
    before = text(api)
    with ThreadPoolExecutor(1) as thread:
        update = thread.submit(run, "serve", folders / "other", "--name=m", "--wait")
        texts = []
        while not update.done():
            texts.append(text(api))
        update.result()
    after = ask(api)
    assert after.system_fingerprint == "other@1"
    assert {before} <= set(texts) <= {before, after.choices[0].message.content} != {before}


def test_a_job_that_cannot_run_or_must_wait_says_so(admin, folders, run, api, job_id):
    rejected = run("serve", "tiny", "--name=big", "--chips=999", "--wait", status=1)
    assert "big is not served" in rejected.stderr and "rejected" in rejected.stderr
    waiting = admin.submit({"kind": "serve", "name": "later", "model": "tiny", "chips": 24})
    assert api.models.retrieve("later").id == "later"
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(ask, api, "later")
        eventually(lambda: endpoint(admin, "later").waiting_requests)
        admin.cancel(waiting.id)
        assert isinstance(held.exception(), openai.NotFoundError)
