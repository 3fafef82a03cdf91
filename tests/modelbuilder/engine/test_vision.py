import asyncio
import io

import peft
import PIL.Image
import pytest
import torch

from myriad.errors import InvalidInput
from myriad_modelbuilder.models.serving.engine.worker import ServingWorker
from myriad_modelbuilder.models.serving.requests import Image
from tests.modelbuilder.engine.talking import answer, ask, replies
from tests.real_models import picture_bytes, tiny_vision_model


def picture(*arguments, **options):
    return Image(picture_bytes(*arguments, **options))


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    """A replica of SmolVLM's architecture, tiny and random, with the model and its processor."""
    folder = tmp_path_factory.mktemp("vision")
    model, processor = tiny_vision_model(folder)
    return ServingWorker(folder, "vision", 4), model, processor


def plain_greedy(model, processor, parts, longest_edge=512):
    pictures = [PIL.Image.open(io.BytesIO(p.data)) for p in parts if isinstance(p, Image)]
    content = [{"type": "image" if isinstance(p, Image) else "text", "text": p} for p in parts]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    size = {"longest_edge": longest_edge}
    inputs = processor(text=prompt, images=pictures or None, size=size, return_tensors="pt")
    output = model.generate(**inputs, do_sample=False, max_new_tokens=12)
    return processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def test_pictures_and_text_in_one_batch_equal_plain_greedy(seeing):
    replica, model, processor = seeing
    cases = [
        ((picture("red"), "What?"), 512),
        ((picture("blue", kind="JPEG"), "What?"), 512),
        (("Compare", picture("red"), "with", picture("green", (600, 100))), 1024),
        (("No picture",), 512),
    ]

    got = [one.text for one in replies(replica, [ask(*parts) for parts, _ in cases])]

    assert got == [plain_greedy(model, processor, *case) for case in cases]
    assert len(set(got)) == len(cases)


def test_what_is_transparent_is_white_and_a_spelt_out_image_token_is_text(seeing):
    clear, white = picture((0, 0, 0, 0), mode="RGBA"), picture("white")

    first, second = replies(seeing[0], [ask(one, "An <image> tag") for one in (clear, white)])

    assert first.text == second.text


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([Image(b"not a picture")], "Image 1 is damaged"),
        ([picture("red"), Image(picture("red").data[:60])], "Image 2 is damaged"),
        ([picture("red", kind="TIFF")], "not PNG"),
        ([picture(0, (6000, 5000), "1")], "too large"),
        ([picture("red")] * 9, "at most 8"),
    ],
)
def test_a_bad_picture_is_refused(seeing, images, cause):
    with pytest.raises(InvalidInput, match=cause):
        answer(seeing[0], ask(*images, "What?"))


def test_an_adapter_reaches_the_eyes_too(seeing, tmp_path):
    replica, model, processor = seeing
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["v_proj"], lora_alpha=64, init_lora_weights=False)
    tuned = peft.get_peft_model(model, config)
    tuned.save_pretrained(tmp_path)
    parts = (picture("red"), "What?")
    expected = plain_greedy(tuned, processor, parts)
    tuned.unload()

    asyncio.run(replica.load_adapter("tuned", tmp_path))

    assert answer(replica, ask(*parts), "tuned").text == expected
