import random

import pytest

from myriad.apps import Citation
from myriad.knowledge import Passage
from myriad_toolkit.workflows.citations import CitationNumbers, for_output
from myriad_toolkit.workflows.sources import Citer, Sources

PASSAGES = [
    Passage(source="leave.md", place="", score=1, text="Staff get 28 days of paid leave a year."),
    Passage(source="hotels.md", place="", score=1, text="Hotels may cost up to 140.50 euros."),
    Passage(source="设备.txt", place="", score=1, text="笔记本电脑每三年更换一次。"),
]


def passage(text):
    return Passage(source="other.md", place="", score=1, text=text)


def marked(*pieces, passages=PASSAGES, earlier=0, context="", since=""):
    """`earlier` passages have been numbered for other blocks of the run."""
    numbering = CitationNumbers()
    for number in range(earlier):
        numbering.number(passage(str(number)))
    citer = Citer(Sources(passages, context), numbering, (shown := []).append, since)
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
    (
        "| Staff | Year |\n|--|--|\n| Paid leave | 28 days |\n| Hotels | 140.50 euros. |",
        "| Staff | Year |\n|--|--|\n| Paid leave | 28 days [1] |\n| Hotels | 140.50 euros. [2] |",
        [1, 2],
    ),
    ("```\npaid leave days\n```\nYes", "```\npaid leave days\n```\nYes", []),
]
NOTED = [passage("Staff get paid leave, as ruled [2]."), PASSAGES[1]]
NUMBERED = [
    ("Yes [1], and no [2, 3].", {"earlier": 4}, "Yes [5], and no [6, 7].", [5, 6, 7]),
    ("Use `x[1]` [1].\n```\ny[2]\n```", {"earlier": 4}, "Use `x[1]` [5].\n```\ny[2]\n```", [5]),
    ("Made up [4].", {"earlier": 4}, "Made up (4).", []),
    ("As before [2], [3].", {"earlier": 4, "context": "Said. [2]"}, "As before [2], [6].", [6]),
    ("Paid leave, as ruled [2].", {"passages": NOTED}, "Paid leave, as ruled [2]. [1]", [1]),
    ("Paid leave, as ruled. [2]", {"passages": NOTED}, "Paid leave, as ruled. [1] [2]", [1]),
    ("So [2]", {"passages": NOTED, "earlier": 2}, "So (2)", []),
    ("Too dear [3].", {"passages": NOTED}, "Too dear [3].", [3]),
    ("The web says so [1].", {"since": "It is so [1]."}, "The web says so [1].", []),
]


@pytest.mark.parametrize(
    ("said", "given", "shown", "cited"), [*((said, {}, *rest) for said, *rest in CASES), *NUMBERED]
)
def test_sentences_are_marked_however_the_text_is_cut_into_pieces(said, given, shown, cited):
    assert marked(said, **given) == marked(*said, **given) == (shown, cited)
    for seed in range(30):
        cuts = sorted(random.Random(seed).sample(range(len(said)), 4))
        pieces = [said[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert marked(*pieces, **given) == (shown, cited)


def test_a_number_that_stored_steps_gave_to_two_passages_opens_neither():
    numbered = zip((1, 1, 2, 2), [*PASSAGES, PASSAGES[2]], strict=True)
    stored = [Citation(number=n, cited=True, **each.model_dump()) for n, each in numbered]
    shown = for_output("Leave [1], hotels [1] and laptops [2]", stored, stored)
    assert [(each.number, each.source) for each in shown] == [(2, "设备.txt")]
