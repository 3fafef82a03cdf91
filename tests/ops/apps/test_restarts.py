"""Runs outlive their server. It is one of its own, so it also has the manual's plug-in."""

import os
import threading
from collections import Counter

import pytest

from myriad import InvalidInput
from tests import plugins, servers
from tests.apps import app, ask, last_text
from tests.manual import examples
from tests.servers import eventually, logged


@pytest.fixture
def with_plugins(tmp_path, monkeypatch):
    block = examples("plugins.md", "python")[0]
    plugins.install(tmp_path / "site", "myriad.blocks", "redact", block, "Redact")
    plugins.install(tmp_path / "site", "myriad.blocks", "broken", "import nothing_here", "Block")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), os.pathsep)


def test_runs_resume_after_a_kill_and_a_stop_without_repeating_a_step(
    tmp_path, model, with_plugins
):
    may_finish = threading.Event()

    def reply(request):
        assert last_text(request) != "slow" or may_finish.wait(300)
        return last_text(request).upper()

    def asked():
        return Counter(map(last_text, model.heard))

    model.reply = reply
    halfway = app(
        "halfway",
        safe={"type": "redact", "text": "{{ text }}"},
        each={"type": "map", "over": ["{{ safe }}", "slow"], "blocks": {"said": ask("{{ item }}")}},
        joined=ask("{{ each | join(' and ') }}"),
    )
    guarded = app(
        "guarded",
        draft=ask(),
        check={"type": "approval", "question": "Send it?", "after": "draft"},
        sent=ask("{{ draft }} by {{ check.by }}"),
    )
    with servers.start(tmp_path, actors=1) as server, server.client() as client:
        model.register(client)
        with pytest.raises(InvalidInput, match=r"broken .* does not load: ModuleNotFoundError"):
            client.apps.deploy(app(only={"type": "broken"}))
        link = client.apps.deploy(halfway).url.partition("#")[2]
        client.apps.deploy(guarded)
        waiting = client.apps.run("guarded", text="letter")
        running = client.apps.start("halfway", text="pin 1234")
        eventually(lambda: any(s.output == "PIN ••••" for s in client.apps.trace(running.id).steps))
        eventually(lambda: asked()["slow"] == 1)
        server.process.kill()

    with servers.start(tmp_path, actors=1) as server, server.client():
        eventually(lambda: asked()["slow"] == 2)

    may_finish.set()
    with servers.start(tmp_path, actors=1) as server, server.client() as client:
        assert client.apps.get("halfway").url.endswith(link)
        assert client.apps.trace(waiting.id) == waiting
        client.apps.approve(waiting.id)
        assert client.apps.wait(waiting.id).output == "LETTER BY ADMIN"
        resumed = client.apps.wait(running.id)
    assert resumed.output == "PIN •••• AND SLOW"
    assert {text: count for text, count in asked().items() if count > 1} == {"slow": 3}
    assert resumed.usage.input_tokens == 3 * 5
    assert not logged(server, "run_crashed")
