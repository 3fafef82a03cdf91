"""The `plan` form's requests: checked here, and searched one at a time in a child process."""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from myriad.errors import DeadlineExceeded, InvalidInput, Overloaded
from myriad.specs.cluster import ClusterSpec
from myriad.specs.jobs import ModelJobSpec, ModelSource
from myriad.specs.loading import JOB_SPEC
from myriad.validation import Name, Spec, validate
from myriad_kernel.access import Caller

MOST_WALL_S = 60.0
_MOST_WAITING, _MOST_FOR_A_TENANT = 4, 2
_CHILD = (sys.executable, "-P", "-m", "myriad_ops.console.plan_child")


class PlanWanted(Spec):
    job: dict[str, Any]
    # Systems to compare. With none, the cluster's own pools.
    systems: Annotated[tuple[Name, ...], Field(max_length=4)] = ()


class Planning:
    def __init__(
        self,
        find_model: Callable[[str, Caller], Awaitable[ModelSource]],
        most_wall_s: float = MOST_WALL_S,
    ) -> None:
        self._find_model = find_model
        self._most_wall_s = most_wall_s
        self._turn = asyncio.Lock()
        self._asked: Counter[str] = Counter()

    async def plan(self, wanted: PlanWanted, cluster: ClusterSpec, caller: Caller) -> Any:
        spec = validate(JOB_SPEC, wanted.job)
        if not isinstance(spec, ModelJobSpec):
            raise InvalidInput("Plan a train job, or a finetune or serve job with simulate: true.")
        if spec.model.config is not None or getattr(spec, "request_rate", None):
            raise InvalidInput("For a config of your own or a request_rate, use `myriad plan`.")
        spec = spec.model_copy(update={"model": await self._find_model(spec.model.name, caller)})
        question = {
            "job": spec,
            "systems": wanted.systems,
            "cluster": cluster,
            "most_wall_s": self._most_wall_s,
        }
        if self._asked.total() >= _MOST_WAITING or self._asked[caller.tenant] >= _MOST_FOR_A_TENANT:
            raise Overloaded("Other plans are being made. Try again in a moment.", "PLANNER_BUSY")
        self._asked[caller.tenant] += 1
        try:
            async with self._turn:
                answer = await self._ask_child(to_json(question))
        finally:
            self._asked[caller.tenant] -= 1
        if "error" in answer:
            raise InvalidInput(answer["error"], answer["reason"])
        return answer

    async def _ask_child(self, question: bytes) -> Any:
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(*_CHILD, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            async with asyncio.timeout(self._most_wall_s):
                answer, complaint = await child.communicate(question)
        except TimeoutError:
            raise DeadlineExceeded(
                f"Planning took more than {self._most_wall_s:g} s. Compare fewer systems, or use "
                "`myriad plan`, which has no limit.",
                "PLAN_TOO_SLOW",
            ) from None
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode:
            raise RuntimeError(f"The planner ended with {child.returncode}: {complaint[-2000:]!r}")
        return json.loads(answer)
