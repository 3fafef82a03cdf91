"""Slow work on users' files, in a child process, where it neither stalls nor swells the server."""

import asyncio
import json
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from myriad.errors import InvalidInput, MyriadError


async def run_program(*command: str | Path, merge_errors: bool = False) -> tuple[int, bytes]:
    """Its exit status and output. It is killed if the caller gives up."""
    child = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT if merge_errors else None,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"},
    )
    try:
        output, _ = await child.communicate()
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    return child.returncode or 0, output


async def call_in_child(what: str, function: str, *arguments: Path | str | None) -> Any:
    """Call `module:function` with these as text. `what` completes "The server could not …"."""
    given = json.dumps([argument and str(argument) for argument in arguments])
    status, output = await run_program(sys.executable, "-P", "-m", __name__, function, given)
    if status:
        raise MyriadError(f"The server could not {what}. Its log has the details.")
    outcome = json.loads(output)
    if "refusal" in outcome:
        raise InvalidInput(*outcome["refusal"])
    if "disk_error" in outcome:
        raise OSError(*outcome["disk_error"])
    return outcome["result"]


def _outcome(function: str, arguments: list[Any]) -> dict[str, Any]:
    try:
        with redirect_stdout(sys.stderr):
            return {"result": resolve_name(function)(*arguments)}
    except InvalidInput as error:
        return {"refusal": (str(error), error.reason)}
    except OSError as error:
        return {"disk_error": (error.errno, error.strerror)}


if __name__ == "__main__":
    json.dump(_outcome(sys.argv[1], json.loads(sys.argv[2])), sys.stdout)
