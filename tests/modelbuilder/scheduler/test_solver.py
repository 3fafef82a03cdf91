import os
from concurrent.futures import wait
from contextlib import closing
from functools import partial

import pytest

from myriad import Unavailable
from myriad_kernel.core.decisions import NotReady
from myriad_modelbuilder.scheduler.solver import ProcessSolver


def answer(solver, question):
    while True:
        try:
            return solver.answer("key", lambda: question)
        except NotReady as pending:
            wait([pending.future])


def test_a_question_is_asked_again_once_if_the_process_dies(tmp_path):
    dies_once = (
        f"import os\ntry: os.mkdir({str(tmp_path / 'died')!r}); os._exit(1)\nexcept OSError: pass"
    )
    with closing(ProcessSolver("math")) as solver:
        assert answer(solver, partial(exec, dies_once, {})) is None
        assert (tmp_path / "died").exists()
        with pytest.raises(Unavailable, match="solver died"):
            answer(solver, partial(os._exit, 1))
