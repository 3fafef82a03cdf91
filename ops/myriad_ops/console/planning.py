"""The `plan` form's requests: checked here, and searched in a child process for each tenant."""

import asyncio
import json
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from myriad.errors import DeadlineExceeded, InvalidInput, NotFound, Overloaded, suggest
from myriad.specs.cluster import ClusterSpec
from myriad.specs.jobs import ModelJobSpec, ModelSource
from myriad.specs.loading import JOB_SPEC
from myriad.v1 import registry_pb2 as pb
from myriad.validation import Label, Name, Spec, field_name, validate
from myriad_hwsim.models import builtin_names
from myriad_kernel.access import Caller
from myriad_modelbuilder.scheduler.learning.learner import Learner

_MOST_WALL_S = 60.0
_LARGEST_CONFIG_BYTES = 2**18
# A tenant's searches run in turn, beside those of other tenants. One ends if its page is closed.
_MOST_AT_ONCE, _MOST_FOR_A_TENANT = 4, 2
_CHILD = (sys.executable, "-P", "-m", "myriad_ops.console.plan_child")


class PlanWanted(Spec):
    job: dict[str, Any]
    # Systems to compare. With none, the cluster's own pools.
    systems: Annotated[tuple[Name, ...], Field(max_length=4)] = ()
    # As `myriad plan` takes them. With either, the planner chooses the job's chips.
    deadline: Label | None = None
    budget: Label | None = None


class Planning:
    def __init__(self, registry: Any, learner: Learner) -> None:
        self._registry, self._learner = registry, learner
        self._own_turn: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._children = asyncio.Semaphore(_MOST_AT_ONCE)
        self._asked: Counter[str] = Counter()

    async def plan(
        self, wanted: PlanWanted, cluster: ClusterSpec, caller: Caller
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The job's fields as a file would give them, and the planner's answer."""
        is_sized = bool(wanted.deadline or wanted.budget)
        fields = (wanted.job | {"chips": 1}) if is_sized else wanted.job
        spec = validate(JOB_SPEC, fields)
        if not isinstance(spec, ModelJobSpec):
            raise InvalidInput("Plan a train job, or a finetune or serve job with simulate: true.")
        if spec.model.config is not None or spec.pools or getattr(spec, "request_rate", None):
            raise InvalidInput(
                "For a config of your own, several pools or a request_rate, use "
                "`myriad plan job.yaml`."
            )
        model = await _find_model(self._registry, spec.model.name, caller)
        question = {
            "job": spec.model_copy(update={"model": model}),
            "systems": wanted.systems,
            "deadline": wanted.deadline or None,
            "budget": wanted.budget or None,
            "cluster": cluster,
            "corrections": self._learner.estimator.corrections_of(caller.tenant),
            "most_wall_s": _MOST_WALL_S,
        }
        if self._asked[caller.tenant] >= _MOST_FOR_A_TENANT:
            raise Overloaded(
                "Your other plans are being made. Try again in a moment.", "PLANNER_BUSY"
            )
        self._asked[caller.tenant] += 1
        try:
            async with self._own_turn[caller.tenant], self._children:
                answer = await self._ask_child(to_json(question))
        finally:
            self._asked[caller.tenant] -= 1
        if "error" in answer:
            raise InvalidInput(answer["error"], answer["reason"])
        return _as_written(spec, fields, model), answer

    async def _ask_child(self, question: bytes) -> Any:
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(*_CHILD, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            async with asyncio.timeout(_MOST_WALL_S):
                answer, complaint = await child.communicate(question)
        except TimeoutError:
            raise DeadlineExceeded(
                f"Planning took more than {_MOST_WALL_S:g} s. Compare fewer systems, or use "
                "`myriad plan job.yaml`, which has no limit.",
                "PLAN_TOO_SLOW",
            ) from None
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode:
            raise RuntimeError(f"The planner ended with {child.returncode}: {complaint[-2000:]!r}")
        return json.loads(answer)


def _as_written(spec: ModelJobSpec, given: dict[str, Any], model: ModelSource) -> dict[str, Any]:
    """A simulated job cannot name a registered model, so the file holds that model's config."""
    fields = spec.model_dump(mode="json", exclude_unset=True)
    fields["model"] = dict(model) if model.config else model.name
    if isinstance(given.get("tokens"), str) and not given["tokens"].isdigit():
        fields["tokens"] = given["tokens"].strip()  # Such as 100B.
    return {name: fields[name] for name in map(field_name, given) if name in fields}


async def _find_model(registry: Any, name: str, caller: Caller) -> ModelSource:
    """A built-in shape or a model of the caller's registry, and never a path or a hub id."""
    if name.lower() in builtin_names():
        return ModelSource(name=name)
    try:
        version = await registry.GetModel(pb.VersionRequest(reference=name), caller)
    except (NotFound, InvalidInput):
        raise InvalidInput(
            f"model: {name!r} is neither built in nor registered. {suggest(name, builtin_names())}",
            "UNKNOWN_MODEL",
        ) from None
    if version.base:
        version = await registry.GetModel(pb.VersionRequest(reference=version.base), caller)
    file = next((file for file in version.files if file.path == "config.json"), None)
    if file is None or file.size_bytes > _LARGEST_CONFIG_BYTES:
        raise InvalidInput(f"model: {name} has no config.json to plan with.", "UNKNOWN_MODEL")
    chunk = await registry.DownloadChunk(pb.DownloadChunkRequest(digest=file.digest), caller)
    return ModelSource(name=name, config=json.loads(chunk.data))
