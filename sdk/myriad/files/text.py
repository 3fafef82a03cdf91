"""Text files, whichever editor saved them."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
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
_HELD_IN_MEMORY_BYTES = 16_000_000
_CHUNK = 1 << 20
_SAMPLE_BYTES = 1 << 16

Lines = Callable[[], Iterator[str]]
"""Gives a file's lines from the top each time that it is called."""


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with plain newlines, or `InvalidInput` saying why it cannot be read."""
    try:
        with path.open("rb") as file:
            # One read of `max_bytes` would reserve that much, however small the file.
            chunks = iter(partial(file.read, _CHUNK), b"")
            raw = b"".join(islice(chunks, max_bytes // _CHUNK + 1))
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if len(raw) > max_bytes:
        raise _too_large(path, max_bytes)
    if (text := decode_text(raw)) is None:
        raise _not_text(path)
    return text


def decode_text(raw: bytes) -> str | None:
    """The text with plain newlines, or None if these bytes are not text."""
    for encoding in _encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    return None


def open_lines(path: Path, max_bytes: int, max_lines: int | None = None) -> Lines:
    """As `read_text`, but a line at a time, so that a large file is never whole in memory."""
    try:
        size = path.stat().st_size
    except (OSError, ValueError):
        size = 0  # `read_text` says why.
    if size > max_bytes:
        raise _too_large(path, max_bytes)
    if max_lines and has_more_lines(path, max_lines):
        raise InvalidInput(f"{path}: more than the limit of {max_lines:,} lines.", "FILE_TOO_LARGE")
    if size > _HELD_IN_MEMORY_BYTES:
        return lambda: _streamed(path)
    text = read_text(path, max_bytes)  # A pipe has no size, and can be read only once.
    return lambda: _split(text)


def has_more_lines(path: Path, most: int) -> bool:
    """Counted far faster than they could be parsed. False for a pipe, or where it cannot tell."""
    with suppress(OSError, ValueError):
        if path.stat().st_size > most:
            with path.open("rb") as file:
                for chunk in iter(partial(file.read, _CHUNK), b""):
                    if b"\0" in chunk:
                        break  # In UTF-16, a newline's byte is also part of other characters.
                    if (most := most - chunk.count(b"\n")) < 0:
                        return True
    return False


def _split(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK)
        end = len(text) if end < 0 else end
        yield from (line + "\n" for line in text[start:end].split("\n"))
        start = end + 1


def _streamed(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as start:
            encoding = _encodings(start.read(_CHUNK))[0]
        with path.open(encoding=encoding, errors="myriad-cp1252") as file:
            while line := file.readline(_CHUNK):
                if "\0" in line or len(line) == _CHUNK:
                    raise _not_text(path)
                yield line
    except OSError as error:
        raise _unreadable(path, error) from None


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("myriad-cp1252", _as_cp1252)


def _unreadable(path: Path, error: Exception) -> InvalidInput:
    why = error.strerror if isinstance(error, OSError) else "no file can have that name"
    return InvalidInput(f"{path!s:.500}: {why}.", "UNREADABLE_FILE")


def _too_large(path: Path, max_bytes: int) -> InvalidInput:
    limit = format_bytes(max_bytes)
    return InvalidInput(f"{path}: larger than the limit of {limit}.", "FILE_TOO_LARGE")


def _not_text(path: Path) -> InvalidInput:
    return InvalidInput(f"{path}: not a text file. Save it as UTF-8.", "UNREADABLE_FILE")


def _encodings(raw: bytes) -> list[str]:
    """Those to try, the likeliest first."""
    if marked := [encoding for mark, encoding in _MARKED_ENCODINGS if raw.startswith(mark)]:
        return marked[:1]
    if b"\0" in (head := raw[:_SAMPLE_BYTES]):
        return [_unmarked_utf16(head) or "utf-8-sig"]
    return ["gb18030"] * _is_gb18030(raw) + ["utf-8-sig", "cp1252"]


def _unmarked_utf16(head: bytes) -> str | None:
    """Spaces, newlines and Latin letters leave their zeros all on one side."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    encoding = "utf-16-le" if odd > even else "utf-16-be"
    is_text = "".join(head.decode(encoding, "ignore").split()).isprintable()
    return encoding if is_text and max(even, odd) > max(2 * min(even, odd), 1) else None


def _is_gb18030(raw: bytes) -> bool:
    """Western accents may decode too, but as rare characters that stand alone among letters."""
    if raw.isascii() or not (first := re.search(rb"[\x80-\xff]", raw)):
        return False
    sample = raw[first.start() :][:_SAMPLE_BYTES]
    with suppress(UnicodeDecodeError):
        codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < _SAMPLE_BYTES)
        return False
    runs = re.findall(r"[^\x00-\x7f]+", sample.decode("gb18030", "replace"))
    common = sum(len(run.encode("gb2312", "ignore")) // 2 for run in runs if len(run) > 1)
    return 2 * common > sum(map(len, runs))
