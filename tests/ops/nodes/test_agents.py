"""A joined machine's agent: the sandbox, sessions and adoption, through Ray."""

import re

import httpx

from tests.ops.nodes.machines import Lab, all_gone
from tests.ops.server.commands import command, output, run
from tests.servers import asked, eventually

SERVING = "echo run $MYRIAD_RESTARTS; python -m http.server --bind 127.0.0.1 0"


def test_a_sandboxed_command_outlives_the_server_but_not_its_agent(tmp_path):
    with Lab(tmp_path) as lab:
        machine, client = lab.join("cpu01", "cores", "--cpus=1"), lab.client
        eventually(lambda: client.cluster().chips_free)
        job = client.submit(command(SERVING, pool="cores", setup="echo made > word"))
        port = int(eventually(lambda: re.search(r"port (\d+)", output(client, job)))[1])
        line = "cat $MYRIAD_SETUP/word; nproc; echo $PET_NPROC_PER_NODE; env | grep ^RAY_; "
        line += f"ls ..; ls {lab.server.home.root}; echo page > page"
        assert client.exec(job.id, line).stdout == b"made\n1\n1\njob\n"

        lab.server.process.kill()
        lab.stop_server()
        lab.start_server()
        client = lab.client
        with client.forward(job.id, port) as forwarded:
            url = f"http://127.0.0.1:{forwarded.port}/page"
            assert httpx.get(url, trust_env=False, timeout=120).text == "page\n"
        assert client.job(job.id).restarts == 0

        (server,) = (
            each
            for each, words in asked(machine.processes(), "cmdline").items()
            if words[1:3] == ["-m", "http.server"]
        )
        next(each for each in server.parents() if "Agent" in each.name()).kill()
        eventually(lambda: "run 1" in output(client, job))
        all_gone([server])
        assert output(client, job).count("Running the setup") == 1
        client.cancel(job.id)
        failed = run(client, "true", pool="cores", setup="exit 3")
        assert failed.reason.startswith("On node cpu01: Its setup exited with status 3")
