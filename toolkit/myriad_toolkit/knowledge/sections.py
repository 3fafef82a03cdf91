"""What the readers make of a document."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from myriad.errors import InvalidInput

_HEADING_CHARACTERS = 120


class Row(NamedTuple):
    """A table's row, as values under their columns' names. A name may be empty."""

    fields: tuple[tuple[str, str], ...]
    separator: str = " | "
    # Where the columns have no sure names, the line that goes above it in any passage.
    header: str = ""

    @property
    def text(self) -> str:
        written = (f"{name}: {value}" if name else value for name, value in self.fields)
        return self.separator.join(written)


class Section(NamedTuple):
    """Text that no passage runs beyond. `headings` say what it is about, outermost first."""

    place: str
    body: Sequence[str | Row]
    headings: tuple[str, ...] = ()


class Omission(NamedTuple):
    """Says what part of a document could not be read."""

    notice: str


class Heading(NamedTuple):
    level: int
    text: str


Block = Heading | Row | str


class Unreadable(InvalidInput):
    """The document is skipped. The message says why, without naming it."""

    reason = "UNREADABLE_DOCUMENT"


class Undecodable(Unreadable):
    """In another encoding it might be read."""


def under_headings(blocks: Iterable[Block]) -> Iterator[Section]:
    """A section for each heading that has text, or no heading below it to carry its words."""
    path: list[Heading] = []
    body: list[str | Row] = []

    def section() -> Section:
        names = tuple(dict.fromkeys(one_line(heading.text) for heading in path))
        own = [heading.text for heading in path[-1:]]
        return Section(" > ".join(names), [*own, *body], names)

    for block in blocks:
        if isinstance(block, str):
            body += [block] if block.strip() else []
        elif isinstance(block, Row):
            body.append(block)
        elif block.text.strip():
            if body or (path and not _is_carried(path[-1], block)):
                yield section()
            path, body = [*(each for each in path if each.level < block.level), block], []
    yield section()


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _HEADING_CHARACTERS else f"{line[: _HEADING_CHARACTERS - 1]}…"


def _is_carried(heading: Heading, following: Heading) -> bool:
    return heading.level < following.level and len(heading.text) <= _HEADING_CHARACTERS
