"""Writes the pages of the manual that come from the code: `make docs`."""

from collections.abc import Callable
from pathlib import Path

from docs.generate import commands, fields

_REFERENCE = Path(__file__).parents[1] / "reference"

PAGES: dict[Path, Callable[[], str]] = {
    _REFERENCE / "commands.md": commands.page,
    _REFERENCE / "fields.md": fields.page,
}
