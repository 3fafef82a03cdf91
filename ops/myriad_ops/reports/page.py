"""What a report is made of. All text is plain, and only the templates make markup of it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from myriad_ops.reports.charts import Bar, Interval, Key, Plot

# For CSV: a header and its rows.
Sheet = tuple[Sequence[str], Iterable[Sequence[object]]]
Tone = Literal["", "good", "bad", "quiet"]


@dataclass(frozen=True)
class Text:
    """A cell with a tone, or with a smaller line beneath."""

    text: str
    detail: str = ""
    tone: Tone = ""


Cell = str | Text | Bar | Interval | None


@dataclass(frozen=True)
class Table:
    """As in `print_table`, a header that starts with `>` aligns its column to the right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    keys: Sequence[Key] = ()
    # Fixed columns, so that a run of such tables lines up.
    even: bool = False
    narrow_pictures: bool = False

    def plain(self, without: Collection[str] = ()) -> tuple[list[str], list[list[object]]]:
        """For a terminal. The columns of pictures are those without a header."""
        kept = [index for index, header in enumerate(self.headers) if header or not index]
        kept = [index for index in kept if self.headers[index] not in without]
        rows = [[_plain(row[index]) for index in kept] for row in self.rows]
        return [self.headers[index] for index in kept], rows


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Notes:
    lines: Sequence[str]
    style: Literal["list", "tags", "warning", "answer"] = "list"


Block = Table | Plot | Notes


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    blocks: Sequence[Block] = ()


@dataclass(frozen=True)
class Page:
    kind: str
    title: str
    subtitle: str
    tiles: Sequence[Tile]
    sections: Sequence[Section]
    # What must be read before any figure.
    opening: Sequence[Notes] = ()

    def html(self) -> str:
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda value: type(value).__name__
        environment.filters["percent"] = lambda share: f"{100 * share:.2f}%"
        template = environment.get_template("page.html")
        return template.render(page=self, version=version("myriad-os"))


def _plain(cell: Cell) -> object:
    return f"{cell.text} {cell.detail}".strip() if isinstance(cell, Text) else cell
