"""Before a real job is submitted, whatever it names by a path or a hub id is uploaded."""

import os
import tempfile
from pathlib import Path
from typing import Any

from myriad.client.datasets import Datasets
from myriad.client.models import Models
from myriad.client.parts import Sender
from myriad.client.transfers import upload
from myriad.client.versions import local_path
from myriad.errors import InvalidInput
from myriad.registry import DIGEST, Progress
from myriad.specs.any_job import JobSpec
from myriad.specs.programs import ProgramSpec
from myriad.specs.real_jobs import CommandSpec, FinetuneSpec, ServeSpec


def publish(
    transport: Sender, spec: JobSpec, validate_only: bool, progress: Progress | None = None
) -> JobSpec:
    """The spec with references and digests in place of its paths and hub ids.

    With `validate_only` the files are still uploaded, so that the server judges the job by its
    true model and data, but no version is made of them.
    """
    models, datasets = Models(transport), Datasets(transport)
    how: dict[str, Any] = {"tenant": spec.tenant, "validate_only": validate_only}
    how["progress"] = progress
    changes: dict[str, Any] = {}
    if isinstance(spec, FinetuneSpec):
        # The data goes first: it is the likelier to be wrong, and the quicker to check.
        changes["data"] = datasets.ensure(spec.data, **how)
        changes["eval_data"] = spec.eval_data and datasets.ensure(spec.eval_data, **how)
        changes["model"] = models.ensure(spec.model, **how)
    elif isinstance(spec, ServeSpec):
        base = changes["model"] = models.ensure(spec.model, **how)
        changes["adapters"] = {
            name: models.ensure(source, base=base, **how) for name, source in spec.adapters.items()
        }
        if spec.engine.files:
            files = _upload_files(transport, spec.engine, spec.tenant, progress)
            changes["engine"] = spec.engine.model_copy(update={"files": files})
    elif isinstance(spec, CommandSpec):
        changes["files"] = _upload_files(transport, spec, spec.tenant, progress)
    return spec.model_copy(update=changes) if changes else spec


def _upload_files(
    sender: Sender, spec: ProgramSpec, tenant: str | None, progress: Progress | None
) -> dict[str, str]:
    from myriad.client.archives import pack

    sent = {name: given for name, given in spec.files.items() if DIGEST.fullmatch(given)}
    with tempfile.TemporaryDirectory(prefix="myriad-") as scratch:
        paths: dict[str, Path] = {}
        for name, path in ((n, local_path(p)) for n, p in spec.files.items() if n not in sent):
            if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
                archive = paths[f"{name.removesuffix('/')}/"] = Path(scratch, str(len(paths)))
                pack(path, archive, progress)
            elif "*" in name and not os.path.lexists(path):
                raise InvalidInput(f"files: {name} is a pattern. Name the files, or their folder.")
            else:
                paths[name.removesuffix("/")] = path
        files = upload(sender, paths, "files", tenant, progress) if paths else []
    return sent | {file.path: file.digest for file in files}
