"""The server's side of one attempt: starts the program on each tray, and relays its reports."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path

from myriad.errors import MyriadError
from myriad.specs.real_jobs import FinetuneSpec
from myriad.units import format_bytes
from myriad_kernel.core.steps import Pace
from myriad_kernel.core.tasks import processes_on_host
from myriad_kernel.drivers.node.launch import Ending, Launch
from myriad_kernel.drivers.node.ranks.step_lines import StepLine
from myriad_kernel.drivers.node.ray_cluster.access import LOOPBACK
from myriad_kernel.drivers.node.sandbox import Sandbox
from myriad_kernel.drivers.tasks import command
from myriad_kernel.drivers.tasks.contract import Assignment, Program, WorkerLost
from myriad_kernel.drivers.tasks.steps.timing import StepTimer
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ModelFiles, ResolvedDataset
from myriad_modelbuilder.models.tuning.messages import (
    CHECKPOINT_FILE,
    CUT_OFF,
    FAILED,
    OUTCOME,
    REQUEST,
    REQUEST_VARIABLE,
    Gang,
    Outcome,
    TuningRequest,
)
from myriad_modelbuilder.models.tuning.program import PYTHON_ARGUMENTS

# Each report is a commit, so reports are gathered for this long.
_REPORT_WALL_S = 0.2
_VARIABLES = {
    # Models come from the registry's folders, never from a hub.
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # Only to label its log, torch would ask DNS for each rank's name. It needs no other look-up.
    "RES_OPTIONS": "attempts:0",
    # Its warnings advise on settings that a user of a fine-tune cannot change.
    "TORCH_CPP_LOG_LEVEL": "ERROR",
}


class Launcher:
    def __init__(self, assignment: Assignment[FinetuneSpec], registry: Registry) -> None:
        self._assignment, self._registry = assignment, registry
        self._written = asyncio.Queue[float]()

    async def run(self) -> Outcome:
        """The first tray to fail ends the others, which would otherwise wait for it."""
        programs, addresses, port = await command.Gang.open(self._assignment)
        gang = self._gang(addresses[0], port)
        async with asyncio.TaskGroup() as group:
            saving = group.create_task(self._save_checkpoints())
            running = (
                self._run_tray(program, addresses[tray], replace(gang, tray=tray))
                for tray, program in enumerate(programs)
            )
            await asyncio.wait(list(map(group.create_task, running)))
            saving.cancel()
        return await self._outcome(gang)

    def _gang(self, address: str, port: int) -> Gang:
        spec, chips = self._assignment.spec, tuple(self._assignment.trays.values())
        sharding = self._assignment.plan_variables.get("MYRIAD_SHARDING")
        processes = chips if sharding else (processes_on_host(spec, sum(chips)),)
        is_sharded = (sharding or spec.layout.sharding) == "fsdp"
        return Gang(processes, is_sharded=is_sharded, address=address, port=port)

    async def _run_tray(self, program: Program, address: str, gang: Gang) -> None:
        async with asyncio.TaskGroup() as group:
            running = group.create_task(program.run(partial(self._launch, address, gang)))
            if gang.tray == 0:
                await self._relay(program, running)
        await self._check(running.result(), gang)

    async def _launch(self, address: str, gang: Gang) -> Launch:
        assignment, registry = self._assignment, self._registry
        tenant, spec, files = assignment.tenant, assignment.spec, assignment.files(gang.tray)

        async def fetched(reference: str) -> ResolvedDataset:
            dataset = registry.dataset(tenant, reference)
            # A variable holds little, and one label shows that there are some.
            return replace(dataset, path=await files.fetch(dataset.path), labels=dataset.labels[:1])

        model = registry.model(tenant, spec.model)
        assert model.files
        base = await files.fetch(model.files.base)
        adapter = await files.fetch(model.files.adapter) if model.files.adapter else None
        request = TuningRequest(
            spec=spec.model_copy(update={"workload": None, "webhook": None, "after": ()}),
            model=replace(model, files=ModelFiles(base, adapter)),
            data=await fetched(spec.data),
            eval_data=await fetched(spec.eval_data) if spec.eval_data else None,
            folder=await files.folder(),
            measured_step=assignment.measured_step,
            gang=gang,
        )
        variables = _VARIABLES | {REQUEST_VARIABLE: REQUEST.dump_json(request).decode()}
        if address == LOOPBACK:  # NCCL would listen on the machine's network all the same.
            variables["NCCL_SOCKET_IFNAME"] = "lo"
        # It runs only Myriad's own code, so it asks no machine for a sandbox.
        sandbox = Sandbox(is_on=False)
        return Launch(
            PYTHON_ARGUMENTS, request.folder, variables, address, sandbox, is_own_python=True
        )

    async def _relay(self, program: Program, running: asyncio.Task[Ending]) -> None:
        assignment, timer, done = self._assignment, StepTimer(), 0
        while (read := await program.reports(done))[0]:
            (items, done), pace = read, None
            for line in items:
                if not (isinstance(line, StepLine) and line.step is not None and line.steps):
                    continue
                if line.checkpoint:
                    self._written.put_nowait(line.step / line.steps)
                else:
                    assignment.measured(line.step, line.figures, line.step / line.steps)
                if line.step_s:
                    timer.add(line.step, line)
                    pace = Pace(
                        line.step, line.steps, None, timer.step_s, timer.pause_s, timer.samples
                    )
            if pace:
                assignment.paced(pace)
            await assignment.stored()  # The next read lets the node forget these.
            await asyncio.wait([running], timeout=_REPORT_WALL_S)

    async def _save_checkpoints(self) -> None:
        """One counts once the server has it. Tuning does not wait, so a slow network skips some."""
        while True:
            progress = await self._written.get()
            if self._written.empty():
                await self._assignment.files().save(CHECKPOINT_FILE)
                self._assignment.checkpointed(progress)

    async def _check(self, ending: Ending, gang: Gang) -> None:
        if ending.error:
            raise MyriadError(ending.error, "WORKER_FAILED")
        if ending.outgrown_bytes:
            raise WorkerLost(
                f"its worker was killed for using more than the "
                f"{format_bytes(ending.outgrown_bytes)} of memory that come with its chips."
            )
        if ending.status == CUT_OFF:
            raise WorkerLost("its processes lost touch with each other.")
        if not 0 <= ending.status <= 128:
            raise WorkerLost("its worker's process died, perhaps for want of memory.")
        if ending.status:
            outcome = await self._outcome(gang) if ending.status == FAILED else Outcome()
            unknown = f"Tuning exited with status {ending.status}. The job's log says why."
            raise MyriadError(outcome.error or unknown, outcome.reason or "WORKER_FAILED")

    async def _outcome(self, gang: Gang) -> Outcome:
        path: Path = await self._assignment.files(gang.tray).save(gang.outcome_file)
        return OUTCOME.validate_json(await asyncio.to_thread(path.read_bytes))
