"""The server's side of `kind: finetune`: admits a job, runs it, and registers the result."""

import json
import math

from myriad.errors import InvalidInput
from myriad.specs.jobs import LoraRank
from myriad.specs.real_jobs import FinetuneSpec
from myriad.validation import Name, validate
from myriad_kernel.drivers.tasks.contract import Assignment
from myriad_modelbuilder.models.extras import require_models
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ResolvedDataset, ResolvedModel
from myriad_modelbuilder.models.tuning.launching import Launcher
from myriad_modelbuilder.models.tuning.messages import RESULT
from myriad_modelbuilder.models.tuning.workload import workload_of

_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 8
_ENOUGH_STEPS = 60
# Memory is reserved for rows that fill `seq_len`, so one huge row must not decide it.
_SEQ_LENS = (1024, 2048, 3072, 4096)
_SCANNED_BYTES = 20 * 10**6
_FEWEST_BYTES_PER_TOKEN = 3
# A model whose template knows no tools is shown worked examples.
_TOOL_EXAMPLE_TOKENS = 700
_LEARNING_RATES = {"sft": {"lora": 1e-3, "full": 1e-4}, "dpo": {"lora": 2e-4, "full": 1e-5}}


class TuningRunner:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def admit(self, tenant: str, spec: FinetuneSpec, job_id: str | None = None) -> FinetuneSpec:
        """Defaults are stored too, so that a run which spans an upgrade keeps its settings."""
        require_models()
        model = self._registry.model(tenant, spec.model)
        _check_tunable(model)
        data = self._registry.dataset(tenant, spec.data)
        eval_data = self._registry.dataset(tenant, spec.eval_data) if spec.eval_data else None
        objective = _objective(spec, data, eval_data)
        seq_len = spec.seq_len or max(_default_seq_len(each) for each in (data, eval_data) if each)
        spec = spec.model_copy(
            update={
                "model": model.reference,
                "data": data.reference,
                "eval_data": eval_data and eval_data.reference,
                "output": spec.output or _default_output(spec, model),
                "objective": objective,
                "lora_rank": _adapter_rank(model) or spec.lora_rank,
                "epochs": None if spec.steps else spec.epochs or _default_epochs(spec, data.rows),
                "seq_len": min(seq_len, model.context_tokens or seq_len),
                "learning_rate": spec.learning_rate or _LEARNING_RATES[objective][spec.method],
            }
        )
        if spec.output in self._registry.remote_models(tenant):
            raise InvalidInput(f"output: {spec.output} is a remote model. Choose another name.")
        return spec.model_copy(update={"workload": workload_of(spec, model, data)})

    async def run(self, assignment: Assignment[FinetuneSpec]) -> str:
        tenant, spec = assignment.tenant, assignment.spec
        assert spec.output
        await assignment.create_folder({})
        outcome = await Launcher(assignment, self._registry).run()
        result = await assignment.files().save(RESULT)
        output = await self._registry.add_tuned(
            tenant,
            spec.output,
            result,
            base=spec.model,
            dataset=spec.data,
            job_id=assignment.job_id,
            metrics=outcome.metrics,
        )
        assignment.log(f"Registered {output}.")
        return output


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


def _objective(spec: FinetuneSpec, data: ResolvedDataset, eval_data: ResolvedDataset | None) -> str:
    objective = spec.objective or ("dpo" if data.has_pairs else "sft")
    for name, rows in ("data", data), ("eval_data", eval_data):
        if objective == "dpo" and rows and not rows.has_pairs:
            raise InvalidInput(
                f"{name}: DPO needs rows of `prompt`, `chosen` and `rejected`, and "
                f"{rows.reference} has no such pairs.",
                "INVALID_DATASET",
            )
    return objective


def _default_epochs(spec: FinetuneSpec, rows: int) -> float:
    """A small data set needs more passes, or the run ends before the model has learned."""
    enough = math.ceil(_ENOUGH_STEPS * spec.global_batch / rows)
    return float(min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS))


def _default_seq_len(data: ResolvedDataset) -> int:
    with data.path.open("rb") as file:
        tokens = max(
            len(row) / _FEWEST_BYTES_PER_TOKEN + _TOOL_EXAMPLE_TOKENS * (b'"tools":' in row)
            for row in file.readlines(_SCANNED_BYTES)
        )
    return next((each for each in _SEQ_LENS if each >= tokens), _SEQ_LENS[-1])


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
