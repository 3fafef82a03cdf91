from tests.hwsim.test_hardware_docs import examples


def test_the_example_prints_what_the_page_says(capsys):
    (example,), (printed,) = examples("racks.md", "python"), examples("racks.md", "text")
    exec(example, {})
    assert capsys.readouterr().out == printed
