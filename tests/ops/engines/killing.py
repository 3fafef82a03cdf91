"""What must hold on every driver when an engine is killed."""

from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.ops.serving.callers import endpoint
from tests.servers import asked, eventually

REQUESTS = 6


def engines_under(pid, word):
    """The descendants that have this among the first words of their commands."""
    commands = asked(psutil.Process(pid).children(recursive=True), "cmdline")
    return [process for process, command in commands.items() if word in command[:2]]


def replies_across_a_kill(client, name, engines, prompt="Hi"):
    """Some are with the engines when those die, and the rest are in the queue."""

    def ask(number):
        if number % 2:
            return "".join(client.chat(name, prompt, stream=True, temperature=0))
        return client.chat(name, prompt, temperature=0).text

    def held():
        return (now := endpoint(client, name)).running_requests + now.waiting_requests

    assert engines
    for engine in engines:
        engine.suspend()
    with ThreadPoolExecutor(REQUESTS) as threads:
        try:
            replies = threads.map(ask, range(REQUESTS))
            eventually(lambda: held() == REQUESTS)
        finally:
            for engine in engines:
                engine.kill()
        return list(replies)
