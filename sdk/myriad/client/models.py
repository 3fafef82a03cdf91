"""`client.models`."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack, get_args

from myriad.client import evaluating, hub
from myriad.client.datasets import Datasets
from myriad.client.inference_calls import Inference
from myriad.client.parts import Sender, Via, one_call, several_calls
from myriad.client.rpc import Call, one, word
from myriad.client.transfers import Meter, call, download, file_errors, upload
from myriad.client.versions import (
    Source,
    Versions,
    checked_name,
    is_reference,
    local_path,
    looks_like_file,
)
from myriad.errors import InvalidInput, MyriadError
from myriad.files.model_folders import (
    ADAPTER_CONFIG,
    ModelFacts,
    check_model,
    choose_files,
    is_model_file,
    names_in,
)
from myriad.registry import (
    QUANTIZATIONS,
    Evaluation,
    EvaluationRun,
    ModelVersion,
    Progress,
    StoredFile,
    Task,
)
from myriad.specs.evaluation import EvaluationSpec
from myriad.specs.loading import is_hub_id
from myriad.validation import Amount, validate


class Provider(NamedTuple):
    base_url: str
    key_variable: str


# As https://cloud.baidu.com/doc/WENXINWORKSHOP/s/Zm2ycv77m gives it. Untried on the live service.
PROVIDERS = {"qianfan": Provider("https://qianfan.baidubce.com/v2", "QIANFAN_API_KEY")}
# The server reads and writes all of a model's weights, perhaps after those of others.
_REWRITING_S = 6 * 3600.0


class Models(Versions[Via, ModelVersion]):
    _noun = "Model"
    _record = ModelVersion

    @several_calls
    def add(
        self: "Models[Sender]",
        source: Source,
        name: str | None = None,
        *,
        task: str | None = None,
        base: Source | None = None,
        revision: str | None = None,
        tenant: str | None = None,
        progress: Progress | None = None,
    ) -> ModelVersion:
        """Register a folder or a hub id. If its content has not changed, no version is made.

        `task` is told from the files by default. `base` is the model under a LoRA adapter.
        """
        task = task and word("task", task, get_args(Task))
        return self._add(source, name, base, revision, tenant, progress, task=task)

    @one_call
    def add_remote(
        self,
        name: str,
        model: str,
        *,
        provider: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        task: str = "chat",
        tenant: str | None = None,
    ) -> Call[ModelVersion]:
        """Register `model` at an OpenAI-compatible address. For admins.

        A `provider` gives the address, and the environment variable that has the key.
        """
        if provider:
            preset = PROVIDERS[word("provider", provider, PROVIDERS)]
            base_url = base_url or preset.base_url
            if not (api_key := api_key or os.environ.get(preset.key_variable)):
                raise InvalidInput(f"{provider} needs an API key. Set {preset.key_variable}.")
        if not base_url:
            raise InvalidInput(f"Give a base URL, or a provider: {', '.join(PROVIDERS)}.")
        fields = {"base_url": base_url, "model": model, "api_key": api_key, "task": task}
        return call("CreateRemoteModel", one(ModelVersion), tenant=tenant, name=name, **fields)

    @several_calls
    def ensure(
        self: "Models[Sender]",
        source: Source,
        *,
        base: Source | None = None,
        tenant: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> str:
        """A reference for a job. A folder or a hub id is registered, unless some version has it."""
        if is_reference(source, of_model=True):
            return str(source)
        options = {"reuse_earlier": True, "validate_only": validate_only}
        return self._add(source, None, base, None, tenant, progress, **options).reference

    @one_call
    def merge(self, adapter: str, name: str, *, tenant: str | None = None) -> Call[ModelVersion]:
        """Fold an adapter into its base, as a version of `name` with whole weights."""
        fields = {"reference": adapter, "name": name, "tenant": tenant}
        return call("MergeModel", one(ModelVersion), **fields).within(_REWRITING_S)

    @several_calls
    def evaluate(
        self: "Models[Sender]",
        models: Source | Sequence[Source],
        data: Source,
        *,
        watch: Callable[[EvaluationRun], object] | None = None,
        **options: Unpack[evaluating.EvaluationOptions],
    ) -> list[Evaluation]:
        """Compare models on a data set, each with the first, and store the results with them.

        Folders, hub ids and files are registered first. `watch` is told of progress each second.
        """
        tenant, sources = (
            options.get("tenant"),
            [models] if isinstance(models, str | os.PathLike) else models,
        )
        # Refused before anything is uploaded.
        given = {**options, "models": list(map(str, sources)), "data": str(data)}
        spec = validate(EvaluationSpec, given)
        served = {each.name for each in Inference(self._transport).endpoints(tenant=tenant)}

        def reference(source: Source) -> str:
            return str(source) if source in served else self.ensure(source, tenant=tenant)

        found = {
            "data": Datasets(self._transport).ensure(data, tenant=tenant),
            "models": tuple(map(reference, sources)),
            "judge": spec.judge and reference(spec.judge),
        }
        return evaluating.evaluate(self._transport, spec.model_copy(update=found), watch)

    @several_calls
    def require_no_worse(
        self: "Models[Sender]",
        new: Source,
        old: Source,
        data: Source,
        *,
        margin: float = 0.0,
        watch: Callable[[EvaluationRun], object] | None = None,
        **options: Unpack[evaluating.EvaluationOptions],
    ) -> list[Evaluation]:
        """Evaluate both, and raise `Conflict` if `new` is worse by more than `margin`."""
        margin = validate(Amount, margin, lambda _: "margin")
        before, after = self.evaluate([old, new], data, watch=watch, **options)
        evaluating.require_no_worse(after, before, margin)
        return [before, after]

    @several_calls
    def pull_gguf(
        self: "Models[Sender]",
        reference: str,
        file: Source | None = None,
        *,
        quantize: str | None = None,
        tenant: str | None = None,
        progress: Progress | None = None,
    ) -> Path:
        """Download a version as one GGUF file, for llama.cpp. An adapter is merged into it.

        `quantize` is a type such as `q4_k_m`. By default the weights keep theirs.
        """
        quantize = quantize and word("quantization", quantize, QUANTIZATIONS)
        version = self.get(reference, tenant=tenant)
        name = "-".join(filter(None, (version.name, str(version.version), quantize)))
        path = local_path(file or Path(f"{name}.gguf").name)
        if os.path.lexists(path):
            raise InvalidInput(f"{path} exists already. Choose another name for the file.")
        fields = {"reference": version.reference, "quantize": quantize, "tenant": tenant}
        export = call("ExportGguf", one(StoredFile), **fields).within(_REWRITING_S)
        stored = self._transport.send(export)
        draft = path.with_name(f".{path.name}.{stored.digest[-8:]}.part")
        meter = Meter(progress, "downloading", version.reference, stored.size_bytes)
        download(self._transport, version.tenant, stored, draft, meter)
        with file_errors("write", path):
            return draft.rename(path)

    @several_calls
    def pull(
        self: "Models[Sender]",
        reference: str,
        folder: Source | None = None,
        *,
        with_base: bool = False,
        tenant: str | None = None,
        progress: Progress | None = None,
    ) -> Path:
        """Download a version into an empty folder, for plain transformers or peft.

        An adapter's config names its base's hub id. If there is none, or with `with_base`, the
        base is put in `base/` inside the folder.
        """
        version = self.get(reference, tenant=tenant)
        if version.remote:
            raise InvalidInput(f"{version.reference} is at a provider, and has no files to pull.")
        base = self.get(version.base, tenant=tenant) if version.base else None
        path = local_path(folder or Path(f"{version.name}-{version.version}").name)
        pull_model(self._transport, version, base, path, with_base, progress)
        return path

    def _add(
        self: "Models[Sender]",
        source: Source,
        name: str | None,
        base: Source | None,
        revision: str | None,
        tenant: str | None,
        progress: Progress | None,
        **fields: Any,
    ) -> ModelVersion:
        folder = local_path(source)
        name = checked_name(name, Path(os.path.abspath(folder)).name)  # noqa: PTH100 (keeps links)
        try:
            if (
                isinstance(source, str)
                and is_hub_id(source, Path())
                and not looks_like_file(source)
            ):
                folder = hub.fetch(source, revision, progress)
                fields |= {"hub_id": source, "hub_commit": folder.name}
            elif revision:
                raise InvalidInput("only a hub id has revisions.")
            paths, facts = _read_folder(folder)
            if base and not facts.is_adapter:
                raise InvalidInput("only a LoRA adapter has a base, and these are whole weights.")
        except InvalidInput as error:
            raise InvalidInput(f"{source}: {error}", error.reason) from None
        if base:
            dry = fields.get("validate_only", False)
            fields["base"] = self.ensure(base, tenant=tenant, validate_only=dry, progress=progress)
        files = upload(self._transport, paths, name, tenant, progress)
        fields |= {"tenant": tenant, "name": name, "files": files}
        return self._transport.send(call("CreateModel", one(ModelVersion), **fields))


def _read_folder(folder: Path) -> tuple[dict[str, Path], ModelFacts]:
    with file_errors("read", folder):
        if not folder.is_dir():
            problem = "this is a file" if folder.exists() else "there is no such folder"
            raise InvalidInput(
                f"{problem}. Give a model's folder, or a hub id such as org/name.", "UNKNOWN_MODEL"
            )
        paths = {name: folder / name for name in choose_files(names_in(folder))}
        return paths, check_model(paths)


def pull_model(
    sender: Sender,
    version: ModelVersion,
    base: ModelVersion | None,
    folder: Path,
    with_base: bool,
    progress: Progress | None,
) -> None:
    """The folder gets its files only once they are all there and checked."""
    files = _files(version)
    # An adapter is of no use without its base, so one that is not on the hub comes along.
    with_base = base is not None and (with_base or not base.hub_id)
    if base:
        files = {name: file for name, file in _files(base).items() if _is_for_inputs(name)} | files
        files |= {f"base/{name}": file for name, file in _files(base).items() if with_base}
    meter = Meter(progress, "downloading", version.reference, 0)
    meter.total_bytes = sum(file.size_bytes for file in files.values())
    with file_errors("write", folder):
        if folder.exists() and any(folder.iterdir()):
            raise InvalidInput(f"{folder} is not empty. Choose another folder.")
        folder = folder.resolve()
        draft = folder.with_name(f".{folder.name}.{version.version}.part")
        for name, file in files.items():
            download(sender, version.tenant, file, draft / name, meter)
        if base:
            hub = {"base_model_name_or_path": base.hub_id, "revision": base.hub_commit}
            local = {"base_model_name_or_path": str(folder / "base"), "revision": None}
            config = json.loads((draft / ADAPTER_CONFIG).read_bytes())
            config |= local if with_base else hub
            (draft / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2) + "\n")
        folder.mkdir(exist_ok=True)
        for entry in {name.partition("/")[0] for name in files}:
            shutil.move(draft / entry, folder / entry)
        shutil.rmtree(draft)


def _files(version: ModelVersion) -> dict[str, StoredFile]:
    if not all(is_model_file(file.path) for file in version.files):
        raise MyriadError(f"{version.reference} has files that this client does not know. Upgrade.")
    return {file.path: file for file in version.files}


def _is_for_inputs(name: str) -> bool:
    """The tokenizer, the chat template and the image processor."""
    parts = "token", "vocab", "merges", "chat_template", "processor", ".model"
    return any(part in name for part in parts)
