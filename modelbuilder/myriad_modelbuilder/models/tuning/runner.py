"""The server's side of `kind: finetune`: admits a job, relays its worker, registers the result."""

import asyncio
import json
import math
from contextlib import aclosing
from dataclasses import replace

from myriad.errors import InvalidInput, MyriadError
from myriad.specs.jobs import LoraRank
from myriad.specs.real_jobs import FinetuneSpec
from myriad.validation import Name, validate
from myriad_kernel.drivers.tasks.contract import Assignment
from myriad_modelbuilder.models.extras import require_models
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ModelFiles, ResolvedDataset, ResolvedModel
from myriad_modelbuilder.models.serving.engine import startup
from myriad_modelbuilder.models.tuning.memory import peak_bytes
from myriad_modelbuilder.models.tuning.messages import (
    CHECKPOINT_FILE,
    CheckpointSaved,
    LogLine,
    StepMeasured,
    TuningFinished,
    TuningRequest,
)

_WORKER = "myriad_modelbuilder.models.tuning.worker:TuningWorker"
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 8
_ENOUGH_STEPS = 60
_LEARNING_RATES = {"lora": 1e-3, "full": 1e-4}


class TuningRunner:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def admit(self, tenant: str, spec: FinetuneSpec, job_id: str | None = None) -> FinetuneSpec:
        """Defaults are stored too, so that a run which spans an upgrade keeps its settings."""
        require_models()
        model = self._registry.model(tenant, spec.model)
        _check_tunable(model)
        if spec.gpus and spec.gpus > 1:
            raise InvalidInput("gpus: a fine-tune uses one GPU at most.")
        data = self._registry.dataset(tenant, spec.data)
        eval_data = self._registry.dataset(tenant, spec.eval_data) if spec.eval_data else None
        spec = spec.model_copy(
            update={
                "model": model.reference,
                "data": data.reference,
                "eval_data": eval_data and eval_data.reference,
                "output": spec.output or _default_output(spec, model),
                "lora_rank": _adapter_rank(model) or spec.lora_rank,
                "epochs": None if spec.steps else spec.epochs or _default_epochs(spec, data.rows),
                "seq_len": min(spec.seq_len, model.context_tokens or spec.seq_len),
                "learning_rate": spec.learning_rate or _LEARNING_RATES[spec.method],
            }
        )
        if spec.output in self._registry.remote_models(tenant):
            raise InvalidInput(f"output: {spec.output} is a remote model. Choose another name.")
        return spec.model_copy(update={"memory": spec.memory or peak_bytes(spec, model, data)})

    async def run(self, assignment: Assignment[FinetuneSpec]) -> str:
        tenant, spec = assignment.tenant, assignment.spec
        assert spec.output
        await assignment.create_folder({})
        order = await self._order(assignment)
        finished = await _tune(assignment, order)
        result = await assignment.files().save(str(finished.folder.relative_to(order.folder)))
        output = await self._registry.add_tuned(
            tenant,
            spec.output,
            result,
            base=spec.model,
            dataset=spec.data,
            job_id=assignment.job_id,
            metrics=finished.metrics,
        )
        assignment.log(f"Registered {output}.")
        return output

    async def _order(self, assignment: Assignment[FinetuneSpec]) -> TuningRequest:
        tenant, spec, files = assignment.tenant, assignment.spec, assignment.files()

        async def fetched(reference: str) -> ResolvedDataset:
            dataset = self._registry.dataset(tenant, reference)
            return replace(dataset, path=await files.fetch(dataset.path))

        model = self._registry.model(tenant, spec.model)
        assert model.files
        base = await files.fetch(model.files.base)
        adapter = await files.fetch(model.files.adapter) if model.files.adapter else None
        return TuningRequest(
            spec=spec,
            model=replace(model, files=ModelFiles(base, adapter)),
            data=await fetched(spec.data),
            eval_data=await fetched(spec.eval_data) if spec.eval_data else None,
            folder=await files.folder(),
            measured_step=assignment.measured_step,
        )


async def _tune(assignment: Assignment[FinetuneSpec], order: TuningRequest) -> TuningFinished:
    worker, written = await assignment.spawn(startup.TARGET, _WORKER), asyncio.Queue[float]()
    async with asyncio.TaskGroup() as tasks, aclosing(worker.follow("tune", order)) as events:
        saving = tasks.create_task(_save_checkpoints(assignment, written))
        async for event in events:
            match event:
                case LogLine(line):
                    assignment.log(line)
                case StepMeasured(step, values, progress):
                    assignment.measured(step, values, progress)
                case CheckpointSaved(progress):
                    written.put_nowait(progress)
                case TuningFinished():
                    saving.cancel()
                    return event
        raise MyriadError("The tuning worker ended without a result.")


async def _save_checkpoints(
    assignment: Assignment[FinetuneSpec], written: asyncio.Queue[float]
) -> None:
    """One counts once the server has it. Tuning does not wait, so a slow network skips some."""
    while True:
        progress = await written.get()
        if written.empty():
            await assignment.files().save(CHECKPOINT_FILE)
            assignment.checkpointed(progress)


def _check_tunable(model: ResolvedModel) -> None:
    if model.remote:
        problem = "is at a remote provider, so its weights are not here"
    elif model.task != "chat":
        problem = f"is {'an embedding' if model.task == 'embedding' else 'a vision'} model"
    else:
        return
    raise InvalidInput(
        f"model: {model.reference} {problem}. Only local chat models can be tuned.", "NOT_TUNABLE"
    )


def _default_epochs(spec: FinetuneSpec, rows: int) -> float:
    """A small data set needs more passes, or the run ends before the model has learned."""
    enough = math.ceil(_ENOUGH_STEPS * spec.global_batch / rows)
    return float(min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS))


def _default_output(spec: FinetuneSpec, model: ResolvedModel) -> str:
    name = spec.name or f"{model.reference.partition('@')[0].removesuffix('-tuned')}-tuned"
    try:
        return validate(Name, name)
    except InvalidInput:
        raise InvalidInput(
            f"output: missing, and {name!r} cannot name a model. "
            "Give up to 63 letters, digits, dots, dashes and underscores."
        ) from None


def _adapter_rank(model: ResolvedModel) -> int | None:
    """An adapter that is tuned further keeps its rank."""
    if not model.files or not model.files.adapter:
        return None
    rank = json.loads((model.files.adapter / "adapter_config.json").read_bytes()).get("r")
    checked: int = validate(LoraRank, rank, lambda _: f"{model.reference}, adapter_config.json, r")
    return checked
