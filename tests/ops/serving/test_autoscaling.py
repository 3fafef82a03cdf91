from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tests.real_models import tiny_chat_model
from tests.servers import eventually

TRAINING = {"kind": "train", "model": "llama3-8b", "global_batch": 64, "seq_len": 1024}


def test_a_job_sleeps_at_zero_and_a_request_takes_chips_back_from_training(admin, tmp_path):
    model = str(tiny_chat_model(tmp_path / "tiny"))
    fields = {"kind": "serve", "name": "sleepy", "model": model, "pool": "hopper", "priority": 1}
    serving = admin.submit(fields | {"concurrency": 1, "autoscale": {"max_replicas": 2, "idle": 2}})
    training = admin.submit(TRAINING | {"pool": "hopper", "chips": 64, "steps": 10**9})

    def training_is(state):
        return admin.job(training.id).state == state

    def endpoint():
        return next(it for it in admin.endpoints() if it.name == "sleepy")

    # Training needs the whole pool, so it starts only once the one replica has gone.
    eventually(lambda: training_is("running"))
    assert (admin.job(serving.id).state, endpoint().ready_replicas) == ("running", 0)

    enough = Event()

    def keep_asking():
        texts = []
        while not (texts and enough.is_set()):
            texts.append(admin.chat("sleepy", "Hi", max_tokens=200, temperature=0).text)
        return texts

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(keep_asking) for _ in range(4)]
        try:
            eventually(lambda: endpoint().replicas == 2)
        finally:
            enough.set()
        assert all(all(caller.result()) for caller in callers)
    assert admin.job(training.id).preemptions == 1

    eventually(lambda: training_is("running"))
    admin.cancel(serving.id)
    messages = [it.message for it in admin.watch(serving.id) if "Autoscaled" in it.message]
    counts = [int(message.split()[2]) for message in messages]
    assert (counts[:3], counts[-1]) == ([0, 1, 2], 0)
