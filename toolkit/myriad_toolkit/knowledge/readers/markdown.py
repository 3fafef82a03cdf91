"""Markdown, by its headings. The text between them stays as it was written."""

import re
from collections.abc import Iterator
from itertools import pairwise

from myriad_toolkit.knowledge.sections import Heading, Section, under_headings

_FRONT_MATTER = re.compile(r"---[ \t]*\n(\w[\w-]*:.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.*)\n", re.MULTILINE)


def read(text: str) -> Iterator[Section]:
    return under_headings(_blocks(text))


def _blocks(text: str) -> Iterator[Heading | str]:
    from markdown_it import MarkdownIt

    if front := _FRONT_MATTER.match(text):
        if title := _TITLE.search(front[1]):
            yield Heading(0, title[1].strip("\"' "))
        yield _TITLE.sub("", front[1], count=1)
        text = text[front.end() :]
    lines, start = text.split("\n"), 0
    for token, inner in pairwise(MarkdownIt().disable("inline").parse(text)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield "\n".join(lines[start : token.map[0]]).strip("\n")
            yield Heading(int(token.tag[1]), inner.content)
            start = token.map[1]
    yield "\n".join(lines[start:]).strip("\n")
