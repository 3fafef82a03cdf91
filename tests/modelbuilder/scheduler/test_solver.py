import os
import time
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial

import psutil
import pytest

from myriad import Overloaded, Unavailable
from myriad_kernel.core.decisions import NotReady
from myriad_kernel.core.tray_messages import Outcome, RunEnded
from myriad_modelbuilder.scheduler import solver as solver_module
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.scheduler.solver import ProcessSolver, Solver
from tests.builders import Hosted
from tests.servers import eventually

FOR_EVER = partial(time.sleep, 3600)


@pytest.fixture(scope="module")
def solver():
    with closing(ProcessSolver("math")) as solver:
        yield solver


def ask(solver, tenant, key, question=FOR_EVER, is_for_queue=False):
    with solver.asked_by(tenant, is_for_queue), pytest.raises(NotReady) as raised:
        solver.answer(key, lambda: question)
    return raised.value.future


def answer(solver, question):
    while True:
        try:
            return solver.answer("key", lambda: question)
        except NotReady as pending:
            wait([pending.future])


def test_a_question_is_asked_again_once_if_the_process_dies(solver, tmp_path):
    dies_once = (
        f"import os\ntry: os.mkdir({str(tmp_path / 'died')!r}); os._exit(1)\nexcept OSError: pass"
    )
    assert answer(solver, partial(exec, dies_once, {})) is None
    assert (tmp_path / "died").exists()
    with pytest.raises(Unavailable, match="solver died"):
        answer(solver, partial(os._exit, 1))


def test_an_error_comes_back_with_its_traceback(solver):
    with pytest.raises(ValueError, match="In the solver's process"):
        answer(solver, partial(int, "x"))


def test_a_tenant_is_answered_while_another_floods_even_if_both_ask_the_same(solver, monkeypatch):
    monkeypatch.setattr(solver_module, "_MOST_OF_TENANT", 40)
    flood = [ask(solver, "a", number) for number in range(39)]
    shared = ask(solver, "a", "sum", partial(sum, [1, 2]))
    with solver.asked_by("a"), pytest.raises(Overloaded, match="40 jobs waiting to be planned"):
        solver.answer("more", lambda: FOR_EVER)
    assert not wait([ask(solver, "b", "sum"), shared], timeout=60).not_done
    assert solver.answer("sum", None) == 3
    for future in flood:
        assert future.cancel()


def test_a_search_ends_with_its_last_caller_and_the_queues_own_is_next(solver, tmp_path):
    file = tmp_path / "pid"
    code = f"import os, time; os.symlink(str(os.getpid()), {str(file)!r}); time.sleep(3600)"
    first, second = (ask(solver, "a", "long", partial(exec, code, {})) for _ in range(2))
    later, queued = ask(solver, "a", "later"), ask(solver, "a", "queued", os.getpid, True)
    eventually(file.is_symlink)
    pid = int(file.readlink().name)
    first.cancel()
    assert answer(solver, os.getpid) != pid
    assert psutil.pid_exists(pid)
    assert not queued.done()
    second.cancel()
    queued.result(timeout=60)
    assert not psutil.pid_exists(pid)
    assert later.cancel()


def test_with_more_tenants_than_workers_they_take_turns(solver, monkeypatch):
    monkeypatch.setattr(solver_module, "_MOST_AT_ONCE", 1)
    gate, keys = ask(solver, "gate", "gate"), ["a1", "a2", "a3", "b1", "b2", "c1"]
    futures = [ask(solver, key[0], key, time.monotonic_ns) for key in keys]
    gate.cancel()
    assert not wait(futures, timeout=60).not_done
    order = sorted(keys, key=lambda key: solver.answer(key, None))
    assert order == ["a1", "b1", "c1", "a2", "b2", "a3"]


def test_jobs_that_are_planned_again_pause_other_tenants_briefly_and_not_once_cancelled():
    class Stuck(Solver):
        def answer(self, key, build):
            futures.append(Future())
            raise NotReady(futures[-1])

    futures, host = [], Hosted(16, tenants=[{"name": "default"}, {"name": "other"}])
    blocker = host.submit("gang", chips=16, duration=3600)
    shape = {"model": "llama3.2-1b", "global_batch": 8, "seq_len": 512, "steps": 1, "chips": 1}
    slow = host.submit_spec({"kind": "train"} | shape)
    quick = host.submit("gang", "other", chips=8, duration=3600)
    kernel = host.kernel
    kernel.handle(RunEnded(blocker.open_leases[0].epoch, 0.0, Outcome.FINISHED), 0.0)
    host.kernel.scheduler = Scheduler(host.state, searcher=Stuck())
    with pytest.raises(NotReady):
        host.settle()
    assert quick.is_waiting
    host.now_s += 5 * host.state.host.speed
    with pytest.raises(NotReady):
        host.settle()
    assert quick.state == "running"
    assert [future.cancelled() for future in futures[-2:]] == [True, False]
    kernel.cancel(slow, "admin", host.now_s)
    host.settle()
    assert futures[-1].cancelled()
