"""Fills a home with one of everything that Myriad stores. A new kind of thing needs a line here."""

from tests.model_files import rows_file
from tests.ops.upkeep.homes import write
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
        {"name": "vision", "quota": {"hopper": 32}, "limit": 64},
    ],
    "policy": {"recovery_deadline": "300d"},
    "allow_commands": ["default"],
    # Or a later server would rightly forget it all.
    "keep_history": "36500d",
}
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


def stock(server, folder):
    """Returns the secrets of the tokens and the link that it makes."""
    with server.client() as admin:
        _jobs(admin, folder)
        _models(admin, folder)
        _apps(admin, folder, server.home)
        _holds_and_faults(admin)
        _unfinished_tuning(admin)
        return _tokens(admin) | {"link": admin.apps.get("signing").url.partition("#")[2]}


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
    window = {"mode": "maintenance", "starts_in": "300d", "duration": "2h"}
    admin.holds.create({"targets": ["kunlun/tray-31"], **window})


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
