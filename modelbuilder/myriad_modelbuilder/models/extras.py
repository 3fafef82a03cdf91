"""The optional libraries for real models."""

from importlib.util import find_spec

from myriad.errors import Conflict

_MODULES = ("torch", "transformers", "peft", "llguidance", "gguf")


def require_models() -> None:
    """Checks without importing, which would take seconds."""
    if not all(map(find_spec, _MODULES)):
        raise Conflict(
            "Real models need the `models` extra. In Myriad's folder, run: pip install '.[models]'",
            "EXTRA_MISSING",
        )
