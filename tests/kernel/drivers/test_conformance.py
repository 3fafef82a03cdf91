import json
import subprocess
import sys

import pytest

from myriad_hwsim.faults import Severity
from myriad_kernel.api.cluster_views import node_views
from tests.databases import on_both
from tests.kernel.drivers import conformance, in_actors, rigs
from tests.manual import ROOT

each_check = pytest.mark.parametrize("check", conformance.CHECKS)


@on_both
@each_check
def test_the_in_process_driver(check, tmp_path):
    conformance.run(check, rigs.InProcess(), tmp_path)


@each_check
def test_the_ray_driver(check, tmp_path):
    conformance.run(check, rigs.Machines(), tmp_path)


def test_a_machine_that_left_is_not_called_silent_until_it_is_lost_again(tmp_path):
    async def check(new_site):
        site = new_site()
        async with site.server() as controller:
            registry = site.driver.tasks.registry

            def states():
                return {each.name: each.state for each in node_views(controller.state, {}, 0.0)}

            async def shown(state, *severities):
                for observe in registry.observers:
                    observe()
                await site.until(lambda: states().get("gpu01") == state)
                alarms = controller.state.health.alarms.values()
                assert tuple(each.alarm.severity for each in alarms) == severities

            await shown("up")
            registry.nodes["gpu01"].is_leaving = True
            await shown("left", Severity.WARNING)
            del registry.nodes["gpu01"]
            await shown("left", Severity.WARNING)
            registry.nodes["gpu01"] = rigs.machine("gpu01", tmp_path)
            await shown("up")
            del registry.nodes["gpu01"]
            await shown("unknown", Severity.CRITICAL)

    conformance.run(check, rigs.Machines(), tmp_path)


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    subprocess.run([sys.executable, "-m", in_actors.__name__, folder], check=True, cwd=ROOT)
    return json.loads((folder / "failures.json").read_text())


@each_check
def test_the_simulated_driver(check, failures):
    assert not (failure := failures[check.__name__]), failure
