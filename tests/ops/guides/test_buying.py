import re
import subprocess

from tests.manual import ROOT, blocks, follow

PAGE = "docs/guides/buying.md"


def words(text):
    return " ".join(text.split())


def test_a_buyer_gets_the_answers_and_the_files_that_the_guide_shows(tmp_path):
    quotes, owning = (text for kind, text in blocks(ROOT / PAGE) if kind == "text")
    with follow(PAGE, tmp_path) as reader:
        told = words(reader.through("--budget 5M"))
        assert all(words(line) in told for line in quotes.splitlines())
        assert "To match plan 1, a chip-hour would have to cost" in told

        assert words(owning) in words(reader.through("--purchase-price"))
        assert words(owning) in (tmp_path / "order.html").read_text()

        told = words(reader.through("moe.json"))
        assert "It has 121 billion parameters" in told and "evenly over the experts" in told
        assert re.search(r"an hour, or \S+ a month", words(reader.through("myriad plan chat")))

    assert "#SBATCH --nodes=32" in (tmp_path / "train.sbatch").read_text()
    assert "vllm serve" in (tmp_path / "serve.sh").read_text()
    for script in ("train.sbatch", "serve.sh"):
        subprocess.run(["bash", "-n", tmp_path / script], check=True)
