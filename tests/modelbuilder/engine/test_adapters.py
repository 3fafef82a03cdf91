import asyncio
import copy

import peft
import pytest
import torch

from myriad.errors import InvalidInput, NotFound
from tests.modelbuilder.engine.talking import Reply, answer, ask, plain_greedy, replies

KINDS = {
    "everywhere": {"target_modules": "all-linear", "r": 4, "lora_alpha": 8},
    "uneven": {
        "target_modules": ["q_proj", "v_proj"],
        "use_rslora": True,
        "rank_pattern": {"v_proj": 2},
        "alpha_pattern": {"layers.1.self_attn.q_proj": 20},
    },
    "head": {"target_modules": ["lm_head", "down_proj"]},
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def tuned(base, folder, **fields):
    torch.manual_seed(0)
    config = peft.LoraConfig(init_lora_weights=False, **fields)
    model = peft.get_peft_model(copy.deepcopy(base), config).eval()
    model.save_pretrained(folder)
    return model


def test_adapters_in_one_batch_equal_plain_peft(replica, plain, tokenizer, tmp_path):
    models = {key: tuned(plain, tmp_path / key, **fields) for key, fields in KINDS.items()}
    for key in models:
        asyncio.run(replica.load_adapter(key, tmp_path / key))
    keys = ["everywhere", None, "uneven", "everywhere", "head", None]

    got = [one.text for one in replies(replica, [ask("The same question")] * len(keys), keys)]

    expected = {
        key: plain_greedy(model, tokenizer, "The same question")
        for key, model in {**models, None: plain}.items()
    }
    assert got == [expected[key] for key in keys]
    assert len(set(got)) == 4


def test_a_request_in_flight_keeps_its_adapter(replica, plain, tmp_path):
    for key in ("everywhere", "uneven"):
        tuned(plain, tmp_path / key, **KINDS[key])
    request = ask("Carry on", max_tokens=60)
    asyncio.run(replica.load_adapter("live", tmp_path / "everywhere"))
    expected = answer(replica, request, "live").text

    async def main():
        stream = replica.chat(request, "live")
        first = await anext(stream)
        await replica.unload_adapter("live")
        with pytest.raises(NotFound):
            await anext(replica.chat(request, "live"))
        await replica.load_adapter("live", tmp_path / "uneven")
        return Reply([first, *[delta async for delta in stream]])

    assert asyncio.run(main()).text == expected
    assert answer(replica, request, "live").text != expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"use_dora": True}, "use_dora"), ({"modules_to_save": ["norm"]}, "also changes")],
)
def test_an_adapter_that_is_more_than_lora_is_refused(replica, plain, tmp_path, fields, cause):
    tuned(plain, tmp_path, target_modules=["q_proj"], **fields)

    with pytest.raises(InvalidInput, match=cause):
        asyncio.run(replica.load_adapter("odd", tmp_path))


def test_an_adapter_of_another_base_or_of_no_files_is_refused(replica, plain, tmp_path):
    with pytest.raises(InvalidInput, match="cannot be read"):
        asyncio.run(replica.load_adapter("odd", tmp_path))

    config = copy.deepcopy(plain.config)
    config.intermediate_size += 8
    tuned(type(plain)(config), tmp_path, target_modules=["up_proj"])
    with pytest.raises(InvalidInput, match="does not fit"):
        asyncio.run(replica.load_adapter("odd", tmp_path))
