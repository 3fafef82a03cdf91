"""What the server calls in a child, with paths as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from myriad.errors import InvalidInput, MyriadError
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights.gguf_adapter import write_gguf_adapter
from myriad_modelbuilder.models.registry.weights.merging import write_merged


def merge(base: str, adapter: str, folder: str) -> list[str]:
    with _blaming_the_files():
        return write_merged(ModelFiles(Path(base), Path(adapter)), Path(folder))


def gguf(base: str, adapter: str | None, target: str, dtype: str | None) -> None:
    # It imports transformers, which takes seconds that a merge can spare.
    from myriad_modelbuilder.models.registry.weights.gguf_file import write_gguf

    with _blaming_the_files():
        write_gguf(ModelFiles(Path(base), Path(adapter) if adapter else None), Path(target), dtype)


def gguf_adapter(base: str, adapter: str, target: str) -> None:
    with _blaming_the_files():
        write_gguf_adapter(Path(base), Path(adapter), Path(target))


@contextmanager
def _blaming_the_files() -> Iterator[None]:
    """A config may hold anything, and the libraries fail on it in many ways."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MyriadError) or getattr(error, "errno", None):
            raise
        first_line = str(error).strip().partition("\n")[0][:300]
        raise InvalidInput(
            f"The model's files cannot be read: {type(error).__name__}: {first_line}",
            "MODEL_UNLOADABLE",
        ) from error
