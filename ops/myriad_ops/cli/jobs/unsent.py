"""The commonest slip in a first job: its script is here, and was not sent."""

import os
import re
from pathlib import Path, PurePosixPath

from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import CommandSpec
from myriad_ops.cli.output import note

_RELATIVE_SCRIPT = re.compile(r"(?<!\S)(?:\./)?(\w[\w./-]{0,200}\.(?:py|sh|ipynb))(?!\S)")


def warn_of_unsent_script(spec: JobSpec, folder: Path) -> None:
    """Only a warning, since the command may fetch the script, or change to a mounted folder."""
    if not isinstance(spec, CommandSpec) or spec.resume_from:
        return
    sent = {name.removesuffix("/") for name in spec.files}
    for script in _RELATIVE_SCRIPT.findall(" ".join(spec.command)):
        top = PurePosixPath(script).parts[0]
        if not sent & {".", top} and os.path.isfile(folder / script):  # noqa: PTH113 (long names)
            how = f"Add {top} to its `files`, or give `myriad run` --file {top}."
            note(f"warning: the job will not find {script}. {how}")
            return
