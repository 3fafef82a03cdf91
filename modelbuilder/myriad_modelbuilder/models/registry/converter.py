"""Rewriting an uploaded data set as chat messages. Run as a module, it does so in a child."""

import asyncio
import hashlib
import json
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput, MyriadError
from myriad.files.datasets import read_dataset
from myriad_kernel.store.disk import flush

# Parsing holds the interpreter's lock, so in a thread a larger file would slow every call.
_LARGEST_IN_THREAD_BYTES = 200_000


async def convert(source: Path, target: Path, name: str) -> tuple[dict[str, Any], str]:
    """The data set's facts and the digest of `target`. Errors call the source `name`."""
    if await asyncio.to_thread(lambda: source.stat().st_size <= _LARGEST_IN_THREAD_BYTES):
        outcome = await asyncio.to_thread(_convert, source, target)
    else:
        outcome = await _convert_in_child(source, target)
    if "refusal" in outcome:
        raise InvalidInput(outcome["refusal"].replace(str(source), name), outcome["reason"])
    if "disk_error" in outcome:
        raise OSError(*outcome["disk_error"])
    return outcome["facts"], outcome["digest"]


def _convert(source: Path, target: Path) -> dict[str, Any]:
    try:
        with target.open("w", encoding="utf-8") as file:
            # As ASCII, so that no reader takes U+2028 for the end of a line.
            facts = read_dataset(
                source,
                lambda messages: file.write(json.dumps({"messages": messages}) + "\n"),
                quiet=True,  # The note on its encoding would put a tenant's text in the log.
            )
        flush(target)
        with target.open("rb") as written:
            digest = hashlib.file_digest(written, "sha256").hexdigest()
    except InvalidInput as error:
        return {"refusal": str(error), "reason": error.reason}
    except OSError as error:
        return {"disk_error": (error.errno, error.strerror)}
    return {"facts": asdict(facts), "digest": f"sha256:{digest}"}


async def _convert_in_child(source: Path, target: Path) -> Any:
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, source, target, stdout=asyncio.subprocess.PIPE
    )
    try:
        output, _ = await child.communicate()
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode:
        raise MyriadError("The server could not check the data set. Its log has the details.")
    return json.loads(output)


if __name__ == "__main__":
    json.dump(_convert(Path(sys.argv[1]), Path(sys.argv[2])), sys.stdout)
