"""Real workers with a tiny model: hanging up, a full queue, updates, and killed processes."""

import asyncio
import json
import os
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import openai
import psutil
import pytest

import myriad
from tests import servers
from tests.manual import ROOT
from tests.ops.serving.callers import START_S, command, endpoint, ready, used, user
from tests.real_models import tiny_chat_model
from tests.servers import eventually, gang, logged
from tests.warm import forks

# It never writes its end token, and would take minutes.
ENDLESS = {"max_tokens": 60_000, "logit_bias": {2: -100}}
SEATS, TOKENS = 2, 8


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each tray has an actor of its own, and each replica will have a tray."""
    cluster = {"pools": [{"name": "hopper", "system": "dgx-h100", "chips": 24}]}
    with patch.dict(os.environ, forks.variables_for("ray_worker")):
        started = servers.start(tmp_path_factory.mktemp("replicas"), cluster, speed=1, actors=3)
    with started:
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
    return root


@pytest.fixture(scope="module")
def run(server):
    return partial(command, server)


@pytest.fixture(scope="module")
def job_id(folders, admin, run):
    options = "--replicas=2", "--chips=8", "--concurrency=1", "--max-queue=2"
    job = json.loads(run("serve", folders / "tiny", "--name=m", *options, "--wait", "--json"))
    assert job["ready_replicas"] == 2 and job["url"].endswith("/v1")
    return job["id"]


def ask(api, model="m", **options):
    options = {"temperature": 0, "max_tokens": TOKENS} | options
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


def kill_tray(server, tray):
    actors = {line["trays"]: line["pid"] for line in logged(server, "tray_actor_up")}
    psutil.Process(actors[tray]).kill()


def are_idle(processes):
    def cpu_s():
        return sum(process.cpu_times().user for process in processes)

    before = cpu_s()
    time.sleep(0.3)
    return cpu_s() - before < 0.02


@contextmanager
def asking_over_http(api):
    """An endless request, whose client hangs up at the end."""
    body = json.dumps({"model": "m", "messages": user("Hi"), **ENDLESS})
    with socket.create_connection((api.base_url.host, api.base_url.port)) as connection:
        connection.sendall(
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: {api.base_url.netloc.decode()}\r\n"
            f"Authorization: Bearer {api.api_key}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        yield


@contextmanager
def traffic(api):
    """As many clients as the seats and the queue hold. None of their requests may fail."""
    texts, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            texts.append(text(api))
            done.wait(0.1)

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


def test_a_dead_tray_and_a_preemption_lose_only_the_steps_since_a_checkpoint(
    admin, server, folders
):
    """It comes first, while the whole cluster is free. The job is too long ever to finish."""
    spec = {"kind": "finetune", "steps": 10**6, "checkpoint_steps": 5, "global_batch": 1}
    spec |= {"model": str(folders / "other"), "data": str(ROOT / "examples/support/train.jsonl")}
    job = admin.submit(spec | {"memory": "50MB"})  # That is only reserved, and is no cap.

    def steps():
        return [figures.step for figures in admin.metrics(job.id)]

    def resumed():
        return re.findall(r"Resuming after step (\d+)", "\n".join(admin.logs(job.id)))

    reached = eventually(lambda: steps()[12:], START_S)[-1]
    kill_tray(server, admin.job(job.id).placement[0].tray)
    eventually(lambda: admin.job(job.id).restarts and admin.job(job.id).state == "running")
    eventually(lambda: admin.cluster().chips_free == 23)  # The tray has a new actor.
    assert admin.wait(admin.submit(gang(24, "0.1s", priority=1)).id).state == "succeeded"

    assert int(eventually(resumed, START_S)[0]) >= reached - 5
    before = steps()
    eventually(lambda: len(steps()) > len(before), START_S)
    job = admin.cancel(job.id)
    assert (job.restarts, job.preemptions) == (1, 1)
    assert "\n".join(admin.logs(job.id)).count("Before tuning") == 1
    assert (all_steps := steps()) == list(range(len(all_steps)))

    with pytest.raises(myriad.InvalidInput, match="had global_batch: 1"):
        admin.submit(spec | {"resume_from": job.id, "global_batch": 2})
    job = admin.submit(spec | {"resume_from": job.id})
    assert int(eventually(resumed, START_S)[0]) >= all_steps[-1] - 5
    admin.cancel(job.id)


def test_replicas_that_cannot_load_fail_their_job_with_the_cause(admin, folders, run):
    shutil.copytree(folders / "tiny", folders / "broken")
    (folders / "broken/tokenizer.json").write_text('{"model": 1}')
    with pytest.raises(myriad.MyriadError, match=r"broken is not served: \S+ is failed.*load"):
        run("serve", folders / "broken", "--replicas=2", "--wait")
    assert admin.jobs()[-1].effective_time < 0.01


@pytest.mark.parametrize("port", ["http", "grpc"])
def test_closing_a_stream_stops_its_generation(api, admin, server, job_id, port):
    requests, _, tokens = used(admin, "m")
    over_grpc = admin.chat("m", "Hi", stream=True, **ENDLESS)
    pieces = ask(api, stream=True, **ENDLESS) if port == "http" else over_grpc
    next(pieces)
    assert load(admin) == (1, 0)
    pieces.close()

    eventually(lambda: load(admin) == (0, 0) and are_idle(workers(server).values()))
    now = used(admin, "m")
    assert now[0] == requests + 1 and tokens < now[2] < tokens + ENDLESS["max_tokens"]


def test_hanging_up_before_a_whole_reply_stops_it_too(api, admin, server, job_id):
    async def over_grpc():
        async with myriad.AsyncClient(admin.cluster().address, api.api_key) as client:
            asking = asyncio.create_task(client.chat("m", "Hi", **ENDLESS))
            await asyncio.to_thread(eventually, lambda: load(admin) == (2, 0))
            asking.cancel()
            await asyncio.to_thread(eventually, lambda: load(admin) == (1, 0))

    tokens = used(admin, "m")[2]
    with asking_over_http(api):
        asyncio.run(over_grpc())
    eventually(lambda: load(admin) == (0, 0) and are_idle(workers(server).values()))
    assert used(admin, "m")[2] < tokens + ENDLESS["max_tokens"]


def test_a_full_queue_answers_429_and_those_who_hang_up_leave_it(api, admin, job_id):
    running = [ask(api, stream=True, **ENDLESS) for _ in range(SEATS)]
    with ThreadPoolExecutor(1) as thread:
        patient = thread.submit(ask, api)
        with asking_over_http(api):
            eventually(lambda: load(admin) == (SEATS, 2))
            with pytest.raises(openai.RateLimitError) as raised:
                ask(api, stream=True)
            assert raised.value.response.headers["retry-after"] == "1"
            with pytest.raises(myriad.Overloaded):
                admin.chat("m", "Hi")

        eventually(lambda: load(admin) == (SEATS, 1))
        for stream in running:
            stream.close()
        assert patient.result().usage.completion_tokens == TOKENS


def test_adapters_change_and_roll_back_in_the_same_processes(
    api, admin, server, folders, run, job_id
):
    processes, plain = workers(server), text(api)
    tuned = f"extra={folders / 'tuned'}"
    with traffic(api) as more:
        run("serve", "tiny", "--name=m", "--adapter", tuned, "--wait")
        run("serve", "tuned", "--name=m", "--wait")
        updated = more()[-1]
        with pytest.raises(myriad.MyriadError, match=r"Rolled back to tuned@1.*use_dora"):
            run("serve", folders / "dora", "--base=tiny", "--name=m", "--wait")
        assert set(more()) == {plain, updated}
    assert plain != updated == text(api, "extra") == text(api)

    run("serve", "tiny", "--name=m", "--adapter", "extra=", "--wait")
    assert [model.id for model in api.models.list()] == ["m"] and text(api) == plain
    run("rollback", "m", "--wait")
    assert text(api) == text(api, "extra") == updated
    with pytest.raises(myriad.InvalidInput, match="--cpus cannot change"):
        run("serve", "tiny", "--name=m", "--cpus=2")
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
        (victim := next(iter(workers(server).values()))).kill()
        assert sorted(threads.map(outcome, streams)) == ["carried on", "replica_lost"]
        assert [each.result() for each in queued] == [expected] * 2
    assert ready(admin, job_id).restarts == 1
    logs = server.home.ray_folder / "scratch/session_latest/logs"
    eventually(lambda: logs.is_dir() and not any(logs.glob(f"*[-_]{victim.pid}.*")))


def test_with_two_replicas_killing_ones_tray_fails_no_request(api, admin, server, job_id):
    job = ready(admin, job_id)
    with traffic(api) as more:
        kill_tray(server, job.placement[-1].tray)
        eventually(lambda: admin.job(job_id).restarts > job.restarts)
        assert len(set(more())) == 1


def test_a_new_base_fails_nothing_even_with_one_replica(api, admin, folders, run, job_id):
    admin.update(job_id, replicas=1)
    before = text(api)
    with ThreadPoolExecutor(1) as thread:
        update = thread.submit(run, "serve", folders / "other", "--name=m", "--wait")
        texts = [text(api)]
        while not wait([update], 0.1).done:
            texts.append(text(api))
        update.result()
    after = ask(api)
    assert after.system_fingerprint == "other@1"
    assert set(texts) <= {before, after.choices[0].message.content} != {before}


def test_a_job_that_cannot_run_or_must_wait_says_so(admin, folders, run, api, job_id):
    with pytest.raises(myriad.MyriadError, match=r"big is not served: \S+ is rejected"):
        run("serve", "tiny", "--name=big", "--chips=999", "--wait")
    later = {"kind": "serve", "name": "later", "model": "tiny", "chips": 24}
    waiting = admin.submit(later | {"autoscale": {"max_replicas": 1}})  # So requests wait for long.
    assert api.models.retrieve("later").id == "later"
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(ask, api, "later")
        eventually(lambda: endpoint(admin, "later").waiting_requests)
        admin.cancel(waiting.id)
        assert isinstance(held.exception(), openai.NotFoundError)
