"""Fetching a model from the Hugging Face hub, into the hub's usual cache on this machine."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from myriad.client.transfers import Meter
from myriad.errors import InvalidInput, Unavailable
from myriad.files.model_folders import check_model, choose_files, names_in, read_configs
from myriad.registry import Progress


def fetch(hub_id: str, revision: str | None, progress: Progress | None) -> Path:
    """The folder that has the files which the model needs. Its name is the commit."""
    # A commit never changes, so the hub has nothing to add to a whole copy of one.
    if (folder := cached(hub_id, revision)) and folder.name == revision:
        return folder
    from huggingface_hub import errors

    try:
        return _download(hub_id, revision, progress)
    except InvalidInput:
        raise
    except Exception as error:  # Which errors the hub's HTTP library raises varies by release.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise InvalidInput(
                f"there is no such folder, and the Hugging Face hub has no such "
                f"{'revision' if revision else 'model'} that you may read. "
                "Check the id, or set HF_TOKEN for a gated model.",
                "UNKNOWN_MODEL",
            ) from None
        if folder:
            return folder
        why = getattr(error, "strerror", None) or type(error).__name__
        raise Unavailable(
            f"Could not fetch {hub_id} from the Hugging Face hub ({why}). "
            "Check your connection, or give the path of a folder.",
            "HUB_UNREACHABLE",
        ) from None


def cached(hub_id: str, revision: str | None = None) -> Path | None:
    """The model's folder, if this machine's cache has the whole of it. Asks the hub nothing."""
    # Telemetry is read once, on import; it would add requests that nobody asked for.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache

    for config in ("config.json", "adapter_config.json"):
        with suppress(InvalidInput, OSError, ValueError):
            if isinstance(found := try_to_load_from_cache(hub_id, config, revision=revision), str):
                folder = Path(found).parent
                check_model({name: folder / name for name in choose_files(names_in(folder))})
                return folder
    return None


def _download(hub_id: str, revision: str | None, progress: Progress | None) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_tree

    listed = list_repo_tree(hub_id, recursive=True, revision=revision)
    sizes = {entry.path: entry.size for entry in listed if hasattr(entry, "size")}
    names = choose_files(sizes)
    meter = Meter(progress, "downloading", hub_id, sum(sizes[name] for name in names))
    folder = None
    # The weights come last, so that a model which would be refused costs little.
    for name in sorted(names, key=sizes.__getitem__):
        end_bytes = meter.done_bytes + sizes[name]
        # The first file settles the commit for the rest.
        commit = folder.name if folder else revision
        path = Path(hf_hub_download(hub_id, name, revision=commit, tqdm_class=_bar(meter)))
        folder = path.parents[name.count("/")]
        meter.done_bytes = end_bytes  # What the cache had is counted, but not announced.
        read_configs({name: path})
    assert folder is not None
    return folder


def _bar(meter: Meter) -> Any:
    """A class of progress bar for the hub's library, which draws nothing and tells the meter."""
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            meter.add(int(n or 0))

    return Silent
