"""PDF, by its pages."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from myriad_toolkit.extras import require_apps
from myriad_toolkit.knowledge.sections import Section, Unreadable

if TYPE_CHECKING:
    from pypdf import PageObject

# Ligatures, and the bullet of the Symbol font, which Word and LibreOffice put before list items.
_GLYPHS = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•"})


def read(content: bytes) -> Iterator[Section]:
    require_apps("Reading a PDF", "pypdf")
    from pypdf import PdfReader

    if b"%PDF-" not in content[:1024]:
        raise Unreadable("Broken: this is not a PDF.")
    reader = PdfReader(io.BytesIO(content))
    # Many are encrypted only to forbid changes, and open with no password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("Encrypted. Save a copy that has no password.")
    has_text = False
    for number, page in enumerate(reader.pages, 1):
        if text := page.extract_text().translate(_GLYPHS).strip():
            has_text = True
            yield Section(f"page {number}", text)
    if not has_text and any(map(_has_pictures, reader.pages)):
        raise Unreadable("Scanned: its pages are pictures with no text. Run OCR on it first.")


def _has_pictures(page: "PageObject") -> bool:
    return "/XObject" in page.get("/Resources", {}) or len(page.images) > 0
