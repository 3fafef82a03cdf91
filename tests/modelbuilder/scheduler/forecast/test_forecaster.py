import asyncio
import os
import time
from types import SimpleNamespace

from myriad_kernel.controller import Controller
from myriad_modelbuilder.scheduler.forecast import forecaster
from myriad_modelbuilder.scheduler.forecast.forecaster import Forecaster
from tests.builders import HOUR, Played, cluster, gang


def die(*_, **__):
    os._exit(1)


def hang(*_, **__):
    time.sleep(3600)


def test_a_forecast_that_is_abandoned_or_whose_process_dies_is_made_for_the_next_caller(
    monkeypatch,
):
    played = Played(cluster(8), [gang("first", 8), gang("second", 8, at=1)], until=2)
    controller = SimpleNamespace(
        state=played.state,
        clock=SimpleNamespace(now_s=2.0),
        turn_observers=[],
        settle=lambda: None,
        ask=lambda question: Controller.ask(controller, question),
    )

    async def ask_twice():
        forecasts = Forecaster(controller, played.kernel.scheduler)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(forecaster, "run_forward", hang)
                abandoned = asyncio.create_task(forecasts.forecast())
                for _ in range(5):  # Enough turns of the loop for the question to be put.
                    await asyncio.sleep(0)
                assert forecasts._process
                abandoned.cancel()
                await asyncio.wait([abandoned])
                patch.setattr(forecaster, "run_forward", die)
                lost = await forecasts.forecast()
            return lost.starts_s, (await forecasts.forecast()).starts_s
        finally:
            forecasts.close()

    monkeypatch.setattr(forecaster, "_LONGEST_WAIT_WALL_S", 180)
    assert asyncio.run(ask_twice()) == ({}, {played["second"].number: HOUR})
