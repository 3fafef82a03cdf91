"""`exec`, `forward` and the sandbox's fields, through a real server."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from myriad import AsyncClient, Conflict, InvalidInput, MyriadError, NotFound, PermissionDenied
from myriad.sbatch.allocation import SCRIPT_VARIABLE
from myriad_kernel.api.job_files import _chunk
from tests.model_files import model_folder, rows_file
from tests.ops.server.commands import command, output, run, started, write
from tests.servers import MIXED, eventually, gang, myriad

SERVING = "python -m http.server --bind 127.0.0.1 0"


def sleepers(admin, job, seconds):
    line = f"cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -c 'slee[p] {seconds}'"
    return int(admin.exec(job.id, line).stdout)


def test_a_program_runs_in_the_jobs_sandbox_and_gives_its_status(server, admin):
    job = started(admin, "echo mine$RANK > /tmp/note", env={"LR": "3"}, chips=16, pool="hopper")
    eventually(lambda: output(admin, job).count("up") == 2)
    line = f"cat /tmp/note; echo $LR >&2; cat {server.home.token_file} 2>/dev/null || exit 7"
    result = admin.exec(job.id, line, rank=1)
    assert (result.status, result.stdout, result.stderr) == (7, b"mine1\n", b"3\n")
    data = os.urandom(5 * 10**6)
    assert admin.exec(job.id, ["cat"], stdin=data).stdout == data
    assert admin.exec(job.id, "sleep 600 & echo left").stdout == b"left\n"
    assert [admin.exec(job.id, each).status for each in (["nonesuch"], "kill $$")] == [127, 143]
    done = myriad(server.home.root, "exec", job.id, "--", "sh", "-c", "echo é; exit 3")
    assert (done.returncode, done.stdout) == (3, "é\n")
    assert "left" not in output(admin, job)
    assert job.id in {each.subject for each in admin.audit.list() if each.action == "Exec"}


def test_a_program_ends_with_its_caller_or_with_the_job(server, admin):
    job = admin.submit(command("sleep 600", setup="sleep 0.3"))

    async def give_up():
        token = server.home.token_file.read_text().strip()
        async with AsyncClient(admin.cluster().address, token) as client:
            running = asyncio.create_task(client.exec(job.id, "trap '' HUP; sleep 77$((3+4))"))
            await asyncio.to_thread(eventually, lambda: sleepers(admin, job, 777))
            running.cancel()
            await asyncio.wait([running])

    asyncio.run(give_up())
    eventually(lambda: not sleepers(admin, job, 777))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(admin.exec, job.id, ["sleep", "888"])
        eventually(lambda: sleepers(admin, job, 888))
        admin.cancel(job.id)
        error = waiting.exception()
        assert isinstance(error, Conflict) or waiting.result().status == 143


def test_at_a_terminal_it_gets_one_with_its_size_and_its_keys(server, admin):
    job = started(admin, "true")
    keyboard, screen = os.openpty()
    termios.tcsetwinsize(screen, (31, 99))
    before, shown = termios.tcgetattr(screen), bytearray()

    def expect(text):
        while text.encode() not in shown:
            shown.extend(os.read(keyboard, 1000))

    line = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size; while :; do sleep 0.1; done"
    with subprocess.Popen(
        [sys.executable, "-m", "myriad_ops", "exec", job.id, "--", line],
        env=os.environ | {"MYRIAD_HOME": str(server.home.root)},
        stdin=screen,
        stdout=screen,
    ) as cli:
        expect("31 99\r")
        eventually(lambda: termios.tcgetattr(screen) != before)
        termios.tcsetwinsize(screen, (40, 120))
        cli.send_signal(signal.SIGWINCH)
        expect("40 120")
        os.write(keyboard, b"\x03")
        assert cli.wait() == 9
    assert termios.tcgetattr(screen) == before
    os.close(keyboard)
    os.close(screen)
    piped = admin.exec(job.id, "[ -t 0 ] && echo yes", terminal={"spares_stdout": True})
    assert piped.stdout == b"yes\n"


def test_a_forwarded_port_reaches_the_jobs_own_server_and_no_other(admin):
    job = admin.submit(command(f"head -c 3000000 /dev/zero > big; {SERVING}"))
    port = int(eventually(lambda: re.search(r"port (\d+)", output(admin, job)))[1])
    with admin.forward(job.id, port) as forwarded, ThreadPoolExecutor() as threads:
        url = f"http://127.0.0.1:{forwarded.port}/big"
        pages = threads.map(
            lambda _: httpx.get(url, trust_env=False, verify=False, timeout=120), range(3)
        )
        assert [page.content for page in pages] == [bytes(3_000_000)] * 3
    errors = []
    with (
        socket.create_server(("127.0.0.1", 0)) as another,
        admin.forward(job.id, another.getsockname()[1], on_error=errors.append) as forwarded,
        closing(socket.create_connection(("127.0.0.1", forwarded.port))) as connection,
    ):
        assert connection.recv(1) == b""
        assert [error.reason for error in errors] == ["NOT_LISTENING"] * 2
    with (
        pytest.raises(InvalidInput, match="Choose another"),
        admin.forward(job.id, 1, local_port=port),
    ):
        pass


def test_a_lead_gets_into_a_command_but_not_into_a_batch_script(server, admin):
    plain, script = (started(admin, "true", env={name: "x"}) for name in ("A", SCRIPT_VARIABLE))
    with server.client(token=admin.tokens.create("default", "lead").token) as lead:
        assert lead.exec(plain.id, "echo in").stdout == b"in\n"
        with pytest.raises(PermissionDenied, match="is a batch script"):
            lead.exec(script.id, "env")
    assert admin.exec(script.id, "echo in").stdout == b"in\n"
    for job in plain, script:
        admin.cancel(job.id)


def test_no_colleague_gets_in_and_its_owner_only_while_it_runs(server, admin):
    job = started(admin, "true")
    for tenant, role, error in (
        ("default", "viewer", PermissionDenied),
        ("default", "user", PermissionDenied),
        ("vision", "user", NotFound),
    ):
        with server.client(token=admin.tokens.create(tenant, role).token) as other:
            with pytest.raises(error):
                other.exec(job.id, "true")
            with pytest.raises(error), other.forward(job.id, 1):
                pass
    with pytest.raises(InvalidInput, match="has 1 rank"):
        admin.exec(job.id, "true", rank=1)
    with pytest.raises(Conflict, match="runs no command"):
        admin.exec(admin.submit(gang()).id, "true")
    admin.apply_cluster(MIXED)
    with pytest.raises(PermissionDenied, match="no longer"):
        admin.exec(job.id, "true")
    admin.cancel(job.id)
    with pytest.raises(Conflict, match="is cancelled"):
        admin.exec(job.id, "true")


def test_a_registered_data_set_and_model_are_mounted_and_kept_meanwhile(admin, tmp_path):
    rows = admin.datasets.add(rows_file(tmp_path / "mounted.jsonl"))
    model = admin.models.add(model_folder(tmp_path / "mounted"))
    mounts = [{"dataset": "mounted"}, {"model": "mounted", "at": "/m"}]
    job = started(admin, "grep -c messages /mnt/mounted.jsonl; ls /m", mounts=mounts)
    assert output(admin, job).startswith(f"{rows.rows}\nconfig.json\n")
    assert [each.dataset or each.model for each in job.spec.mounts] == [
        rows.reference,
        model.reference,
    ]
    with pytest.raises(MyriadError, match="use"):
        admin.datasets.delete(rows.reference)
    admin.cancel(job.id)
    eventually(lambda: admin.cluster().chips_free == 192)
    admin.datasets.delete(rows.reference)
    admin.models.delete(model.reference)
    with pytest.raises(NotFound):
        admin.submit(command("true", mounts=mounts))


def test_a_missing_mount_a_failed_setup_and_too_much_memory_are_each_named(admin, tmp_path):
    job = run(admin, "echo ran", mounts=str(tmp_path / "gone"), retries=1)
    assert (job.reason, output(admin, job)) == (
        f"Mounts: {tmp_path}/gone: No such file or directory.",
        "",
    )
    job = run(admin, "echo ran", setup="echo broken; exit 2")
    assert "Its setup exited with status 2" in job.reason and output(admin, job).endswith(
        "broken\n"
    )
    job = run(
        admin, ["python", "-c", "x = b'x' * 10**8; import time; time.sleep(600)"], memory="50MB"
    )
    assert "more than its 50 MB of memory" in job.reason


def test_the_default_memory_is_no_cap(admin):
    # Memory is measured every second.
    job = run(admin, ["python", "-c", "x = b'x' * 11 * 10**8; import time; time.sleep(2.5)"])
    assert (job.spec.memory, job.state) == (10**9, "succeeded")


def test_an_admin_allows_mounts_and_does_without_the_sandbox(server, admin):
    def change(*words):
        assert myriad(server.home.root, "cluster", *words).returncode == 0
        return admin.cluster().spec

    change("allow-commands", "vision", "--no-sandbox")
    assert run(admin, ["test", "-e", str(server.home.token_file)], tenant="vision").exit_status == 0
    assert run(admin, ["test", "-e", str(server.home.token_file)]).exit_status == 1
    added = change("allow-mount", "/srv/ours/", "--tenant=vision", "--writable").allow_mounts[-1]
    assert (added.path, added.tenants, added.writable) == ("/srv/ours", ("vision",), True)
    with server.client(token=admin.tokens.create("default", "user").token) as user:
        assert not re.search("ours|vision", user.cluster().spec.model_dump_json())
    assert change("allow-commands", "vision", "--revoke").allow_unsandboxed == ()


def test_a_pull_reads_nothing_through_a_folder_that_has_become_a_link(tmp_path):
    write(tmp_path, {"home/token": "secret", "job/own/token": "mine"})
    (tmp_path / "job/swapped").symlink_to(tmp_path / "home")
    assert _chunk(tmp_path / "job", "own/token", 0, 99).data == b"mine"
    assert _chunk(tmp_path / "job", "swapped/token", 0, 99).is_gone


def test_a_setup_that_names_too_much_is_refused_at_the_submit(admin, tmp_path):
    with (write(tmp_path / "code", {"small": "x"}) / "weights").open("wb") as file:
        file.truncate(64 * 10**6 + 1)
    spec = command("true", files=[str(tmp_path / "code")], setup="pip install ./code")
    before = len(admin.jobs())
    for validate_only in (True, False):
        with pytest.raises(InvalidInput, match="the files that it names exceed 64 MB"):
            admin.submit(spec, validate_only=validate_only)
    assert len(admin.jobs()) == before
    assert admin.submit(spec | {"setup": "cat code/small"}, validate_only=True).state == "pending"
