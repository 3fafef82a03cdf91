"""From a document's bytes to its sections. Only the indexing process imports these."""

import re
from collections.abc import Callable, Iterator

from myriad.files.text import decode_text
from myriad.knowledge import format_of
from myriad_toolkit.knowledge.readers import html, markdown, pdf, rows, word
from myriad_toolkit.knowledge.sections import Omission, Section, Unreadable

_OF_BYTES: dict[str, Callable[[bytes], Iterator[Section | Omission]]] = {
    "pdf": pdf.read,
    "word": word.read,
}
_OF_TEXT = {
    "markdown": markdown.read,
    "html": html.read,
    "csv": rows.read_csv,
    "jsonl": rows.read_jsonl,
}
# What another alphabet's bytes look like when they are read as Western ones.
_GARBLED = re.compile("[\xa1-\xffŒœŠšŸŽžƒˆ˜†‡‰‹›‚„]")


def read(source: str, content: bytes) -> Iterator[Section | Omission]:
    form = format_of(source) or "text"
    if form in _OF_BYTES and content:
        return _OF_BYTES[form](content)
    text = decode_text(content)
    if text is None or _is_garbled(text[:10_000]):
        raise Unreadable("Not text in a known encoding. Save it as UTF-8.")
    if form in _OF_TEXT and text.strip():
        return _OF_TEXT[form](text)
    return iter([Section("", text)])


def _is_garbled(sample: str) -> bool:
    return len(_GARBLED.findall(sample)) > max(0.4 * len(sample), 10)
