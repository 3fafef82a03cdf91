"""Fine-tunes that run in the test's own process, admitted as the server would."""

import json
from types import SimpleNamespace

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ModelFiles, ResolvedDataset, ResolvedModel
from myriad_modelbuilder.models.tuning.messages import LogLine, StepMeasured, TuningRequest
from myriad_modelbuilder.models.tuning.runner import TuningRunner

PETS = "cat dog owl fox hen ant bee elk yak eel ram cod".split()  # noqa: SIM905


def chat(*texts):
    roles = "user", "assistant"
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


ROWS = [chat(f"Is my {pet} well?", "yes" if n % 2 else "not today") for n, pet in enumerate(PETS)]


# Which answer is better depends on the question, so no answer is preferred throughout.
PAIRS = [
    {"messages": chat(f"My {pet} is {state}", good), "rejected": chat("", bad)[1]}
    for pet in PETS
    for state, good, bad in (("well", "no", "yes"), ("sick sick sick", "yes", "no"))
]


def dataset(path, rows):
    rows = [row if isinstance(row, dict) else {"messages": row} for row in rows]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ResolvedDataset(f"{path.stem}@1", path, len(rows), has_pairs="rejected" in rows[0])


def local(base, adapter=None):
    return ResolvedModel(
        "tiny@1", "chat", "tiny@1", 1_600_000, 2048, ModelFiles(base, adapter), None
    )


def admit(model, data, eval_data=None, **fields):
    datasets = {"data": data, "eval": eval_data}
    registry = SimpleNamespace(
        model=lambda *_: model,
        dataset=lambda _, name: datasets[name],
        remote_models=lambda _: ["far"],
    )
    spec = FinetuneSpec(model="tiny", data="data", eval_data=eval_data and "eval", **fields)
    return TuningRunner(registry).admit("default", spec, None)


def order(folder, base, rows=ROWS, eval_rows=None, adapter=None, measured_step=None, **fields):
    folder.mkdir(exist_ok=True)
    model, data = local(base, adapter), dataset(folder / "data.jsonl", rows)
    eval_data = dataset(folder / "eval.jsonl", eval_rows) if eval_rows else None
    spec = admit(model, data, eval_data, **fields)
    return TuningRequest(spec, model, data, eval_data, folder, measured_step)


def measured(events, name):
    figures = (event for event in events if isinstance(event, StepMeasured))
    return {event.step: event.values[name] for event in figures if name in event.values}


def log(events):
    return "\n".join(event.line for event in events if isinstance(event, LogLine))
