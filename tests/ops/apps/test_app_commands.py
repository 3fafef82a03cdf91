"""`myriad app`, the manual's example and the triage example, with a scripted model."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from myriad import MyriadError
from myriad.specs.apps import load_app
from myriad_ops.cli.app import build_app
from tests import servers
from tests.apps import call, last_text
from tests.endpoints import add_handbook, http, key_of, page_of
from tests.manual import ROOT, examples


@pytest.fixture
def cli(admin, server, monkeypatch):
    monkeypatch.setenv("MYRIAD_HOME", str(server.log.parent))

    def invoke(*arguments):
        given = ["app", *map(str, arguments)]
        return CliRunner().invoke(build_app("app"), given, catch_exceptions=False).stdout

    return invoke


def test_from_a_sentence_to_an_approved_run(cli, model, tmp_path):
    steps = [
        {"action": "classify", "instruction": "sort it", "words": ["bug", "idea"]},
        {"action": "ask_approval", "instruction": "", "words": []},
    ]
    outline = {"steps": steps, "for_each_line": True, "is_conversation": False}
    model.will_say(json.dumps(outline), "idea", "bug")
    cli("new", tmp_path / "sorter", "Sortiere Tickets", "--model=scripted", "--drafter=scripted")
    assert "/apps/default/sorter#key=" in cli("deploy", tmp_path / "sorter")

    first, second = (json.loads(cli("run", "sorter", "[b]x", "--json"))["id"] for _ in range(2))

    assert second in cli("runs", "sorter", "--state=waiting")
    assert "Is this right?" in cli("trace", first)
    assert cli("approve", first) == "idea\n"
    assert json.loads(cli("reject", second, "--json"))["state"] == "rejected"
    assert "[b]x" in cli("trace", second)
    assert "live" in cli("show", "sorter")
    assert "sorter" in cli("list")
    cli("delete", "sorter")
    assert "sorter" not in cli("list")


def test_inputs_of_several_types_and_a_failed_run(cli, tmp_path):
    share = {"type": "template", "template": "{{ code }}: {{ amounts | sum / people }}"}
    inputs = {"code": "string", "amounts": "list[number]", "people": "integer"}
    spec = {"name": "split", "inputs": inputs, "blocks": {"share": share}}
    cli("deploy", servers.write_yaml(tmp_path / "split.yaml", spec))
    given = "-i", "code=007", "-i", "amounts=[1, 2]", "-i"
    assert cli("run", "split", *given, "people=2") == "007: 1.5\n"
    with pytest.raises(MyriadError, match=r"(?s)division by zero.*myriad app trace"):
        cli("run", "split", *given, "people=0")


def test_a_terminal_cannot_hide_part_of_what_is_approved(cli, admin):
    asking = {"type": "approval", "question": "Pay {{ text }}?", "details": {"to": "{{ text }}"}}
    admin.apps.deploy({"name": "pay", "blocks": {"check": asking}})
    shown = cli("trace", admin.apps.run("pay", text="5\x1b[8m00\u202e").id)
    assert r"Pay 5\x1b[8m00\u202e?" in shown
    assert not {"\x1b", "\u202e"} & set(shown)


def test_an_input_that_is_left_out_leaves_a_tool_its_default(cli, tmp_path):
    (tmp_path / "tools.py").write_text(
        "def stay(days: int = 3, pet: str | None = 'cat'):\n    return [days, pet]"
    )
    arguments = {"days": "{{ days }}", "pet": None}
    spec = {
        "name": "stay",
        "inputs": {"days?": "integer"},
        "tools": {"own": {"python": "tools.py"}},
        "blocks": {"booked": {"type": "tool", "tool": "stay", "arguments": arguments}},
    }
    cli("deploy", servers.write_yaml(tmp_path / "app.yaml", spec))
    assert cli("run", "stay") == "[3, null]\n"


def test_the_real_command_names_the_line_of_a_mistake(admin, server, tmp_path):
    (tmp_path / "app.yaml").write_text(
        "name: typo\nblocks:\n  found:\n    type: retrieve\n    knowledge: nope\n    query: x\n"
    )
    result = servers.myriad(server.log.parent, "app", "deploy", tmp_path)
    assert result.returncode
    assert "app.yaml:5" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_manuals_builder_gives_its_yaml_and_runs(cli, admin, model):
    model.register(admin, "support")
    model.will_say('{"amount": 120, "reason": "broken"}')
    exec(examples("apps.md", "python")[0], names := {})
    assert names["refunds"].build().spec == yaml.safe_load(examples("apps.md", "yaml")[0])
    assert names["run"].output == "We have refunded 120."


def test_the_manuals_agent_shows_its_tools_and_asks_before_a_refund(cli, admin, model, tmp_path):
    model.register(admin, "chat")
    add_handbook(admin, tmp_path)
    (tmp_path / "shop.py").write_text(examples("agents.md", "python")[0])
    spec = examples("agents.md", "yaml")[0].replace("[docs]", "[handbook]")
    (tmp_path / "app.yaml").write_text(spec)

    shown = cli("deploy", tmp_path)

    assert "order_status, refund" in shown and "Agents ask a person before refund." in shown
    with http(page_of(desk := admin.apps.get("desk")), key_of(desk)) as guest:
        assert "refund" not in guest.get("info").text
    model.will_say(call("refund", number=7), "Paid back.")
    waiting = json.loads(cli("run", "desk", "Refund order 7", "--json"))
    with pytest.raises(MyriadError, match="`myriad app runs` lists their ids"):
        cli("approve", "desk")
    assert cli("approve", waiting["id"]).startswith("Paid back.")


def test_the_triage_example(admin, model):
    model.register(admin, "banking")
    admin.apps.deploy(ROOT / "examples/triage")
    model.will_say("reverted_card_payment?", "passcode_forgotten")

    assert admin.apps.run("triage", text="My payment came back").output == {
        "intent": "reverted_card_payment?",
        "team": "disputes",
        "reply": "Thank you. Our disputes team will answer within a day.",
    }
    waiting = admin.apps.run("triage", text="I forgot my code")
    admin.apps.reject(waiting.id)
    assert admin.apps.wait(waiting.id).output["reply"].startswith("Please call us")


def test_the_cluster_assistant_explains_its_tenants_jobs_alone(admin, model):
    source = load_app(ROOT / "examples/cluster-assistant")
    source.spec["agents"]["assistant"]["model"] = "scripted"
    admin.apps.deploy(source)
    first = admin.submit(servers.gang(128, pool="kunlun"))
    servers.eventually(lambda: admin.job(first.id).state == "running")
    mine = admin.submit(servers.gang(64, pool="kunlun", name="mine", preemptible=False))
    admin.submit(servers.gang(128, pool="kunlun", name="theirs", tenant="vision"))
    model.will_say(call("why_waiting"), "Be patient.", call("cancel_job", job_id=mine.id), "Done.")

    assert admin.apps.run("cluster-assistant", text="Why is my job waiting?").text == "Be patient."
    assert [request.get("tool_choice") for request in model.heard] == ["required", "none"]
    told = last_text(model.heard[-1])
    assert f"{mine.id} (mine) is waiting. " in told
    assert "needs 64 chips of pool kunlun, which has 0 free" in told
    assert "theirs" not in told

    run = admin.apps.run("cluster-assistant", text="Then cancel it.")
    assert (run.state, admin.job(mine.id).state) == ("waiting", "pending")
    admin.apps.wait(admin.apps.approve(run.id).id)
    assert admin.job(mine.id).state == "cancelled"

    source.spec["agents"]["assistant"]["max_steps"] = 3
    admin.apps.deploy(source)
    model.will_say(call("free_chips"), "None.")
    admin.apps.run("cluster-assistant", text="Are any chips free?")
    assert [each.get("tool_choice", "auto") for each in model.heard[-2:]] == ["required", "auto"]
