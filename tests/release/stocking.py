"""Fills a home with one of everything that Myriad stores. A new kind of thing needs a line here."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from openai import OpenAI

from myriad_kernel.store import retention
from myriad_kernel.store.database import open_database
from tests.model_files import rows_file
from tests.ops.upkeep.homes import sql, write
from tests.real_training import small_gpt
from tests.release.tiny_models import save_chat_model, save_embedder
from tests.servers import eventually, gang

CLUSTER = {
    "pools": [
        {"name": "kunlun", "system": "kunlun-64", "chips": 128, "spares": 4},
        {"name": "hopper", "system": "dgx-h100", "chips": 64, "price_per_chip_hour": 2.5},
        {"name": "small", "system": "dgx-h200", "chips": 16},
    ],
    "tenants": [
        {"name": "default", "quota": 128},
        {"name": "research", "quota": {"hopper": 32}, "max_time_limit": "1000d"},
        {"name": "vision", "parent": "research", "quota": {"hopper": 32}, "limit": 64},
        {"name": "speech", "limit_per_user": 8, "monthly_budget": {"chip_hours": 1000}},
        {"name": "gone"},
    ],
    "policy": {"recovery_deadline": "300d"},
    "allow_commands": ["default"],
    "allow_hosts": ["127.0.0.1"],
    "time_zone": "Asia/Shanghai",
    # Or a later server would rightly forget it all.
    "keep_history": "36500d",
}
# Dates pass while a release lies in the repository.
FAR_OFF = "2900-01-01"
TRAINING = {"kind": "train", "model": "llama3-8b", "chips": 16, "global_batch": 32, "seq_len": 2048}
SIGNING = """
name: signing
tools: {own: {python: tools.py, env: {WORD: "${WORD}"}}}
blocks:
  greeting: {type: template, template: "Dear {{ text }},"}
  check: {type: approval, question: "Send {{ greeting }}?"}
  signed: {type: tool, tool: sign, after: [check], arguments: {text: "{{ greeting }}"}}
"""
TOOLS = '''
import os


def sign(text: str) -> str:
    """Sign a text."""
    return f"{text} {os.environ['WORD']}"
'''
SORTING = """
name: sorting
inputs: {words: [string]}
prices: {chat: {call_price: 1}}
blocks:
  found: {type: retrieve, knowledge: notes, query: "{{ words | join(' ') }}", limit: 1}
  told: {type: model, model: chat, prompt: Hi, sources: "{{ found }}", max_tokens: 2, retries: 1}
  size: {type: branch, cases: {many: "words | length > 1"}, otherwise: one}
  loud:
    type: map
    over: "{{ words }}"
    each: word
    blocks: {up: {type: template, template: "{{ word | upper }}"}}
output: {each: "{{ loud }}", size: "{{ size }}", told: "{{ told }}"}
"""
AGENT = {"model": "chat", "knowledge": ["notes"], "memory": 2, "max_tokens": 4}


def stock(lab, folder):
    """Returns the secrets of the tokens and the link that it makes."""
    admin = lab.client
    _jobs(admin, folder)
    _commands(admin, folder)
    _models(admin, folder)
    _gateway(admin, lab.server.home)
    _apps(admin, folder, lab.server.home)
    _holds_and_faults(admin)
    _teams(lab, folder)
    _unfinished_tuning(admin)
    _steps_on_a_machine(lab)
    return _tokens(lab.client) | {"link": lab.client.apps.get("signing").url.partition("#")[2]}


def set_ages(home):
    """Archives one job, and keeps the gateway's records from expiring. No server may be running."""
    engine = open_database(home.database)
    list(retention.archive(engine, [4]))
    engine.dispose()
    for table in ("stored_responses", "batches"):
        sql(home.database, f"UPDATE {table} SET expires_unix_s = expires_unix_s + 3e10")


def _jobs(admin, folder):
    program = {"files": [str(write(folder / "greet.sh", "echo $WORD"))], "env": {"WORD": "hello"}}
    simulated = {"simulate": True, "model": "llama3-8b", "chips": 1, "pool": "hopper"}
    for ending in (
        TRAINING | {"steps": 10, "layout": {"tp": 2}, "checkpoint_interval": "10m"},
        simulated | {"kind": "finetune", "global_batch": 8, "seq_len": 512, "steps": 10},
        simulated | {"kind": "serve", "duration": "1m"},
        gang(time_limit="1m"),
        gang(1024),
        {"kind": "command", "command": "sh greet.sh", "memory": "100MB"} | program,
    ):
        admin.wait(admin.submit(ending).id)
    admin.cancel(admin.submit(gang()).id)
    ranged = TRAINING | {"chips": {"min": 8, "max": 16}, "steps": 10, "deadline": FAR_OFF}
    admin.wait(admin.submit(ranged).id)
    endless = TRAINING | {"tokens": "1T"}
    for lasting in (
        endless | {"name": "struck", "pool": "kunlun", "elastic": True},
        endless | {"name": "halted", "pool": "small"},
        gang(32, tenant="vision", pool="hopper", segment=8, preemptible=False),
        gang(32, name="queued", pool="hopper", priority=-1),
        # It preempts the one before.
        endless | {"chips": 24, "pools": ["kunlun", "hopper"]},
    ):
        job = admin.submit(lasting)
        eventually(lambda job=job: admin.job(job.id).state == "running")


def _commands(admin, folder):
    admin.secrets.set("KEY", "opens")
    write(folder / "src/lib/word.txt", "kept")
    command = {"kind": "command", "pool": "kunlun", "memory": "100MB", "secrets": ["KEY"]}
    report = """echo "{\\"step\\": 1, \\"loss\\": $RATE}" >> $MYRIAD_REPORT_FILE"""
    script = f"mkdir -p out/empty; cp src/lib/word.txt out; ln -s word.txt out/link; {report}"
    swept = {"name": "swept", "command": script, "files": [str(folder / "src")]}
    first, _ = admin.submit(command | swept | {"sweep": {"RATE": ["0.1", "0.2"]}})
    failing = {"name": "retried", "command": "exit 3", "retries": 1, "after": [first.sweep]}
    with HTTPServer(("127.0.0.1", 0), _Listener) as listener:
        threading.Thread(target=listener.handle_request).start()
        failing |= {"resume_from": first.id, "webhook": f"http://127.0.0.1:{listener.server_port}"}
        failed = admin.wait(admin.submit(command | failing).id)
        eventually(lambda: admin.job(failed.id).webhook_result)
    assert (failed.exit_status, failed.retried) == (3, 1)


class _Listener(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()


def _steps_on_a_machine(lab):
    """Last, since real jobs that name no pool would wait for the machine once it has gone."""
    admin = lab.client
    now = admin.cluster().spec.model_dump(exclude_unset=True)
    real = {"name": "cores", "driver": "ray", "system": "cpu"}
    admin.apply_cluster(now | {"pools": [*now["pools"], real]})
    machine = lab.join("cpu01", "cores", "--cpus=1")
    eventually(lambda: any(p.name == "cores" and p.chips_free for p in admin.cluster().pools))
    line = '{\\"step\\": $n, \\"step_s\\": 0.4}'
    steps = f'for n in $(seq 100); do echo "{line}"; done >> $MYRIAD_REPORT_FILE'
    for _ in range(2):
        assert admin.wait(admin.submit(small_gpt(command=steps)).id).state == "succeeded"
    sleeper = admin.submit({"kind": "command", "command": "echo up; sleep 1000", "grace": 0})
    eventually(lambda: "up" in "".join(admin.logs(sleeper.id)))
    lab.stop_server()  # The job goes on, and its bill covers the outage.
    lab.start_server()
    lab.client.wait(lab.client.cancel(sleeper.id).id)
    machine.stop()


def _models(admin, folder):
    tuning = {"kind": "finetune", "name": "tuned", "steps": 4, "lora_rank": 2, "seq_len": 128}
    tuning["model"] = admin.models.add(save_chat_model(folder / "tiny")).reference
    tuning["data"] = admin.datasets.add(rows_file(folder / "rows.jsonl", 20)).reference
    assert admin.wait(admin.submit(tuning).id).state == "succeeded"
    admin.models.alias("tuned@1", "prod")
    # Nothing calls it.
    admin.models.add_remote("remote", "large", base_url="http://127.0.0.1:9/v1", api_key="none")
    serving = {"kind": "serve", "name": "chat", "model": "tiny", "adapters": {"tuned": "tuned"}}
    job = admin.submit(
        serving | {"priority": 1, "autoscale": {"min_replicas": 1, "max_replicas": 2}}
    )
    eventually(lambda: admin.job(job.id).ready_replicas)
    models = [{"name": "tuned", "trained_as": "small"}, {"name": "chat", "trained_as": "large"}]
    admin.routes.apply({"name": "desk", "models": models, "trained": str(folder / "route.json")})
    admin.chat("desk", "Hello", max_tokens=2)
    admin.models.merge("tuned@1", "merged")
    admin.models.evaluate(["chat"], "rows", rows=2, max_tokens=2)


def _gateway(admin, home):
    url, token = f"{admin.cluster().http_url}/v1", home.token_file.read_text().strip()
    body = {"model": "chat", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
    line = {"custom_id": "one", "method": "POST", "url": "/v1/chat/completions", "body": body}
    with OpenAI(base_url=url, api_key=token) as client:
        client.responses.create(model="chat", input="Hello", max_output_tokens=16)
        file = client.files.create(file=("asks.jsonl", json.dumps(line).encode()), purpose="batch")
        batch = client.batches.create(
            input_file_id=file.id, endpoint=line["url"], completion_window="24h"
        )
        eventually(lambda: client.batches.retrieve(batch.id).status == "completed")


def _apps(admin, folder, home):
    write(folder / "notes/leave.md", "# Leave\n\nStaff get 25 days.\n\n# 病假\n\n病假需要证明。\n")
    write(folder / "notes/offices.csv", "city,floor\nOslo,3\nLima,1\n")
    write(folder / "notes/broken.pdf", "Not a PDF.")
    admin.knowledge.add("notes", folder / "notes", embedder=str(save_embedder(folder / "embedder")))
    write(home.secrets_folder / "default/WORD", "bye")
    write(folder / "signing/tools.py", TOOLS)
    for text in (SIGNING.replace("Dear", "Hello"), SIGNING):
        admin.apps.deploy(write(folder / "signing/app.yaml", text))
    admin.apps.deploy({"name": "helper", "agents": {"helper": AGENT}})
    admin.apps.deploy(write(folder / "sorting.yaml", SORTING))
    admin.apps.run("sorting", words=["leave"])
    admin.apps.run("helper", {"text": "Leave?"}, conversation="first")
    for decide in (admin.apps.approve, admin.apps.reject):
        admin.apps.wait(decide(admin.apps.run("signing", text="customer").id).id)
    assert admin.apps.run("signing", text="reader").state == "waiting"


def _holds_and_faults(admin):
    (struck,) = (job for job in admin.jobs() if job.name == "struck")
    admin.hardware.inject_fault({"target": f"{struck.placement[0].tray}/card-1"})
    eventually(lambda: (now := admin.job(struck.id)).restarts and now.state == "running")
    admin.hardware.inject_fault({"target": "small/tray-0/card-0"})
    eventually(lambda: admin.jobs(state="recovering"))
    admin.holds.create({"targets": ["kunlun/tray-30"], "note": "firmware"})
    window = {"mode": "maintenance", "at": FAR_OFF, "duration": "2h"}
    admin.holds.create({"targets": ["kunlun/tray-31"], **window})


def _teams(lab, folder):
    admin = lab.client
    admin.reservations.create(
        {"tenant": "research", "pool": "hopper", "chips": 8, "at": FAR_OFF, "duration": "2d"}
    )
    made = admin.tokens.create("speech", "lead", name="laptop", user="speech-lead")
    with lab.server.client(token=made.token) as lead:
        lead.secrets.set("OWN", "mine", shared=False)
        lead.wait(lead.submit(gang(1, "1m", pool="kunlun")).id)
    admin.datasets.add(folder / "rows.jsonl", tenant="gone")
    now = admin.cluster().spec.model_dump(exclude_unset=True)
    tenants = [each for each in CLUSTER["tenants"] if each["name"] != "gone"]
    admin.apply_cluster(now | {"tenants": tenants}, confirm=True)
    assert admin.tenants.removed()


def _unfinished_tuning(admin):
    tuning = {
        "kind": "finetune",
        "name": "endless",
        "model": "tiny",
        "data": "rows",
        "seq_len": 128,
    }
    job = admin.submit(tuning | {"steps": 10**6, "checkpoint_steps": 10, "lora_rank": 2})
    eventually(lambda: any(each.step > 10 for each in admin.metrics(job.id)))


def _tokens(admin):
    made = {role: admin.tokens.create("vision", role, name=role) for role in ("user", "viewer")}
    admin.tokens.revoke(made["viewer"].id)
    return {"active": made["user"].token, "revoked": made["viewer"].token}
