import csv
import io
import random

import pytest

from myriad_modelbuilder.safe_csv import guarded, unguarded, write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    file = io.StringIO()
    write_csv(file, ["=name", "n"], [["=1+1", -2.5], ["@x, y", 3.0], ["<script>", None]])
    assert file.getvalue() == "'=name,n\n'=1+1,-2.5\n\"'@x, y\",3\n<script>,\n"


@pytest.mark.parametrize("text", ["=1", "'=1", "''-1", " =1", "\tx", "'x", "x=1", ""])
def test_the_guard_can_be_undone(text):
    assert unguarded(guarded(text)) == text
    assert not guarded(text).lstrip().startswith(("=", "-"))


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_splits_at(separator):
    draw = random.Random(0)
    texts = ["".join(draw.choices("x;,\t\n '\"=+-@", k=draw.randrange(7))) for _ in range(5000)]
    for text in ["x;=1", "x\n=1", 'x;"=1', *texts]:
        write_csv(file := io.StringIO(), ["a", "b"], [[text, text]])
        cells = (
            c for row in csv.reader(io.StringIO(file.getvalue()), delimiter=separator) for c in row
        )
        assert not any(cell.strip(" ").startswith(tuple("=+-@")) for cell in cells), text
        assert unguarded(guarded(text)) == text
