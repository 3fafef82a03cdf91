"""Other people's files, which are read where they lie beside the repository and never copied."""

from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[1] / ".." / "shared"


def published(name):
    path = _FOLDER / name
    if not path.exists():
        pytest.skip(f"the third-party file {name} is not beside the repository")
    return path
