"""Markdown, by its headings. Except for tables, the text stays as it was written."""

import re
from collections.abc import Iterator, Sequence

from myriad_toolkit.knowledge.readers import html
from myriad_toolkit.knowledge.readers.tables import Cell, table_blocks
from myriad_toolkit.knowledge.sections import Block, Heading, Section, under_headings

_FRONT_MATTER = re.compile(r"---[ \t]*\n(\w[\w-]*:.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.*)\n", re.MULTILINE)
_BAR = re.compile(r"(?<!\\)\|")
_LIST_MARK = re.compile(r"^[>\s]*(?:[-*+]|\d+[.)])\s+")
_HTML_TABLE = re.compile(r"<(/?)table\b", re.IGNORECASE)


def read(text: str) -> Iterator[Section]:
    return under_headings(_blocks(text))


def _blocks(text: str) -> Iterator[Block]:
    from markdown_it import MarkdownIt

    if front := _FRONT_MATTER.match(text):
        if title := _TITLE.search(front[1]):
            yield Heading(0, title[1].strip("\"' "))
        yield _TITLE.sub("", front[1], count=1)
        text = text[front.end() :]
    lines, start = text.split("\n"), 0
    tokens = MarkdownIt().enable("table").disable("inline").parse(text)
    for number, token in enumerate(tokens):
        if not token.map or token.map[0] < start:
            continue
        first, end = token.map
        found: list[Block]
        if token.type == "heading_open" and token.level == 0:
            found = [Heading(int(token.tag[1]), tokens[number + 1].content)]
        elif token.type == "table_open":
            top = _LIST_MARK.sub("", lines[first]) if token.level else lines[first]
            rows = [_cells(top, True), *(_cells(x, False) for x in lines[first + 2 : end])]
            found = list(table_blocks(rows))
        elif token.type == "html_block" and _HTML_TABLE.search(token.content):
            end = _end_of_tables(lines, first, end)
            found = html.blocks("\n".join(lines[first:end]))
        else:
            continue
        yield from ("\n".join(lines[start:first]).strip("\n"), *found)
        start = end
    yield "\n".join(lines[start:]).strip("\n")


def _cells(line: str, is_header: bool) -> list[Cell]:
    """The parser's own cells would lack any that stand beyond the last heading."""
    texts = _BAR.split(line.lstrip("> \t").rstrip().removeprefix("|"))
    texts = texts if texts[-1] else texts[:-1]
    plain = (re.sub(r"<br\s*/?>", "\n", text).replace("\\|", "|") for text in texts)
    return [Cell([text], is_header=is_header) for text in plain]


def _end_of_tables(lines: Sequence[str], first: int, end: int) -> int:
    """Markdown ends a block of HTML at a blank line, which may be inside a table."""
    depth = 0
    for number in range(first, len(lines)):
        depth += sum(-1 if slash else 1 for slash in _HTML_TABLE.findall(lines[number]))
        if depth <= 0 and number + 1 >= end:
            return number + 1
    return end
