"""The commands for documents need real models, and are run in `apps/test_real_models.py`."""

from tests.manual import follow


def test_the_first_screen_gets_a_job_running(tmp_path):
    typed = {"make ": ": make ", "source .venv": ": source .venv"}
    with follow("README.md", tmp_path, typed, ["--tray-actors=2"], is_warm=False) as reader:
        printed = reader.through("myriad submit")
        assert "Megatron-LM flags" in printed and "succeeded" in printed
        assert reader.through("import myriad").endswith("succeeded 100%\n")
