import random

import pytest

from myriad.knowledge import Passage
from myriad_toolkit.apps.citing import Citer

PASSAGES = [
    Passage(source="leave.md", place="", score=1, text="Staff get 28 days of paid leave a year."),
    Passage(source="hotels.md", place="", score=1, text="Hotels may cost up to 140.50 euros."),
    Passage(source="设备.txt", place="", score=1, text="笔记本电脑每三年更换一次。"),
]


def marked(*pieces):
    citer = Citer(PASSAGES, (shown := []).append)
    for piece in pieces:
        citer.feed(piece)
    text = citer.finish()
    assert text == "".join(shown)
    return text, [each.number for each in citer.citations if each.cited]


CASES = [
    (
        "You get 28 days of leave. Hotels cost 140.50 euros! Have a lovely trip.",
        "You get 28 days of leave. [1] Hotels cost 140.50 euros! [2] Have a lovely trip.",
        [1, 2],
    ),
    ("Staff get paid leave [2]. Yes.", "Staff get paid leave [2]. Yes.", [2]),
    ("Staff get paid leave. [2]", "Staff get paid leave. [2]", [2]),
    ("- 28 days of leave\n- Nothing else", "- 28 days of leave [1]\n- Nothing else", [1]),
    ("电脑每三年更换。谢谢提问。", "电脑每三年更换。 [3]谢谢提问。", [3]),
    ("The moon is made of cheese [9].", "The moon is made of cheese [9].", []),
]


@pytest.mark.parametrize(("said", "shown", "cited"), CASES)
def test_sentences_are_marked_however_the_text_is_cut_into_pieces(said, shown, cited):
    assert marked(said) == marked(*said) == (shown, cited)
    for seed in range(30):
        cuts = sorted(random.Random(seed).sample(range(len(said)), 4))
        pieces = [said[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert marked(*pieces) == (shown, cited)
