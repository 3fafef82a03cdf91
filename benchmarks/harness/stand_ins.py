"""Made-up files in the formats of the public ones, and tiny random models, for a quick run."""

import fcntl
import json
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from safetensors.numpy import load_file, save_file

from benchmarks.support import samples

_COMMIT = "0" * 40
_WORDS = [
    "wing",
    "flow",
    "shock",
    "heat",
    "layer",
    "plate",
    "speed",
    "drag",
    "lift",
    "nozzle",
    "cone",
    "wave",
    "jet",
    "skin",
    "gas",
]
_WORDS += [f"{word}{ending}" for word in _WORDS for ending in ("let", "tip", "box")]


def file(name: str, folder: Path) -> Path:
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(_FILES[name]()), "utf-8")
    return path


def model(hub_id: str, cache: Path) -> Path:
    """Under the real one's id, so that examples which name it run unchanged."""
    from tests.release.tiny_models import save_chat_model, save_embedder

    repository = cache / f"models--{hub_id.replace('/', '--')}"
    folder, reference = repository / "snapshots" / _COMMIT, repository / "refs/main"
    reference.parent.mkdir(parents=True, exist_ok=True)
    with (repository / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not reference.exists():
            is_chat = hub_id.endswith("-Instruct")
            (save_chat_model if is_chat else save_embedder)(folder)
            if is_chat:
                _fit_for_serving(folder)
            reference.write_text(_COMMIT)
    return folder


def _fit_for_serving(folder: Path) -> None:
    # Its tokens are bytes, so a prompt has many.
    config = json.loads((path := folder / "config.json").read_text())
    path.write_text(json.dumps(config | {"max_position_embeddings": 8192}))
    # llama.cpp needs a merge. This one replaces the byte 255, which UTF-8 never has.
    tokenizer = json.loads((path := folder / "tokenizer.json").read_text("utf-8"))
    pieces = tokenizer["model"]
    pieces["vocab"]["ab"], pieces["merges"] = pieces["vocab"].pop("ÿ"), [["a", "b"]]
    path.write_text(json.dumps(tokenizer))
    # It also refuses a reply that is not UTF-8, so only letters and digits are ever likeliest.
    weights = load_file(path := folder / "model.safetensors")
    others = [
        n for piece, n in pieces["vocab"].items() if not (piece.isascii() and piece.isalnum())
    ]
    weights["model.embed_tokens.weight"][others] = 0
    save_file(weights, path, {"format": "pt"})


def _json_lines(rows: Iterable[object]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


def _job_sizes() -> list[str]:
    return ["gpu_num,jobs,gpu_seconds\n", "24,1,2000000\n", "4096,1,200000000\n"]


def _layouts() -> Iterator[str]:
    yield "system,chips,model,seq_len,global_batch,micro_batch,tp,pp,dp,step_s\n"
    yield "dgx-a100-80g,64,llama2-13b,2048,2048,1,4,2,8,30\n"
    yield "dgx-a100-80g,64,llama2-70b,2048,2048,4,1,1,64,\n"


def _scores() -> Iterator[str]:
    yield "id,prompt,score:weak,score:strong\n"
    for n in range(300):
        yield f"{n},What is {n} {'cubed' if n % 2 else 'doubled'}?,{1 - n % 2},1\n"


def _tickets() -> Iterator[str]:
    labels = "exchange_rate", "passcode_forgotten"
    return _json_lines({"text": f"Ticket {n}", "label": labels[n % 2]} for n in range(16))


def _abstracts() -> Iterator[str]:
    draw = random.Random(0)
    texts = (" . ".join(" ".join(draw.sample(_WORDS, 6)) for _ in range(3)) for _ in range(30))
    return _json_lines({"id": str(n), "title": "A", "text": text} for n, text in enumerate(texts))


def _queries() -> Iterator[str]:
    return _json_lines({"text": " ".join(_WORDS[n::9]), "relevant": [str(n)]} for n in range(4))


def _function_calls() -> Iterator[str]:
    parameters = {"type": "dict", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
    return _json_lines(
        {
            "messages": [{"role": "user", "content": f"Turn lamp {n} on."}],
            "functions": [{"name": f"lamp.n{n}", "description": "A", "parameters": parameters}],
            "ground_truth": [{f"lamp.n{n}": {"on": [True]}}],
        }
        for n in range(8)
    )


_FILES: dict[str, Callable[[], Iterable[str]]] = {
    "philly.csv": lambda: samples.jobs_table(50),
    "kalos_job_sizes.csv": _job_sizes,
    "infinitehbd.json": lambda: samples.fault_trace(20),
    "aleph_alpha/runs.csv": _layouts,
    **dict.fromkeys(("azure_code.csv", "azure_conv.csv"), lambda: samples.requests_table(40)),
    **dict.fromkeys(("routing_mmlu.csv", "routing_gsm8k.csv"), _scores),
    **dict.fromkeys(("banking10_train.jsonl", "banking10_test.jsonl"), _tickets),
    "cranfield_docs.jsonl": _abstracts,
    "cranfield_queries.jsonl": _queries,
    "bfcl_simple_100.jsonl": _function_calls,
}
