"""The `apps` extra."""

from importlib.util import find_spec

from myriad.errors import Conflict


def require_apps(purpose: str, *modules: str) -> None:
    """`purpose` begins a sentence, as in "Reading a PDF"."""
    if not all(map(find_spec, modules)):
        raise Conflict(
            f"{purpose} needs the `apps` extra. In Myriad's folder, run: pip install '.[apps]'",
            "EXTRA_MISSING",
        )
