import random
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from myriad_toolkit.knowledge import readers
from myriad_toolkit.knowledge.chunking import PASSAGE_TOKENS, chunk, estimated_tokens
from myriad_toolkit.knowledge.sections import Section
from tests import real_models

_BITS = st.sampled_from(
    ["word ", "The end. ", "\n\n", "\n", "退款", "。", "x" * 300, " " * 900, "42"]
)


def in_context(passage):
    return f"{passage.context}\n{passage.text}"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(_BITS, st.integers(1, 40)), max_size=12), st.lists(_BITS, max_size=3))
def test_passages_fit_and_lose_no_letter(runs, headings):
    text = "".join(bit * times for bit, times in runs)
    chunks = list(chunk(Section("", [text], tuple(heading * 50 for heading in headings))))
    assert all(estimated_tokens(in_context(each)) <= PASSAGE_TOKENS for each in chunks)
    kept = "".join(each.text for each in chunks)
    assert [*filter(str.isalnum, kept)] == [*filter(str.isalnum, text)]


def test_a_new_sentence_changes_few_of_a_long_texts_passages():
    rng, words = random.Random(1), ["wing", "lift", "drag", "flow", "heat", "shock", "wave"]
    sentences = [" ".join(rng.choices(words, k=12)) + "." for _ in range(1000)]
    before = set(chunk(Section("", [" ".join(sentences)])))
    after = set(chunk(Section("", [" ".join(["Here is one more sentence.", *sentences])])))
    assert len(before) > 60
    assert len(after - before) <= 4


def test_the_estimate_keeps_real_text_within_minilms_window():
    from tokenizers import Tokenizer

    folder = real_models.hub_folder(real_models.EMBEDDING, weights=False)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    texts = {
        "prose.txt": (Path(__file__).parents[3] / "LICENSE").read_bytes(),
        "chinese.txt": "顾客在收到商品7天内可以申请退款，使用GPU需要配额。".encode() * 100,
    }
    for name, content in texts.items():
        chunks = [each for section in readers.read(name, content)[0] for each in chunk(section)]
        assert 130 < max(len(tokenizer.encode(in_context(each)).ids) for each in chunks) <= 256
