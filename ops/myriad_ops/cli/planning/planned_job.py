"""A job file as `myriad plan` and `myriad replay` read it: always as a simulation."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from myriad.errors import InvalidInput

if TYPE_CHECKING:
    from myriad.files.documents import Document
    from myriad.specs.jobs import ModelJobSpec

ASSUMED_TPOT_S = 0.05
# A real fine-tune chooses its length from its rows, unread here. This is the least.
_ASSUMED_SEQ_LEN = 1024


class PlannedJob(NamedTuple):
    spec: "ModelJobSpec"
    # False for a serving job that leaves the size of a replica to the planner.
    has_chips: bool
    assumes_tpot: bool = False


def read_planned_job(path: Path, needs_chips: bool = True) -> PlannedJob:
    from myriad.files.documents import read_document
    from myriad.specs.jobs import FIXED_SIZE, ModelJobSpec
    from myriad.specs.loading import JOB_SPEC, with_model_config
    from myriad.validation import field_name, validate
    from myriad_modelbuilder.scheduler.planning import resolve_model

    document = read_document(path)
    given = {field_name(key): value for key, value in document.data.items() if value is not None}
    kind = str(given.get("kind")).lower()
    has_twin = kind in ("finetune", "serve")
    data = _as_simulated(document, kind, given) if has_twin else document.data
    if not needs_chips:  # Any count will do until the planner has chosen.
        sized = {"chips", *FIXED_SIZE}
        data = {key: value for key, value in data.items() if field_name(key) not in sized}
        data["chips"] = given.get("segment", 1)
    elif kind == "train" and "chips" not in given:
        raise InvalidInput(f"{path}: chips: missing. Add it, or give --deadline or --budget.")
    spec = validate(JOB_SPEC, data, document.place)
    if not isinstance(spec, ModelJobSpec):
        raise InvalidInput(
            f"{path}: a {kind} runs no model, so there is nothing to plan. "
            "Give a train, finetune or serve job."
        )
    try:
        with_config = with_model_config(spec, path.parent)
    except InvalidInput as error:
        raise InvalidInput(f"{document.place(('model',))}: {error}", error.reason) from None
    assert isinstance(with_config, ModelJobSpec)
    try:
        return with_target(resolve_model(with_config), "chips" in given)
    except InvalidInput as error:
        hint = " To plan a registered model, give its folder, its config.json or its hub id."
        may_be_registered = has_twin and error.reason == "UNKNOWN_MODEL"
        raise InvalidInput(f"{path}: {error}{hint * may_be_registered}", error.reason) from None


def with_target(spec: "ModelJobSpec", has_chips: bool) -> PlannedJob:
    """With no limit, the cheapest way to serve is so large a batch that readers wait."""
    from myriad.specs.jobs import SimulatedServeSpec

    if not isinstance(spec, SimulatedServeSpec) or spec.target.tpot or spec.concurrency:
        return PlannedJob(spec, has_chips)
    if spec.request_rate:
        target = spec.target.model_copy(update={"tpot": ASSUMED_TPOT_S})
        spec = spec.model_copy(update={"target": target})
    return PlannedJob(spec, has_chips, assumes_tpot=True)


def _as_simulated(document: "Document", kind: str, given: dict[str, Any]) -> dict[str, Any]:
    """What only the host needs, such as `data` and `cpus`, has no bearing on simulated chips."""
    from myriad.specs.jobs import SimulatedFinetuneSpec, SimulatedServeSpec
    from myriad.specs.real_jobs import FinetuneSpec, ServeSpec
    from myriad.validation import field_name

    real = (ServeSpec if kind == "serve" else FinetuneSpec).model_fields
    simulated = (SimulatedServeSpec if kind == "serve" else SimulatedFinetuneSpec).model_fields
    defaults = {"chips": real["chips"].default} if kind == "serve" else {}
    dropped: set[str] = set()
    if given.get("simulate", False) is False:
        dropped = {"simulate", *real.keys() - simulated.keys()}
        if kind == "finetune" and "data" in given:
            defaults = {name: real[name].default for name in ("chips", "global_batch")}
            defaults["seq_len"] = _ASSUMED_SEQ_LEN
            if not given.keys() & {"steps", "tokens"}:
                raise InvalidInput(
                    f"{document.place(('epochs',))}: planning does not read the data, so it "
                    "cannot count epochs. Give steps: rows × epochs ÷ global_batch."
                )
    added = {name: value for name, value in defaults.items() if name not in given}
    engine = given.get("engine") if "engine" in dropped else None
    if str(engine.get("name") if isinstance(engine, dict) else engine).lower() == "vllm":
        added |= {"framework": given.get("framework", "vllm")}
    dropped |= added.keys()
    kept = {key: value for key, value in document.data.items() if field_name(key) not in dropped}
    return kept | added | ({"simulate": True} if "simulate" in dropped else {})
