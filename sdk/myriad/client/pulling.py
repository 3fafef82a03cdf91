"""A version as a folder that plain transformers and peft load."""

import json
import shutil
from pathlib import Path

from myriad.client.bridge import Sender
from myriad.client.transfers import Meter, download, file_errors
from myriad.errors import InvalidInput, MyriadError
from myriad.files.model_folders import ADAPTER_CONFIG, is_model_file
from myriad.registry import ModelVersion, Progress, StoredFile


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
