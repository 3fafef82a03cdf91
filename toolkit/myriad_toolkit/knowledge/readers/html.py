"""HTML: the text that a reader would see, less the navigation, by its headings."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser

from myriad_toolkit.knowledge.sections import Heading, Section, under_headings

_UNSEEN = re.compile("script|style|template|svg|nav|select")
_LEVELS = {"title": 0} | {f"h{level}": level for level in range(1, 7)}
_PARAGRAPH = re.compile(
    "p|div|section|article|main|aside|header|footer|blockquote|pre|table|[uod]l|figure|form|hr|body"
)
_SEPARATORS = {"td": " | ", "th": " | "} | dict.fromkeys(
    ("br", "li", "tr", "dt", "dd", "caption", "figcaption", "summary"), "\n"
)


def read(text: str) -> Iterator[Section]:
    page = _Page()
    page.feed(text)
    page.close()
    page.end_block()
    return under_headings(page.blocks)


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Heading | str] = []
        self._pieces: list[str] = []
        self._unseen: list[str] = []
        self._level: int | None = None
        self._in_pre = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if _UNSEEN.fullmatch(tag):
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif tag in _SEPARATORS:
            self._pieces.append(_SEPARATORS[tag])
        elif tag in _LEVELS or (_PARAGRAPH.fullmatch(tag) and not self._is_before_heading_text()):
            self.end_block()
            self._level, self._in_pre = _LEVELS.get(tag), tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen:
            while self._unseen.pop() != tag:
                pass
        elif not self._unseen and (tag in _LEVELS or _PARAGRAPH.fullmatch(tag)):
            self.end_block()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data if self._in_pre else re.sub(r"\s+", " ", data))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes any `<![…>` for a comment, where Python gives up on most."""
        return self.parse_bogus_comment(i)

    def end_block(self) -> None:
        text = "".join(self._pieces).strip("\n")
        if not self._in_pre:
            lines = (" ".join(line.split()).strip("| ") for line in text.split("\n"))
            text = "\n".join(filter(None, lines))
        # Documentation tools end each heading with a link to itself.
        self.blocks.append(text if self._level is None else Heading(self._level, text.rstrip("¶ ")))
        self._pieces, self._level, self._in_pre = [], None, False

    def _is_before_heading_text(self) -> bool:
        return self._level is not None and not any(map(str.strip, self._pieces))
