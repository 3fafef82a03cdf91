from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tests.apps import scripted_model
from tests.ops.serving.callers import endpoint
from tests.servers import eventually

TRAINING = {"kind": "train", "model": "llama3-8b", "global_batch": 64, "seq_len": 1024}


def test_a_job_sleeps_at_zero_and_a_request_takes_chips_back_from_training(admin):
    """Its replicas stand for a provider, whose replies the test can hold back."""
    released = Event()
    fields = {"kind": "serve", "name": "sleepy", "model": "slow", "pool": "hopper", "priority": 1}
    fields |= {"concurrency": 1, "autoscale": {"max_replicas": 2, "idle": 1}}

    def training_runs():
        return admin.job(training.id).state == "running"

    with scripted_model() as model, ThreadPoolExecutor(4) as threads:
        model.register(admin, "slow")
        model.reply = lambda request: released.wait() and "Awake"
        serving = admin.submit(fields)
        training = admin.submit(TRAINING | {"pool": "hopper", "chips": 64, "steps": 10**9})
        # Training needs the whole pool, so it starts only once the one replica has gone.
        eventually(training_runs)
        assert admin.job(serving.id).state == "running"
        assert endpoint(admin, "sleepy").ready_replicas == 0

        replies = [threads.submit(admin.chat, "sleepy", "Hi") for _ in range(4)]
        try:
            eventually(lambda: endpoint(admin, "sleepy").running_requests == 2)
        finally:
            released.set()
        assert [reply.result().text for reply in replies] == ["Awake"] * 4
    assert admin.job(training.id).preemptions == 1

    eventually(training_runs)
    admin.cancel(serving.id)
    messages = [it.message for it in admin.watch(serving.id) if "Autoscaled" in it.message]
    counts = [int(message.split()[2]) for message in messages]
    assert (counts[:3], counts[-1]) == ([0, 1, 2], 0)
