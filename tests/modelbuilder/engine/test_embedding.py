import asyncio
import json

import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch.nn.functional import normalize

from myriad.errors import InvalidInput
from myriad_modelbuilder.models.serving.engine.encoder import Encoder
from myriad_modelbuilder.models.serving.engine.worker import ServingWorker
from tests.modelbuilder.engine.talking import answer, ask
from tests.real_models import EMBEDDING, hub_folder

TEXTS = ["Where is my card?", "", "My card has not come yet.", "Lava flows. " * 200, "Grüße"]


@pytest.fixture(scope="module")
def embedder():
    return ServingWorker(hub_folder(EMBEDDING), "embedding", 4)


@pytest.fixture(scope="module")
def states():
    """Each text's token states, by plain transformers, one text at a time."""
    folder = hub_folder(EMBEDDING)
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = [tokenizer(t, truncation=True, max_length=256, return_tensors="pt") for t in TEXTS]
    with torch.no_grad():
        return [model(**one).last_hidden_state[0] for one in inputs]


def test_vectors_equal_the_reference_pooling(embedder, states):
    got = asyncio.run(embedder.embed(TEXTS))

    expected = normalize(torch.stack([tokens.mean(0) for tokens in states]))
    torch.testing.assert_close(torch.tensor(got.vectors), expected, atol=1e-5, rtol=0)
    assert got.usage.input_tokens == sum(map(len, states))
    assert got.usage.cpu_s > 0


def test_concurrent_calls_share_batches_and_survive_a_hang_up(embedder, monkeypatch):
    sizes, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder, "encode", lambda self, rows: sizes.append(len(rows)) or encode(self, rows)
    )
    texts = [f"Question {n}" for n in range(12)]

    async def main():
        library = asyncio.create_task(embedder.embed(["A page of a long book"] * 2000))
        got = await asyncio.gather(*(embedder.embed([text]) for text in texts))
        assert not library.done()
        library.cancel()
        return [one.vectors[0] for one in got], await embedder.embed(texts)

    apart, together = asyncio.run(main())

    torch.testing.assert_close(torch.tensor(apart), torch.tensor(together.vectors))
    assert len(sizes) < len(texts)
    assert sum(sizes) < 2000


def test_other_poolings_and_a_dense_layer_are_honoured(tmp_path, states):
    for file in hub_folder(EMBEDDING).iterdir():
        if file.is_file() and file.name != "modules.json":
            (tmp_path / file.name).symlink_to(file)
    kinds = {"": "Transformer", "pool": "Pooling", "dense": "Dense"}
    files = {
        "modules.json": [{"path": path, "type": f"models.{kind}"} for path, kind in kinds.items()],
        "pool/config.json": {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": True},
        "dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    weight = torch.linspace(-0.1, 0.1, 3 * 768).reshape(3, 768)
    save_file({"linear.weight": weight}, tmp_path / "dense/model.safetensors")

    [got] = asyncio.run(ServingWorker(tmp_path, "embedding", 1).embed(TEXTS[:1])).vectors

    expected = (weight @ torch.cat([states[0][0], states[0].amax(0)])).tanh()
    assert got == pytest.approx(expected.tolist(), abs=1e-4)


def test_bad_requests_are_refused(embedder):
    with pytest.raises(InvalidInput, match="not valid Unicode"):
        asyncio.run(embedder.embed(["\ud83d"]))
    with pytest.raises(InvalidInput, match="embedding model"):
        answer(embedder, ask("Hi"))
