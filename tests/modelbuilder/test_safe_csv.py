import io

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
