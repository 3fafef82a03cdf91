"""Asks Prometheus's own engine what the shipped rules and queries make of some series."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.servers import write_yaml

DEPLOY = Path(__file__).parents[3] / "deploy"
RULES = DEPLOY / "prometheus/alerts.yml"

needed = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def run(*arguments, text=None):
    ran = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def expect(folder, series, firing, answered=()):
    """After an hour of `series`, just these alerts fire, and each query has an answer."""
    alerts = 'group by (alertname) (ALERTS{alertstate="firing"})'
    answers = {alerts: [f'{{alertname="Myriad{name}"}}' for name in firing]}
    answers |= {f"group(({query}) >= 0)": ["{}"] for query in answered}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": "1h",
                "exp_samples": [{"labels": labels, "value": 1} for labels in samples],
            }
            for query, samples in answers.items()
        ],
    }
    file = write_yaml(folder / "test.yaml", {"rule_files": [str(RULES)], "tests": [test]})
    run("test", "rules", file)
