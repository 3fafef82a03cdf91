"""The processes that a job runs. This is the kernel's one reading of the kinds of spec."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad.specs.any_job import JobSpec
from myriad.specs.jobs import GangSpec, Layout, SimulatedFinetuneSpec, TrainSpec
from myriad.specs.real_jobs import CommandSpec, FinetuneSpec, RealJobSpec, RealTrainSpec, ServeSpec
from myriad_kernel.core.host import Resources, Workers

_SERVING_FIELDS = frozenset({"model", "adapters", "replicas", "autoscale", "memory"})
_WORKLOAD_FIELDS = ("model", "precision", "layout", "framework", "chips", "global_batch", "seq_len")
_BY_SIZE = ("dp", "micro_batch", "recompute")
_FOR_ANOTHER_SIZE = {"dp": None, "micro_batch": None}
_SCRIPT = re.compile(r"[\w.-]{1,255}\.(?:py|sh)\b|(?<= -m )[\w.]{1,255}")
_USUAL_GPUS = {"finetune": 1.0, "serve": 0.25}
_USUAL_MEMORY_BYTES = 10**9
_MOST_PROCESSES_ON_HOST = 64


@dataclass(frozen=True, slots=True)
class Tasks:
    """By default there are none, as for a job that only holds chips."""

    # What each worker reserves on its node.
    each: Resources = field(default_factory=Resources)
    # What each needs of its device's memory, as far as that is known.
    device_memory_bytes: int = 0
    # Whether it has asked for only a part of a real chip.
    shares_chip: bool = False
    workers_per_gang: int = 0
    workers_per_tray: int = 0
    # Whether they are children of their nodes' agents, which every driver has, and not Ray actors.
    runs_program: bool = False
    # Whether a `memory` that it gives is a cap on the host, besides a reservation.
    caps_memory: bool = False
    # Its progress and its checkpoints are what its workers report, not what was predicted.
    reports_progress: bool = False
    # Its time limit and its bill are in real time, however fast the cluster's runs.
    keeps_real_time: bool = False
    # Without a folder, they serve until they are stopped.
    has_folder: bool = False
    # The job whose folder this one's begins as.
    resume_from: str | None = None
    # The names of those that its processes are given.
    secrets: tuple[str, ...] = ()
    may_rerun: bool = True
    # Further runs after the program has exited with an error.
    retries: int = 0
    grace_wall_s: float = 0.0
    # Of a program that is given a plan.
    total_steps: int | None = None
    pipeline_stages: int = 1
    # The fields of its spec whose changes its workers follow while they run.
    live_fields: frozenset[str] = frozenset()

    def workers(self, trays: int = 1, gangs: int = 1) -> Workers:
        if self is _NO_TASKS:
            return _NO_WORKERS
        return Workers(self.each, gangs * (self.workers_per_gang + trays * self.workers_per_tray))


_NO_TASKS = Tasks()
_NO_WORKERS = Workers(_NO_TASKS.each, 0)


def tasks_of(spec: JobSpec) -> Tasks:
    if type(spec) is GangSpec or not isinstance(spec, RealJobSpec):  # The first test is quicker.
        return _NO_TASKS
    if isinstance(spec, FinetuneSpec):
        return _tuning_tasks(spec)
    each = Resources.of(spec.cpus, spec.memory or 0, spec.gpus or 0)
    tasks = partial(Tasks, each, reports_progress=True, keeps_real_time=True)
    if isinstance(spec, RealTrainSpec):
        tasks = partial(tasks, total_steps=spec.total_steps, pipeline_stages=spec.layout.pp or 1)
    if isinstance(spec, CommandSpec):
        return tasks(
            device_memory_bytes=spec.gpu_memory or 0,
            shares_chip=0 < each.milligpus < 1000 or bool(spec.gpu_memory and not spec.gpus),
            workers_per_tray=1,
            runs_program=True,
            caps_memory=True,
            has_folder=True,
            resume_from=spec.resume_from,
            secrets=spec.secrets,
            may_rerun=spec.requeue,
            retries=spec.retries,
            grace_wall_s=spec.grace,
        )
    # A model's `memory` is that of its weights and caches, which go to the device.
    tasks = partial(
        tasks, device_memory_bytes=each.memory_bytes, shares_chip=0 < each.milligpus < 1000
    )
    assert isinstance(spec, ServeSpec)
    spans_trays = spec.engine.name in ("vllm", "command")
    return tasks(
        workers_per_gang=not spans_trays,
        workers_per_tray=spans_trays,
        runs_program=not spec.engine.is_builtin,
        caps_memory=not spec.engine.is_builtin,
        secrets=spec.engine.secrets,
        live_fields=_SERVING_FIELDS,
    )


def _tuning_tasks(spec: FinetuneSpec) -> Tasks:
    """With a workload it is in a real pool, where each tray runs a process for each chip."""
    work, shares_chip = spec.workload, 0 < (spec.gpus or 0) < 1
    cpus, memory_bytes, device_bytes = spec.cpus, spec.memory or 0, spec.memory or 0
    if work and cpus == 1:  # The default must not deny it the cores that come with its chips.
        cpus = 0.5
    if work and shares_chip and not spec.memory:
        memory_bytes, device_bytes = work.on_cpu.alone_bytes, work.on_gpu.alone_bytes
    return Tasks(
        Resources.of(cpus, memory_bytes, spec.gpus or 0),
        device_memory_bytes=device_bytes,
        shares_chip=shares_chip,
        workers_per_gang=not work,
        workers_per_tray=bool(work),
        runs_program=True,
        reports_progress=True,
        keeps_real_time=True,
        has_folder=True,
        resume_from=spec.resume_from,
        total_steps=work.steps if work else None,
    )


def processes_on_host(spec: FinetuneSpec, chips: int) -> int:
    """Beside simulated chips: one for each of its GPUs, or for each chip if it gives a layout."""
    if spec.gpus:
        return max(int(spec.gpus), 1)
    return chips if spec.layout.sharding or spec.layout.dp else 1


def with_host_defaults(spec: JobSpec, has_gpu: bool, tray_chips: int) -> JobSpec:
    """What workers reserve beside simulated chips. A real chip brings its own part of a machine.

    Models run on a GPU where there is one: a fine-tune by itself, and replicas four to one.
    Another engine than ours takes whole ones, as many as it has chips.
    """
    if not isinstance(spec, RealJobSpec):
        return spec
    if getattr(spec, "gpu_memory", None):
        raise InvalidInput("gpu_memory: only a real pool counts it. Give `gpus`, such as 0.25.")
    if isinstance(spec, FinetuneSpec) and spec.workload:
        if (processes := processes_on_host(spec, spec.most_chips)) > _MOST_PROCESSES_ON_HOST:
            raise InvalidInput(
                f"layout: beside simulated chips, a fine-tune may have {_MOST_PROCESSES_ON_HOST} "
                "processes at most. Leave it out, or ask for fewer chips."
            )
        each_bytes = spec.workload.on_cpu.bytes_each(processes, spec.layout.sharding == "fsdp")
        gpus = float(has_gpu * processes) if spec.gpus is None else spec.gpus
        memory_bytes = spec.memory or processes * each_bytes
        return spec.model_copy(update={"gpus": gpus, "memory": memory_bytes, "workload": None})
    usual = _USUAL_GPUS.get(spec.kind, 0.0)
    if isinstance(spec, ServeSpec) and not spec.engine.is_builtin:
        usual = float(min(spec.chips, tray_chips))
    gpus = has_gpu * usual if spec.gpus is None else spec.gpus
    return spec.model_copy(update={"gpus": gpus, "memory": spec.memory or _USUAL_MEMORY_BYTES})


def has_replicas(spec: JobSpec) -> bool:
    """Whether its gangs come and go singly while it runs."""
    return spec.kind == "serve" and (spec.gangs > 1 or isinstance(spec, RealJobSpec))


def with_layout(spec: JobSpec, layout: Layout) -> JobSpec:
    """A program's checkpoints may fit no other layout than the one that it first ran with."""
    if not isinstance(spec, RealTrainSpec):
        return spec
    if spec.has_range:  # What a checkpoint does not depend on stays as the job gave it.
        layout = layout.model_copy(update={name: getattr(spec.layout, name) for name in _BY_SIZE})
    return spec.model_copy(update={"layout": layout})


def with_layout_of(spec: JobSpec, source: JobSpec) -> JobSpec:
    """For a job that goes on from the checkpoints of `source`. Its own pins come first."""
    if not (isinstance(spec, RealTrainSpec) and isinstance(source, RealTrainSpec)):
        return spec
    config = spec.model.config  # A built-in model's is filled in later.
    if not (config == source.model.config if config else spec.model.name == source.model.name):
        return spec
    kept = source.layout.model_dump(exclude_none=True)
    pinned = spec.layout.model_dump(exclude_none=True)
    is_same_size = (spec.chips, spec.global_batch) == (source.chips, source.global_batch)
    if not (is_same_size and pinned.items() <= kept.items()):
        kept |= _FOR_ANOTHER_SIZE
    return with_layout(spec, Layout(**kept | pinned))


def with_layout_for_size(spec: JobSpec, before: JobSpec) -> JobSpec:
    """For a job that was pinned to the layout of its checkpoints, and may now have other chips."""
    is_resized = (spec.chips, spec.most_chips) != (before.chips, before.most_chips)
    if not (isinstance(spec, RealTrainSpec) and is_resized) or before.has_range:
        return spec
    return spec.model_copy(update={"layout": spec.layout.model_copy(update=_FOR_ANOTHER_SIZE)})


class Training(NamedTuple):
    """A planned program, with nothing that is private to its job."""

    spec: TrainSpec | SimulatedFinetuneSpec
    # Digests of its script's name, and of all that bears on its speed.
    script: str
    work: str
    # Of a fine-tune's tokens.
    answer_share: float = 1.0


def training_of(spec: JobSpec) -> Training | None:
    if isinstance(spec, FinetuneSpec):
        return _tuning_of(spec)
    if not isinstance(spec, RealTrainSpec):
        return None
    workload = {name: getattr(spec, name) for name in _WORKLOAD_FIELDS}
    command = " ".join(spec.command)[:4096]
    work = spec.model_dump(mode="json", include={*_WORKLOAD_FIELDS, "command", "env", "files"})
    # A script keeps its name through the edits and the arguments that change from run to run.
    script = _digest(_SCRIPT.findall(command) or command)
    return Training(TrainSpec(**workload, steps=spec.total_steps), script, _digest(work))


def _tuning_of(spec: FinetuneSpec) -> Training | None:
    if not (work := spec.workload):
        return None
    sizes = {"seq_len": work.row_tokens, "global_batch": work.batch_rows, "steps": work.steps}
    own = {name: getattr(spec, name) for name in ("chips", "layout", "method", "lora_rank")}
    planned = SimulatedFinetuneSpec(model=work.model, framework="pytorch", **sizes, **own)
    run = spec.model_dump(mode="json", include={*own, *sizes, "model", "data", "objective", "seed"})
    return Training(planned, spec.kind, _digest(run), work.answer_share)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
