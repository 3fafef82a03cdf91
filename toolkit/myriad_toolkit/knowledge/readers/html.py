"""HTML: the text that a reader would see, less the navigation, by its headings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html.parser import HTMLParser

from myriad_toolkit.knowledge.readers.tables import Cell, table_blocks
from myriad_toolkit.knowledge.sections import Block, Heading, Section, under_headings

_UNSEEN = re.compile("script|style|template|svg|nav|select|del")
_LEVELS = {"title": 0} | {f"h{level}": level for level in range(1, 7)}
_PARAGRAPH = re.compile(
    "p|div|section|article|main|aside|header|footer|blockquote|pre|[uod]l|figure|form|hr|body"
)
_LINE_BREAK = re.compile("br|li|dt|dd|figcaption|summary")
_TABLE_PART = re.compile("t[dhr]|thead|tbody|tfoot|caption")
_TO_THE_LAST_ROW = 65_534


def read(text: str) -> Iterator[Section]:
    return under_headings(blocks(text))


def blocks(text: str) -> list[Block]:
    page = _Page()
    page.feed(text)
    page.close()
    return page.blocks


@dataclass
class _Table:
    # Where its rows go, and any text that is in none of its cells.
    outside: list[Block]
    is_layout: bool
    rows: list[list[Cell]] = field(default_factory=list)
    cell: Cell | None = None
    in_head: bool = False
    in_row: bool = False
    group_start: int = 0

    def start(self, tag: str, attributes: Mapping[str, str | None]) -> None:
        self.cell = None
        if tag in ("td", "th"):
            if not self.in_row:
                self.start("tr", {})
            spans = _span(attributes, "colspan") or 1, _span(attributes, "rowspan")
            self.cell = Cell(
                [], spans[0], spans[1] or _TO_THE_LAST_ROW, tag == "th" or self.in_head
            )
            self.rows[-1].append(self.cell)
        elif tag == "tr":
            self.rows.append([])
            self.in_row = True
        else:
            self.end(tag)
            self.in_head = tag == "thead"

    def end(self, tag: str) -> None:
        self.cell = None
        self.in_row &= tag in ("td", "th")
        if tag not in ("td", "th", "tr"):
            # No cell reaches beyond its thead or tbody.
            for number in range(self.group_start, len(self.rows)):
                for cell in self.rows[number]:
                    cell.rows = min(cell.rows, len(self.rows) - number)
            self.in_head, self.group_start = False, len(self.rows)

    def finish(self) -> None:
        if self.is_layout:
            self.outside += [block for row in self.rows for cell in row for block in cell.blocks]
        else:
            self.outside += table_blocks(self.rows)


def _span(attributes: Mapping[str, str | None], name: str) -> int:
    digits = re.match(r"\s*(\d{1,6})", attributes.get(name) or "")
    return int(digits[1]) if digits else 1


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._pieces: list[str] = []
        self._unseen: list[str] = []
        self._tables: list[_Table] = []
        self._level: int | None = None
        self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if _UNSEEN.fullmatch(tag) or tag in self._unseen or self._is_sort_key(tag, dict(attrs)):
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif tag == "img" and self._tables:  # Such as a tick, which is all that its cell says.
            self._pieces.append(f" {dict(attrs).get('alt') or ''} ")
        elif tag == "sup" and "".join(self._pieces[-1:])[-1:].isdigit():
            self._pieces.append("^")  # Or 190 with a first footnote would be 1901.
        elif tag == "table":
            self._end_block()
            is_layout = dict(attrs).get("role") in ("presentation", "none")
            self._tables.append(_Table(self._place(), is_layout))
        elif _TABLE_PART.fullmatch(tag):
            self._end_block()
            if self._tables:
                self._tables[-1].start(tag, dict(attrs))
        elif _LINE_BREAK.fullmatch(tag):
            self._pieces.append("\n")
        elif tag in _LEVELS or (_PARAGRAPH.fullmatch(tag) and not self._is_before_heading_text()):
            self._end_block()
            self._level, self._in_pre = _LEVELS.get(tag), tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen:
            while self._unseen.pop() != tag:
                pass
        elif self._unseen:
            return
        elif self._tables and tag == "table":
            self._end_block()
            self._tables.pop().finish()
        elif self._tables and _TABLE_PART.fullmatch(tag):
            self._end_block()
            self._tables[-1].end(tag)
        elif tag in _LEVELS or _PARAGRAPH.fullmatch(tag):
            self._end_block()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data if self._in_pre else re.sub(r"\s+", " ", data))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes any `<![…>` for a comment, where Python gives up on most."""
        return self.parse_bogus_comment(i)

    def close(self) -> None:
        super().close()
        self._end_block()
        while self._tables:
            self._tables.pop().finish()

    def _is_sort_key(self, tag: str, attributes: Mapping[str, str | None]) -> bool:
        """Other hidden text, such as that of a closed tab, is still there to be read."""
        style = (attributes.get("style") or "").replace(" ", "")
        is_hidden = "hidden" in attributes or "display:none" in style
        return tag == "span" and bool(self._tables) and is_hidden

    def _place(self) -> list[Block]:
        if not self._tables:
            return self.blocks
        table = self._tables[-1]
        return table.cell.blocks if table.cell else table.outside

    def _end_block(self) -> None:
        text = "".join(self._pieces).strip("\n")
        if not self._in_pre:
            text = "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
        if text:
            # Documentation tools end each heading with a link to itself.
            block = text if self._level is None else Heading(self._level, text.rstrip("¶ "))
            self._place().append(block)
        self._pieces, self._level, self._in_pre = [], None, False

    def _is_before_heading_text(self) -> bool:
        return self._level is not None and not any(map(str.strip, self._pieces))
