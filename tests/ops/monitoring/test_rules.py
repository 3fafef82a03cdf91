"""The rules about the server itself. Those about the cluster meet real faults in test_scrapes."""

import pytest

from tests.ops.monitoring import promtool

pytestmark = promtool.needed


def calls(outcome):
    return f'myriad_calls_total{{protocol="grpc",action="GetJob",outcome="{outcome}"}}'


def budget(state):
    states = ("ok", "warning", "spent")
    return {f'myriad_cluster_budgets{{state="{it}"}}': f"{int(it == state)}x60" for it in states}


def test_the_configuration_and_its_rules_are_valid():
    promtool.run("check", "config", "--syntax-only", promtool.DEPLOY / "prometheus/prometheus.yml")
    promtool.run("check", "rules", promtool.RULES)


@pytest.mark.parametrize(
    ("series", "firing"),
    [
        ({'up{job="myriad"}': "1x50 0x10", 'up{job="other"}': "0x60"}, ["Down"]),
        ({'up{job="myriad"}': "1x59 0", "myriad_ready": "1x59 0"}, []),
        ({"myriad_ready": "1x50 0x10"}, ["NotReady"]),
        ({"myriad_disk_free_bytes": "1000000000x60"}, ["DiskNearlyFull"]),
        (budget("ok"), []),
        (budget("warning"), ["BudgetNearlySpent"]),
        (budget("spent"), ["BudgetSpent"]),
        ({calls("OK"): "0+100x60", calls("INTERNAL"): "0+5x60"}, ["CallsFailing"]),
        ({calls("OK"): "0+100x60", calls("JOB_NOT_FOUND"): "0+100x60"}, []),
    ],
)
def test_trouble_in_the_server_is_told_from_restarts_and_users_errors(series, firing, tmp_path):
    promtool.expect(tmp_path, series, firing)
