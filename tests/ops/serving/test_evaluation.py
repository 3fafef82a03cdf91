"""Evaluating, gating and labelling, with providers whose skill is known and one real model."""

import json
import threading

import pytest

import myriad
from tests.ops.serving.callers import command, ready
from tests.ops.serving.provider import completion
from tests.real_models import tiny_chat_model
from tests.servers import eventually

ROWS = 20
# How many of the rows each gets right.
SKILLS = {"weak": 10, "strong": 18, "other": 10}


def doubling(body):
    asked = body["messages"][-1]["content"]
    if body["model"] == "judge":
        case = json.loads(asked)
        is_right = case["reference"]["content"] in case["reply"]["content"].split()
        return 200, completion(content=json.dumps({"correct": is_right}))
    if "tools" in body:
        function = {"name": "double", "arguments": f'{{ "of": {min(int(asked), 1)} }}'}
        return 200, completion("tool_calls", tool_calls=[{"id": "c", "function": function}])
    answer = 2 * int(asked) if int(asked) < SKILLS[body["model"]] else "none"
    if "response_format" in body:
        return 200, completion(content=json.dumps({"label": "low" if int(asked) < 5 else "high"}))
    return 200, completion(content=f"It is {answer}" if body["model"] == "other" else f"{answer}.")


@pytest.fixture(scope="module", autouse=True)
def models(admin, echo):
    for name in (*SKILLS, "judge"):
        admin.models.add_remote(name, name, base_url=echo.url)


@pytest.fixture(autouse=True)
def provider(echo):
    echo.reset()
    echo.answer = doubling
    return echo


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "doubles.csv"
    path.write_text("prompt,completion\n" + "".join(f"{n},{2 * n}\n" for n in range(ROWS)))
    return path


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def evaluating_jobs(admin):
    return [job for job in admin.jobs() if job.name.startswith("evaluating-")]


def test_versions_are_compared_and_keep_their_results(server, admin, data):
    listed = command(server, "model", "evaluate", "weak", "strong", "--data", data, "--json")
    weak, strong = json.loads(listed)
    assert (weak["model"], weak["accuracy"], weak["difference"]) == ("weak@1", 0.5, None)
    assert (strong["accuracy"], strong["difference"]) == pytest.approx((0.9, 0.4))
    assert 0 < strong["difference_low"] < strong["accuracy_low"] < 0.9 < strong["accuracy_high"] < 1
    assert "+40.0%" in command(server, "model", "evaluate", "weak", "strong", "--data", data)
    (stored,) = admin.models.get("strong").evaluations
    assert (stored.data, stored.accuracy, stored.difference) == ("doubles@1", 0.9, None)
    assert "90.0% by exact, over 20 rows" in command(server, "model", "show", "strong")


def test_a_judge_sees_past_the_wording_and_a_sample_repeats(admin, data, provider):
    options = ({}, {"metric": "number"}, {"judge": "judge"})
    results = [admin.models.evaluate("other", data, **each)[0] for each in options]
    assert [each.accuracy for each in results] == [0, 0.5, 0.5]
    assert (results[2].metric, results[2].judge) == ("judge", "judge@1")
    provider.heard.clear()
    admin.models.evaluate(["weak", "strong"], data, rows=5)
    asked = [body["messages"][0]["content"] for _, _, body in provider.heard]
    assert len(asked) == 10 and set(asked[:5]) == set(asked[5:])


def test_calls_to_tools_are_compared_by_their_values(admin, tmp_path):
    def row(number):
        call = {"id": "a", "function": {"name": "double", "arguments": json.dumps({"of": number})}}
        turns = [
            {"role": "user", "content": str(number)},
            {"role": "assistant", "tool_calls": [call]},
        ]
        return {"messages": turns, "tools": [{"type": "function", "function": {"name": "double"}}]}

    path = write_rows(tmp_path / "calls.jsonl", map(row, range(4)))
    assert admin.models.evaluate("weak", path)[0].accuracy == 0.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metric": "loss"}, "loss needs weights"),
        ({"metric": "judge"}, "judge: missing"),
        ({"metric": "exakt"}, "exact"),
        ({"like": "absent"}, "no serving job answers"),
        ({"metric": "loss", "engine": "vllm"}, "only the builtin one"),
        ({"judge": "absent"}, "No model is registered"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_is_asked(admin, data, provider, options, words):
    with pytest.raises(myriad.MyriadError, match=words):
        admin.models.evaluate("weak", data, **options)
    assert not provider.heard


def test_a_providers_failure_is_an_error_and_not_a_low_score(admin, data, provider):
    provider.answer = lambda body: (401, {})
    with pytest.raises(myriad.MyriadError, match="refused the key"):
        admin.models.evaluate("judge", data)
    assert not admin.models.get("judge").evaluations


def test_a_gate_stops_a_worse_update(server, admin, data):
    job = ready(admin, admin.submit({"kind": "serve", "model": "weak", "name": "live"}).id)
    update = "--name=live", "--wait", f"--gate={data}"
    command(server, "serve", "strong", *update)
    with pytest.raises(myriad.Conflict, match=r"weak@1 is worse than strong@1 .* 50.0% against 90"):
        command(server, "serve", "weak", *update)
    assert admin.job(job.id).spec.model == "strong@1"
    command(server, "serve", "weak", *update, "--margin=0.4")
    assert admin.job(job.id).spec.model == "weak@1"


def test_a_gate_that_can_tell_nothing_lets_nothing_through(admin, data):
    with pytest.raises(myriad.Conflict, match="cannot tell them apart"):
        admin.models.require_no_worse("other", "other", data)


def test_giving_up_ends_the_job_that_it_started(admin, data, provider):
    admin.models.add_remote("moved", "weak", base_url=provider.url)
    admin.models.add_remote("moved", "strong", base_url=provider.url)
    let_go = threading.Event()
    provider.answer = lambda body: let_go.wait(180) and doubling(body)

    def give_up(run):
        if run.step == "Asking moved@1":
            with pytest.raises(myriad.Conflict, match="evaluation uses"):
                admin.datasets.delete("doubles@1")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        admin.models.evaluate("moved@1", data, watch=give_up)
    let_go.set()
    assert [job.state for job in evaluating_jobs(admin)] == ["cancelled"]


def test_a_real_models_loss_is_that_of_plain_transformers(admin, data, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = tiny_chat_model(tmp_path / "tiny")
    (result,) = admin.models.evaluate(folder, data, metric="loss")
    model, tokenizer = (it.from_pretrained(folder) for it in (AutoModelForCausalLM, AutoTokenizer))
    losses = []
    for number in range(ROWS):
        turn = [{"role": "user", "content": str(number)}]
        prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
        reply = [
            *tokenizer.encode(str(2 * number), add_special_tokens=False),
            tokenizer.eos_token_id,
        ]
        logits = model(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
        losses += (-logits.log_softmax(-1)[range(len(reply)), reply]).tolist()
    assert result.loss == pytest.approx(sum(losses) / len(losses), rel=1e-4)
    assert result.loss_low < result.loss < result.loss_high and result.accuracy is None
    eventually(lambda: all(job.state.ended for job in evaluating_jobs(admin)))


def test_labelled_rows_are_marked_and_a_second_run_pays_only_for_the_rest(
    server, admin, provider, tmp_path
):
    (prompts := tmp_path / "prompts.csv").write_text("Prompt\r\n1\r\n\r\n2\r\n2\r\n3\r\n")
    out = tmp_path / "taught.jsonl"
    labelling = (
        "dataset",
        "label",
        prompts,
        "--model=strong",
        "--out",
        out,
        "--instructions=Double.",
    )
    provider.answer = lambda body: (
        (200, completion("length", content="6")) if "3" in str(body) else doubling(body)
    )
    assert "3 model-labelled rows" in command(server, *labelling)
    assert provider.heard[0][2]["messages"][0] == {"role": "system", "content": "Double."}
    provider.answer, provider.heard = doubling, []
    assert "4 model-labelled rows" in command(server, *labelling)
    assert len(provider.heard) == 1
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert [[it["content"] for it in row["messages"]] for row in rows][2:] == [
        ["2", "4."],
        ["3", "6."],
    ]
    version = admin.datasets.add(out)
    assert (version.labelled_by, version.unused_columns) == (("strong@1",), ())
    assert admin.models.evaluate("weak", "taught")[0].labelled_by == ("strong@1",)
    prompts.with_suffix(".txt").write_bytes(prompts.read_bytes())
    for model, file in (("weak", out), ("strong", prompts.with_suffix(".txt"))):
        with pytest.raises(myriad.InvalidInput, match="Choose another file"):
            admin.datasets.label(prompts, model, file)


def test_labelling_goes_on_only_with_the_settings_that_it_began_with(
    admin, provider, data, tmp_path
):
    out, first = tmp_path / "out.jsonl", {"instructions": "Sort.", "labels": ["low", "high"]}
    admin.datasets.label(data, "strong", out, **first)
    out.write_text(begun := "".join(out.read_text().splitlines(keepends=True)[:3]))
    provider.heard = []
    for change in ({"instructions": "Guess."}, {"instructions": None}, {"labels": ["low", "mid"]}):
        with pytest.raises(myriad.InvalidInput, match="have changed"):
            admin.datasets.label(data, "strong", out, **first | change)
    (resaved := tmp_path / "resaved.jsonl").write_text(begun, "utf-16")
    for file, change in ((resaved, {}), (tmp_path / "a.csv", {}), (out, {"labels": ["low,high"]})):
        with pytest.raises(myriad.InvalidInput):
            admin.datasets.label(data, "strong", file, **first | change)
    assert (out.read_text(), provider.heard) == (begun, [])
    same = first | {"labels": ["high", "low"], "max_tokens": 900}
    assert admin.datasets.label(data, "strong", out, **same).rows == ROWS


def test_labelling_leaves_out_a_long_prompt_only_if_no_reply_fits(admin, provider, data, tmp_path):
    def nearly_full(body):
        if "max_tokens" in body or body["messages"][-1]["content"] == "3":
            return 400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}}
        return doubling(body)

    provider.answer = nearly_full
    done = admin.datasets.label(data, "strong", tmp_path / "out.jsonl")
    assert (done.rows, done.left_out) == (ROWS - 1, 1)


def test_labelling_stops_when_its_model_is_updated(admin, provider, tmp_path):
    def register(model):
        admin.models.add_remote("changing", model, base_url=provider.url)

    register("weak")
    prompts = write_rows(tmp_path / "many.jsonl", [{"prompt": str(n)} for n in range(80)])
    with pytest.raises(myriad.Conflict, match="was updated to changing@2"):
        admin.datasets.label(
            prompts,
            "changing",
            out := tmp_path / "out.jsonl",
            watch=lambda state: state.rows == 1 and register("strong"),
        )
    assert admin.datasets.add(out).labelled_by == ("changing@1",)


def test_labelling_keeps_what_was_paid_for_and_goes_on_in_an_edited_file(
    admin, provider, data, tmp_path
):
    def failing_first(body):
        if body["messages"][-1]["content"] != "0":
            return doubling(body)
        eventually(lambda: len(provider.heard) >= ROWS)
        return 400, {}

    provider.answer, out = failing_first, tmp_path / "out.jsonl"
    with pytest.raises(myriad.MyriadError):
        admin.datasets.label(data, "strong", out)
    out.write_text(out.read_text().rstrip())
    provider.answer, provider.heard = doubling, []
    assert (admin.datasets.label(data, "strong", out).rows, len(provider.heard)) == (ROWS, 1)
    assert len(list(map(json.loads, out.read_text().splitlines()))) == ROWS


def test_labels_replace_the_replies_that_rows_had(admin, data, tmp_path):
    turns = [{"from": "human", "value": "7"}, {"from": "gpt", "value": "old"}]
    chats = write_rows(
        tmp_path / "chats.jsonl", [{"conversations": turns}, {"conversations": turns[:1]}]
    )
    for source, expected in ((data, ["low"] * 5 + ["high"] * 15), (chats, ["high"] * 2)):
        out = tmp_path / f"{source.stem}-labelled.jsonl"
        admin.datasets.label(source, "strong", out, labels=["low", "high"])
        rows = [json.loads(line)["messages"] for line in out.read_text().splitlines()]
        assert [reply["content"] for _, reply in rows] == expected
