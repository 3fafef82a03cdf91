"""The examples that the manual shows."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(page, language):
    text = (ROOT / "docs" / "reference" / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
