import re
from pathlib import Path

import pytest

from myriad_hwsim.training.constants import shipped_fit

DOCS = Path(__file__).parents[3] / "docs/reference"


@pytest.mark.parametrize(("page", "printed"), [("models", "mla"), ("training-estimates", "True")])
def test_the_example_runs(page, printed, capsys):
    text = (DOCS / f"{page}.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    assert printed in capsys.readouterr().out


def test_the_page_states_the_shipped_ranges():
    text, ranges = (DOCS / "training-estimates.md").read_text("utf-8"), shipped_fit().ranges
    stated = re.search(r"`calibrated` \|.*\| ([\d.]+) \| ([\d.]+) \|", text).groups()
    assert [*map(float, stated)] == pytest.approx([ranges["dense"], ranges["moe"]], abs=0.01)
