"""Control tokens that a message spells out stay text."""

import random

import pytest

from myriad_modelbuilder.models.serving.control_tokens import ControlTokens
from tests.model_files import write_json


def test_text_changes_only_where_it_holds_a_token():
    draw = random.Random(0)
    for _ in range(200):
        tokens = [f"<{''.join(draw.choices('ab|', k=draw.randint(1, 3)))}" for _ in range(4)]
        text = "".join(draw.choices("<ab|", k=12))
        changed = ControlTokens(tokens).as_text(text)
        assert not any(token in changed for token in tokens)
        assert changed.replace("\u200b", "") == text
        assert (changed != text) == any(token in text for token in tokens)


def test_they_are_read_from_both_of_a_tokenizers_files(tmp_path):
    long = {"content": "<" + "x" * 5000, "special": True}
    write_json(tmp_path / "tokenizer.json", {"added_tokens": [long, None, {"content": "<b>"}]})
    by_id = {"1": {"content": "<a>", "special": True}}
    write_json(tmp_path / "tokenizer_config.json", {"added_tokens_decoder": by_id})
    controls = ControlTokens.of_model(tmp_path)
    assert controls.as_text({"<a>": ["<b>", 1]}) == {"<\u200ba>": ["<b>", 1]}
    assert controls.as_text(long["content"]).startswith("<\u200bx")


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"added_tokens": 1}'])
def test_a_file_that_names_none_changes_nothing(tmp_path, content):
    (tmp_path / "tokenizer.json").write_bytes(content)
    assert ControlTokens.of_model(tmp_path).as_text("<a>") == "<a>"
