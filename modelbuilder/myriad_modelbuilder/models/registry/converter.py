"""Rewriting an uploaded data set as chat messages."""

import asyncio
import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.datasets import read_dataset
from myriad_kernel.store.disk import flush
from myriad_modelbuilder.models.registry.children import call_in_child

# Parsing holds the interpreter's lock, so in a thread a larger file would slow every call.
_LARGEST_IN_THREAD_BYTES = 200_000


async def convert(source: Path, target: Path, name: str) -> tuple[dict[str, Any], str]:
    """The data set's facts and the digest of `target`. Errors call the source `name`."""
    try:
        if await asyncio.to_thread(lambda: source.stat().st_size <= _LARGEST_IN_THREAD_BYTES):
            return await asyncio.to_thread(rewrite, source, target)
        facts, digest = await call_in_child(
            "check the data set", f"{__name__}:rewrite", source, target
        )
    except InvalidInput as error:
        raise InvalidInput(str(error).replace(str(source), name), error.reason) from None
    return facts, digest


def rewrite(source: Path | str, target: Path | str) -> tuple[dict[str, Any], str]:
    with Path(target).open("w", encoding="utf-8") as file:
        # As ASCII, so that no reader takes U+2028 for the end of a line.
        facts = read_dataset(
            Path(source),
            lambda row: file.write(json.dumps(row) + "\n"),
            quiet=True,  # The note on its encoding would put a tenant's text in the log.
        )
    flush(Path(target))
    with Path(target).open("rb") as written:
        return asdict(facts), f"sha256:{hashlib.file_digest(written, 'sha256').hexdigest()}"
