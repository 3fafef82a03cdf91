"""PDF, by its pages."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from myriad_toolkit.extras import require_apps
from myriad_toolkit.knowledge.readers.pdf_tables import TableFinder
from myriad_toolkit.knowledge.sections import Heading, Omission, Section, Unreadable

if TYPE_CHECKING:
    from pypdf import PageObject

_PAGES_NAMED = 20
# Ligatures, and the bullet of the Symbol font, which Word and LibreOffice put before list items.
_GLYPHS = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•"})


def read(content: bytes) -> Iterator[Section | Omission]:
    require_apps("Reading a PDF", "pypdf")
    from pypdf import PdfReader

    if b"%PDF-" not in content[:1024]:
        raise Unreadable("Broken: this is not a PDF.")
    reader = PdfReader(io.BytesIO(content))
    # Many are encrypted only to forbid changes, and open with no password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("Encrypted. Save a copy that has no password.")
    has_text, scanned, tables = False, [], TableFinder()
    for number, page in enumerate(reader.pages, 1):
        text = page.extract_text().translate(_GLYPHS).strip()
        # A scanned page may have had its number stamped on it.
        if not any(map(str.isalpha, text)) and len(text) < 20 and _draws_pictures(page):
            scanned.append(str(number))
        elif text:
            has_text = True
            blocks = tables.blocks(text, _layout(page))
            yield Section(f"page {number}", [b for b in blocks if b and not isinstance(b, Heading)])
    if scanned and not has_text:
        raise Unreadable("Scanned: its pages are pictures with no text. Run OCR on it first.")
    if scanned:
        listed = ", ".join(scanned[:_PAGES_NAMED]) + ", …" * (len(scanned) > _PAGES_NAMED)
        yield Omission(
            f"Left out {len(scanned):,} of its {len(reader.pages):,} pages, which have pictures "
            f"and no text: {listed}. Run OCR on it if they are scans."
        )


def _layout(page: "PageObject") -> str:
    """The text at fixed widths, in which columns line up."""
    try:
        text = page.extract_text(extraction_mode="layout", layout_mode_strip_rotated=False)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return ""  # It asks more of a page's fonts than plain text does.
    return text.translate(_GLYPHS)


def _draws_pictures(page: "PageObject") -> bool:
    content = page.get_contents()
    return content is not None and bool(re.search(rb"\b(Do|BI)\b", content.get_data()))
