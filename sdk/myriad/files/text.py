"""Text files, whichever editor saved them."""

import codecs
from pathlib import Path

from myriad.errors import InvalidInput
from myriad.units import format_bytes

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKED_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with plain newlines, or `InvalidInput` saying why it cannot be read."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.", "UNREADABLE_FILE") from None
    if len(raw) > max_bytes:
        raise InvalidInput(
            f"{path}: larger than the limit of {format_bytes(max_bytes)}.", "FILE_TOO_LARGE"
        )
    text = _decode(raw)
    if text is None or "\0" in text:
        raise InvalidInput(f"{path}: not a text file. Save it as UTF-8.", "UNREADABLE_FILE")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _decode(raw: bytes) -> str | None:
    marked = [encoding for mark, encoding in _MARKED_ENCODINGS if raw.startswith(mark)]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None
