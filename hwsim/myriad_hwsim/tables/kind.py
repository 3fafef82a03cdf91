"""What `estimate` needs to know about one kind of table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from myriad.files.tables import Row
from myriad_hwsim.catalog import Catalog


@dataclass(frozen=True)
class Context:
    """What the names in a table refer to."""

    catalog: Catalog
    table: Path
    models: Path | None = None
    """The folder of model shapes that the user named."""


@dataclass(frozen=True)
class TableKind:
    name: str
    required: tuple[str, ...]
    """The columns that every such table has, which also tell it from the other kinds."""
    optional: tuple[str, ...]
    """The other columns that describe a run. `estimate` is shown these two sets and no more."""
    measured: tuple[str, ...]
    """Result columns, each compared with the estimate of the same name."""
    estimate: Callable[[Row, Context], dict[str, Any]]
    """A row's answer as plain data. An `InvalidInput` from it is given the row's line."""
    shown: tuple[str, ...]
    """The keys of that answer to print for people. JSON has them all."""
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.required, *self.optional, *self.measured)
