"""What the readers make of a document."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from myriad.errors import InvalidInput

_HEADING_CHARACTERS = 120


class Section(NamedTuple):
    """Text that no passage runs beyond. `headings` say what it is about, outermost first."""

    place: str
    text: str
    headings: tuple[str, ...] = ()


class Omission(NamedTuple):
    """Says what part of a document could not be read."""

    notice: str


class Heading(NamedTuple):
    level: int
    text: str


class Unreadable(InvalidInput):
    """The document is skipped. The message says why, without naming it."""

    reason = "UNREADABLE_DOCUMENT"


def under_headings(blocks: Iterable[Heading | str]) -> Iterator[Section]:
    """A section for each heading that has text, or no heading below it to carry its words."""
    path: list[Heading] = []
    body: list[str] = []

    def section() -> Section:
        names = tuple(dict.fromkeys(one_line(heading.text) for heading in path))
        own = [heading.text for heading in path[-1:]]
        return Section(" > ".join(names), "\n\n".join([*own, *body]), names)

    for block in blocks:
        if isinstance(block, str):
            body += [block] if block.strip() else []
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
