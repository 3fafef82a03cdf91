"""Word, by its headings."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from myriad.units import format_bytes
from myriad_toolkit.extras import require_apps
from myriad_toolkit.knowledge.readers.tables import Cell, table_blocks
from myriad_toolkit.knowledge.sections import Block, Heading, Section, Unreadable, under_headings

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# A text box is there twice, for newer programs and for older ones.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_MARKS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
# The ticks and boxes of Insert > Symbol, which are often all that a cell says.
_SYMBOLS = {
    ("Wingdings", code): symbol
    for code, symbol in {"FC": "✓", "FB": "✗", "FE": "☑", "FD": "☒", "A8": "☐", "6F": "☐"}.items()
}
_CONTINUED = ("", "continue")
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_UNPACKED_BYTES = 200 * 10**6


def read(content: bytes) -> Iterator[Section]:
    _check_container(content)
    require_apps("Reading a Word document", "docx")
    import docx

    document = docx.Document(io.BytesIO(content))
    levels = {style.style_id: _level(style) for style in document.styles}
    body = document.element.body
    _inline_notes(body, document.part.rels.values())
    for twin in list(body.iter(_FALLBACK)):
        twin.getparent().remove(twin)
    if not _text(body) and any(True for _ in body.iter(f"{_W}drawing", f"{_W}pict")):
        raise Unreadable("Scanned: it has pictures and no text. Run OCR on it first.")
    return under_headings(_blocks(body, levels))


def _check_container(content: bytes) -> None:
    if content.startswith(_OLD_CONTAINER):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise Unreadable("Encrypted. Save a copy that has no password.")
        raise Unreadable("In Word's old format. Save it as .docx.")
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise Unreadable("Broken: this is not a whole .docx file.")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > _UNPACKED_BYTES:
            raise Unreadable(f"Unpacks to more than the limit of {format_bytes(_UNPACKED_BYTES)}.")


def _inline_notes(body: Any, relationships: Iterable[Any]) -> None:
    """Each footnote and endnote goes in brackets at its mark, and so stays with its sentence."""
    from docx.oxml import parse_xml

    for related in relationships:
        if (kind := related.reltype.rpartition("/")[2]) in ("footnotes", "endnotes"):
            notes = {note.get(f"{_W}id"): note for note in parse_xml(related.target_part.blob)}
            for mark in list(body.iter(f"{_W}{kind[:-1]}Reference")):
                if (note := notes.pop(mark.get(f"{_W}id"), None)) is not None:
                    mark.tag, mark.text = f"{_W}t", f" [{_text(note)}]"


def _level(style: Any) -> int | None:
    """Built-in styles have their English names in every language. Others may build on them."""
    for _ in range(10):
        if style is None:
            break
        if named := re.fullmatch(r"title|heading (\d)", (style.name or "").lower()):
            return int(named[1] or 0)
        style = getattr(style, "base_style", None)
    return None


def _blocks(parent: Any, levels: Mapping[str, int | None]) -> Iterator[Block]:
    for element in parent:
        if element.tag == f"{_W}p":
            level = levels.get(element.style)
            yield _text(element) if level is None else Heading(level, _text(element))
        elif element.tag == f"{_W}tbl":
            yield from table_blocks(_rows(element, levels))
        else:
            yield from _blocks(element, levels)  # Such as a content control.


def _rows(table: Any, levels: Mapping[str, int | None]) -> list[list[Cell]]:
    """Word repeats a cell that is merged downwards, where HTML has it once, with its span."""
    rows: list[list[Cell]] = []
    above: dict[int, Cell] = {}
    for row in _own(table, "tr"):
        if _setting(row, "trPr", "del") is not None:
            continue
        at = _number(_setting(row, "trPr", "gridBefore"), 0)
        cells, here = [Cell([], at)] if at else [], {}
        is_header = _is_on(_setting(row, "trPr", "tblHeader"))
        for written in _own(row, "tc"):
            blocks, span = list(_blocks(written, levels)), _setting(written, "tcPr", "gridSpan")
            cell = Cell(blocks, _number(span, 1), is_header=is_header or _is_bold(written))
            if _setting(written, "tcPr", "hMerge") in _CONTINUED and cells and not cell.text:
                cells[-1].columns += cell.columns
            elif _setting(written, "tcPr", "vMerge") in _CONTINUED and at in above:
                here[at] = above[at]
                here[at].rows += 1
                here[at].blocks += blocks
            else:
                cells.append(cell)
                here[at] = cell
            at += cell.columns
        rows.append(cells)
        above = here
    return rows


def _own(parent: Any, name: str) -> Iterator[Any]:
    """Its rows or cells, also those inside content controls, but not a nested table's."""
    for child in parent:
        if child.tag == _W + name:
            yield child
        elif child.tag in (f"{_W}sdt", f"{_W}sdtContent", f"{_W}customXml"):
            yield from _own(child, name)


def _setting(element: Any, group: str, name: str) -> str | None:
    """A property's value, which is empty if it is there without one."""
    found = element.find(f"{_W}{group}/{_W}{name}")
    return None if found is None else str(found.get(f"{_W}val", ""))


def _number(setting: str | None, usual: int) -> int:
    return int(setting[:6]) if setting and setting.isdecimal() else usual


def _is_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


def _is_bold(cell: Any) -> bool:
    return all(_is_on(_setting(run, "rPr", "b")) for run in cell.iter(f"{_W}r") if _text(run))


def _text(element: Any) -> str:
    """Unlike python-docx's own, this has tracked insertions, fields' results and text boxes."""
    marks, text = _MARKS | {f"{_W}p": "\n"}, ""
    was_raised = False
    for node in element.iter(f"{_W}t", f"{_W}sym", *marks):
        is_raised = _setting(node.getparent(), "rPr", "vertAlign") == "superscript"
        if is_raised and not was_raised and text[-1:].isdigit() and (node.text or "")[:1].isdigit():
            text += "^"  # Or 190 with a first footnote would be 1901.
        symbol = _SYMBOLS.get((node.get(f"{_W}font"), node.get(f"{_W}char", "").upper()[-2:]))
        text += marks.get(node.tag) or symbol or node.text or ""
        was_raised = is_raised
    return text.strip()
