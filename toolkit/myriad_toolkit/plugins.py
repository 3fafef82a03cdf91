"""What other packages add, through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from myriad.errors import InvalidInput, suggest


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    """As of the first call, since finding them reads every package's metadata."""
    return {entry.name: entry for entry in entry_points(group=group)}


def load(group: str, name: str) -> Any:
    if (entry := installed(group).get(name)) is None:
        hint = suggest(name, installed(group))
        raise InvalidInput(f"No package on the server adds {name[:63]!r} to {group}. {hint}")
    try:
        return entry.load()
    except Exception as error:
        raise InvalidInput(
            f"The plug-in {name} ({entry.value}) does not load: {type(error).__name__}: {error}",
            "PLUGIN_BROKEN",
        ) from error
