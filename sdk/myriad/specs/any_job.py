"""A job of any kind: choosing its class, and changing it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag, TypeAdapter, ValidationError

from myriad.errors import suggest
from myriad.specs.jobs import (
    FIXED_SIZE,
    GangSpec,
    Priority,
    Replicas,
    SimulatedFinetuneSpec,
    SimulatedServeSpec,
    TrainSpec,
)
from myriad.specs.real_jobs import CommandSpec, FinetuneSpec, RealTrainSpec, ServedModels, ServeSpec
from myriad.specs.scaling import Autoscale
from myriad.validation import Count, Duration, Name, Spec, field_error, field_name

_KINDS = ("train", "gang", "finetune", "serve", "command")
# What transformers, peft and Axolotl call a fine-tune's fields.
_TUNING_NAMES = {
    **dict.fromkeys(("base_model", "model_name", "model_name_or_path"), "model"),
    **dict.fromkeys(("dataset", "datasets", "train_dataset", "train_file"), "data"),
    **dict.fromkeys(("eval_dataset", "validation_file"), "eval_data"),
    **dict.fromkeys(("batch_size", "per_device_train_batch_size"), "global_batch"),
    **dict.fromkeys(("num_epochs", "num_train_epochs"), "epochs"),
    **dict.fromkeys(("max_length", "max_seq_length", "sequence_len"), "seq_len"),
    **dict.fromkeys(("r", "lora_r"), "lora_rank"),
    "lr": "learning_rate",
    "max_steps": "steps",
    "output_dir": "output",
}
_REAL_AND_SIMULATED: dict[str, tuple[type[Spec], type[Spec]]] = {
    "finetune": (FinetuneSpec, SimulatedFinetuneSpec),
    "serve": (ServeSpec, SimulatedServeSpec),
}


def _with_plain_kind(data: Any) -> Any:
    if not isinstance(data, Mapping):
        return data
    keys = {field_name(key): key for key in data}
    for key in data:
        if keys[field_name(key)] != key:
            raise field_error(keys[field_name(key)], "given twice. Keep one")
    if "kind" not in keys:
        raise field_error("kind", f"missing. Add one of: {', '.join(_KINDS)}")
    kind = str(data[keys["kind"]]).lower()
    if kind not in _KINDS:
        raise field_error(keys["kind"], f"unknown kind {kind[:60]!r}. {suggest(kind, _KINDS)}")
    plain: dict[str, Any] = {"kind": kind}
    if kind in _REAL_AND_SIMULATED:
        plain["simulate"] = _simulates(kind, data.get(keys.get("simulate")), keys)
    if kind == "train" and data.get(keys.get("command")) is None:
        data = _without_program(data, keys)
    elif kind == "train" and "model" not in keys:
        raise field_error("model", "missing. To run a script with no plan, write `kind: command`")
    if "nodes" in keys:
        raise field_error(keys["nodes"], "unknown field. Give the `chips` of all nodes together")
    return {k: v for k, v in data.items() if k not in map(keys.get, plain)} | plain


def _without_program(data: Mapping[Any, Any], keys: Mapping[str, Any]) -> dict[Any, Any]:
    program = RealTrainSpec.model_fields.keys() - TrainSpec.model_fields.keys()
    for name, key in keys.items():
        if name in program and data[key] is not None:
            raise field_error(key, "only a real job has this. Add a `command`, or leave it out")
    return {key: value for key, value in data.items() if field_name(key) not in program}


def _simulates(kind: str, flag: object, keys: Mapping[str, Any]) -> bool:
    try:
        simulates = flag is not None and TypeAdapter(bool).validate_python(flag)
    except ValidationError:
        raise field_error(keys["simulate"], "should be true or false") from None
    real, simulated = (spec.model_fields for spec in _REAL_AND_SIMULATED[kind])
    for name, key in keys.items():
        if kind == "finetune" and not simulates and name in _TUNING_NAMES:
            raise field_error(key, f"unknown field. Did you mean {_TUNING_NAMES[name]!r}?")
        if simulates and name in real and name not in simulated:
            raise field_error(key, "only a real job has this. Leave it out, or `simulate`")
        if not simulates and name in simulated and name not in real:
            raise field_error(key, "only a simulated job has this. Add `simulate: true`")
    if kind == "finetune" and not simulates and "data" not in keys:
        raise field_error("data", "missing. Give a data set to tune on, or add `simulate: true`")
    return simulates


def _kind_tag(data: Any) -> str:
    fields = data if isinstance(data, Mapping) else getattr(data, "__dict__", {})
    if fields.get("kind") == "train" and "command" in map(field_name, fields):
        return "<real train>"
    return f"<{'simulated ' * bool(fields.get('simulate'))}{fields.get('kind', 'gang')}>"


JobSpec = (
    TrainSpec
    | GangSpec
    | SimulatedFinetuneSpec
    | SimulatedServeSpec
    | FinetuneSpec
    | ServeSpec
    | CommandSpec
    | RealTrainSpec
)
# The same union, for pydantic: it picks the class by `kind`, so that errors speak of one kind only.
TaggedJobSpec = Annotated[
    Annotated[TrainSpec, Tag("<train>")]
    | Annotated[GangSpec, Tag("<gang>")]
    | Annotated[SimulatedFinetuneSpec, Tag("<simulated finetune>")]
    | Annotated[SimulatedServeSpec, Tag("<simulated serve>")]
    | Annotated[FinetuneSpec, Tag("<finetune>")]
    | Annotated[ServeSpec, Tag("<serve>")]
    | Annotated[CommandSpec, Tag("<command>")]
    | Annotated[RealTrainSpec, Tag("<real train>")],
    Discriminator(_kind_tag),
    BeforeValidator(_with_plain_kind),
]


class JobChanges(Spec):
    """What may change. Fields left out stay as they are."""

    # While the job waits. An admin may also set the time limit of one that runs.
    priority: Priority | None = None
    preemptible: bool | None = None
    time_limit: Duration | None = None
    pool: Name | None = None
    # `chips` alone takes away a range, and its deadline.
    chips: Count | None = None
    max_chips: Count | None = None
    segment: Count | None = None
    # For a serving job, at any time. `replicas` alone turns autoscaling off.
    replicas: Replicas | None = None
    autoscale: Autoscale | None = None
    serves: ServedModels | None = None

    @property
    def is_about_serving(self) -> bool:
        return self.model_dump(exclude_none=True).keys() <= {"replicas", "autoscale", "serves"}

    @property
    def is_about_time(self) -> bool:
        return self.model_dump(exclude_none=True).keys() == {"time_limit"}

    def as_fields(self, spec: JobSpec) -> dict[str, Any]:
        """The fields of the spec that these replace."""
        fields = self.model_dump(exclude_none=True, exclude={"serves"})
        if self.pool:
            fields["pools"] = ()
        if self.chips and spec.has_range and not self.max_chips:
            fields |= FIXED_SIZE
        if self.replicas:
            fields.setdefault("autoscale", None)
        if self.serves:
            fields |= dict(self.serves)
        return fields
