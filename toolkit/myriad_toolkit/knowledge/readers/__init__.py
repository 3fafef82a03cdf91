"""From a document's bytes to its sections. Only the indexing process imports these."""

from collections.abc import Callable, Iterator

from myriad.files.text import NotText, decode, is_unicode
from myriad.knowledge import format_of
from myriad_toolkit.knowledge.readers import html, markdown, pdf, rows, text, word
from myriad_toolkit.knowledge.sections import Omission, Section, Undecodable

_OF_BYTES: dict[str, Callable[[bytes], Iterator[Section | Omission]]] = {
    "pdf": pdf.read,
    "word": word.read,
}
_OF_TEXT = {
    "text": text.read,
    "markdown": markdown.read,
    "html": html.read,
    "csv": rows.read_csv,
    "jsonl": rows.read_jsonl,
}


def read(source: str, content: bytes) -> tuple[Iterator[Section | Omission], str]:
    """Its sections, and its encoding if it is text that is not Unicode."""
    form = format_of(source) or "text"
    if form in _OF_BYTES and content:
        return _OF_BYTES[form](content), ""
    try:
        decoded, encoding = decode(content, is_json=form == "jsonl")
    except NotText as error:
        raise Undecodable(str(error)[0].upper() + str(error)[1:]) from None
    sections = _OF_TEXT[form if form in _OF_TEXT and decoded.strip() else "text"](decoded)
    return sections, "" if is_unicode(encoding) else encoding
