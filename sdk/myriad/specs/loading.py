"""Specs from files. The client reads whatever a spec points to, so that no path is ever sent."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from myriad.errors import InvalidInput, Unavailable
from myriad.files.documents import read_document
from myriad.specs.any_job import JobSpec, TaggedJobSpec
from myriad.specs.cluster import MAX_SYSTEMS, ClusterSpec
from myriad.specs.jobs import BaseJobSpec, ModelJobSpec, ModelSource
from myriad.specs.programs import TEXT_FIELDS
from myriad.specs.real_jobs import RealJobSpec, ServeSpec, reference_fields
from myriad.validation import field_name, validate

if TYPE_CHECKING:
    from myriad.sbatch.destination import Server

JobSource = JobSpec | Mapping[str, Any] | str | os.PathLike[str]
ClusterSource = ClusterSpec | Mapping[str, Any] | str | os.PathLike[str]

JOB_SPEC = cast("type[JobSpec]", TaggedJobSpec)
_DATA_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv")
# ModelOpt states a checkpoint's format in a file of its own.
_QUANTIZATION_FILE = "hf_quant_config.json"
_MODEL_CONFIGS = ("config.json", "adapter_config.json")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load_job(
    source: JobSource, server: "Server | None" = None, arguments: Sequence[str] = ()
) -> JobSpec:
    """A job spec from a file, a mapping or a spec, with its model's config read in.

    A batch script gets the `arguments`, and `server` is asked what its directives stand for.
    """
    if arguments and not (isinstance(source, str | os.PathLike) and is_batch_script(Path(source))):
        raise InvalidInput(f"Only a batch script takes arguments, such as {arguments[0][:40]!r}.")
    if isinstance(source, BaseJobSpec):
        return with_model_config(source, Path())
    if isinstance(source, Mapping):
        return with_model_config(validate(JOB_SPEC, source), Path())
    if is_batch_script(path := Path(source)):
        from myriad.sbatch.reading import read_batch_script

        return _with_absolute_paths(read_batch_script(path, server, arguments), path.parent)
    document = read_document(path, TEXT_FIELDS)
    spec = document.validate(JOB_SPEC)
    spec = _with_absolute_paths(spec, document.path.parent)
    try:
        return with_model_config(spec, document.path.parent)
    except InvalidInput as error:
        raise InvalidInput(f"{document.place(('model',))}: {error}", error.reason) from None


def is_batch_script(path: Path) -> bool:
    """Sites name them in many ways. Only a regular file is looked into, as a pipe reads once."""
    if (suffix := path.suffix.lower()) in (".sbatch", ".slurm", ".sh"):
        return True
    if suffix in (".yaml", ".yml", ".json") or not os.path.isfile(path):  # noqa: PTH113
        return False
    with suppress(OSError), path.open("rb") as file:
        return b"\n#SBATCH" in file.read(4096)
    return False


def load_cluster(source: ClusterSource) -> ClusterSpec:
    """A cluster spec from a file, a mapping or a spec, with its system files read in."""
    if isinstance(source, ClusterSpec):
        return source
    if isinstance(source, Mapping):
        return validate(ClusterSpec, with_system_files(source, Path()))
    document = read_document(Path(source))
    data = with_system_files(document.data, document.path.parent)
    return validate(ClusterSpec, data, document.place)


def with_system_files(cluster: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The cluster's fields, with each path under `systems` replaced by that file's content."""
    fields = dict(cluster)
    for key, systems in cluster.items():
        if field_name(key) == "systems" and isinstance(systems, list):
            if len(systems) > MAX_SYSTEMS:
                raise InvalidInput(f"systems: at most {MAX_SYSTEMS}, not {len(systems):,}.")
            fields[key] = [
                read_document(folder / system).data if isinstance(system, str) else system
                for system in systems
            ]
    return fields


def with_model_config(spec: JobSpec, folder: Path) -> JobSpec:
    """The spec with the config that its model names, unless that is left to the server."""
    if not isinstance(spec, ModelJobSpec) or spec.model.config is not None:
        return spec
    return spec.model_copy(update={"model": _read_model(spec.model.name, folder)})


def _with_absolute_paths(spec: JobSpec, folder: Path) -> JobSpec:
    """A real job's paths are relative to its file. Names and hub ids stay as they are."""

    def located(field: str, reference: Any) -> Any:
        if isinstance(reference, dict):
            return {name: located(field, each) for name, each in reference.items()}
        if field != "files" and is_other_folder(reference, folder, field in ("model", "adapters")):
            return reference
        # os.path's tests, unlike Path's, do not raise on a name that is too long.
        starts_here = os.path.lexists(folder / reference.partition("/")[0])
        is_file = reference.lower().endswith(_DATA_SUFFIXES) and not reference.startswith("~")
        return str((folder / reference).absolute()) if starts_here or is_file else reference

    if not isinstance(spec, RealJobSpec):
        return spec
    changes = {name: located(name, value) for name, value in reference_fields(spec).items()}
    if isinstance(spec, ServeSpec) and spec.engine.files:
        files = located("files", spec.engine.files)
        changes["engine"] = spec.engine.model_copy(update={"files": files})
    return spec.model_copy(update=changes)


def _read_model(name: str, folder: Path) -> ModelSource:
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
    if os.path.isfile(path / "config.json"):  # noqa: PTH113 (Path's raises on a long name)
        path /= "config.json"
    elif "/" not in name and not name.lower().endswith(".json"):
        return ModelSource(name=name)
    elif is_hub_id(name, folder):
        return _model_in(_download_config(name), name)
    elif not os.path.isfile(path):  # noqa: PTH113
        raise InvalidInput(
            f"model: {path} is neither a config file nor a folder that holds a config.json.",
            "UNKNOWN_MODEL",
        )
    label = path.resolve().parent.name if path.name == "config.json" else path.stem
    return _model_in(path, label or "model")


def _model_in(path: Path, name: str) -> ModelSource:
    config = read_document(path).data
    if path.name == "config.json" and (beside := path.with_name(_QUANTIZATION_FILE)).is_file():
        settings = read_document(beside).data
        config = config | {"quantization_config": settings.get("quantization", settings)}
    return validate(ModelSource, {"name": name, "config": config}, lambda _: str(path))


def is_other_folder(name: str, folder: Path, of_model: bool) -> bool:
    """Whether a folder only shares a registered name, as a project's does with its model."""
    path = folder / name
    holds_model = of_model and any(os.path.lexists(path / each) for each in _MODEL_CONFIGS)
    return name[:1].isalnum() and "/" not in name and os.path.isdir(path) and not holds_model  # noqa: PTH112


def is_hub_id(name: str, folder: Path) -> bool:
    # A mistyped path must not turn into a request to the hub.
    return (
        bool(_HUB_ID.fullmatch(name))
        and not name.lower().endswith(".json")
        and not os.path.lexists(folder / name.partition("/")[0])
    )


def _download_config(hub_id: str) -> Path:
    # Telemetry is read once, on import; it would add requests that nobody asked for.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import errors, hf_hub_download

    try:
        path = Path(hf_hub_download(hub_id, "config.json"))
        with suppress(errors.EntryNotFoundError):  # Most models have none.
            hf_hub_download(hub_id, _QUANTIZATION_FILE, revision=path.parent.name)
        return path
    except (errors.HfHubHTTPError, errors.HFValidationError):
        raise InvalidInput(
            f"model: the Hugging Face hub has no config.json for {hub_id!r} that you may read. "
            "Check the id, set HF_TOKEN for a gated model, or give the path of a config.json.",
            "UNKNOWN_MODEL",
        ) from None
    except OSError:
        raise Unavailable(
            f"Could not fetch the config.json of {hub_id!r} from the Hugging Face hub. "
            "Check the id and your connection, or give the path of a config.json.",
            "HUB_UNREACHABLE",
        ) from None
