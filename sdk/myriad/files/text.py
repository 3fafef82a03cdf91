"""Text files, whichever editor saved them."""

import codecs
import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from myriad.errors import InvalidInput
from myriad.units import format_bytes

_HELD_IN_MEMORY_BYTES = 16_000_000
_CHUNK = 1 << 20
_SAMPLE_BYTES = 200_000
_LONG_ASCII = re.compile(rb"([\x00-\x7f]{20})[\x00-\x7f]{40,}([\x00-\x7f]{20})")
_JSON_START = re.compile(rb'(?:\s*+(?:#|//|```).*+\n)*+\s*+\[?\s*+\{\s*+"')

_given: ContextVar[str | None] = ContextVar("given_encoding", default=None)
# With logging left alone, Python prints a warning's bare text on stderr.
_log = logging.getLogger("myriad.files")

Lines = Callable[[], Iterator[str]]
"""Gives a file's lines from the top each time that it is called."""


class NotText(ValueError):
    """Its message says why, without naming the file."""


@contextmanager
def using_encoding(name: str | None) -> Iterator[None]:
    """Inside, files that are not Unicode are read in this encoding, rather than a detected one."""
    token = _given.set(codec_name(name) if name else _given.get())
    try:
        yield
    finally:
        _given.reset(token)


def given_encoding() -> str | None:
    return _given.get()


def codec_name(name: str) -> str:
    """Python's own name for an encoding, or `InvalidInput`."""
    try:
        "a".encode(name)  # Only a text encoding can, and not base64.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise InvalidInput(
            f"--encoding: {name[:40]!r} is unknown. Give a name such as cp1252, gbk or shift_jis."
        ) from None


def is_unicode(encoding: str) -> bool:
    return encoding.startswith("utf")


def decode(raw: bytes, is_json: bool = False) -> tuple[str, str]:
    """The text with plain newlines, and its encoding. Raises `NotText`."""
    encoding = _encoding_of(io.BytesIO(raw), is_json)
    return "".join(_decoded(io.BytesIO(raw), encoding)), encoding


@dataclass(frozen=True)
class TextFile:
    """A file whose encoding is settled. A large one is never whole in memory."""

    path: Path
    encoding: str
    _open: Callable[[], BinaryIO] = field(repr=False)
    _longest_line: int

    def chunks(self) -> Iterator[str]:
        """The text with plain newlines, in chunks that may end anywhere."""
        try:
            with self._open() as file:
                yield from _decoded(file, self.encoding)
        except OSError as error:
            raise _unreadable(self.path, error) from None
        except NotText as error:
            raise InvalidInput(f"{self.path}: {error}", "UNREADABLE_FILE") from None

    def lines(self) -> Iterator[str]:
        rest = ""
        for chunk in self.chunks():
            *whole, rest = (rest + chunk).split("\n")
            yield from (line + "\n" for line in whole)
            if len(rest) > self._longest_line:
                problem = f"a line has more than the limit of {self._longest_line:,} characters."
                raise InvalidInput(f"{self.path}: {problem}", "UNREADABLE_FILE")
        if rest:
            yield rest + "\n"


def open_text(
    path: Path, max_bytes: int, max_lines: int | None = None, quiet: bool = False
) -> TextFile:
    """Raises `InvalidInput` saying why it cannot be read. Logs an encoding other than Unicode."""
    opener: Callable[[], BinaryIO]
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise _too_large(path, max_bytes)
        if max_lines and has_more_lines(path, max_lines):
            problem = f"more than the limit of {max_lines:,} lines."
            raise InvalidInput(f"{path}: {problem}", "FILE_TOO_LARGE")
        if size > _HELD_IN_MEMORY_BYTES:
            opener, longest_line = partial(_open_binary, path), _CHUNK
        else:  # A pipe has no size, and can be read only once.
            opener, longest_line = partial(io.BytesIO, _read(path, max_bytes)), max_bytes
        with opener() as file:
            text = TextFile(path, _encoding_of(file, path.suffix == ".json"), opener, longest_line)
    except InvalidInput:
        raise
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if not quiet and not is_unicode(text.encoding):
        _log_once(f"{path}: {_encoding_note(text)}")
    return text


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with plain newlines, or `InvalidInput` saying why it cannot be read."""
    return "".join(open_text(path, max_bytes).chunks())


def has_more_lines(path: Path, most: int) -> bool:
    """Counted far faster than they could be parsed. False for a pipe, or where it cannot tell."""
    with suppress(OSError, ValueError):
        if path.stat().st_size > most:
            with path.open("rb") as file:
                for chunk in _byte_chunks(file):
                    if b"\0" in chunk:
                        break  # In UTF-16, a newline's byte is also part of other characters.
                    if (most := most - chunk.count(b"\n")) < 0:
                        return True
    return False


def _open_binary(path: Path) -> BinaryIO:
    return path.open("rb")


def _read(path: Path, max_bytes: int) -> bytes:
    with path.open("rb") as file:
        # One read of `max_bytes` would reserve that much, however small the file.
        raw = b"".join(islice(_byte_chunks(file), max_bytes // _CHUNK + 1))
    if len(raw) > max_bytes:
        raise _too_large(path, max_bytes)
    return raw


def _byte_chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK), b"")


def _encoding_of(file: BinaryIO, is_json: bool) -> str:
    head = file.read(_SAMPLE_BYTES)
    # In UTF-16 the ASCII is the evidence, and in a web page it may name the encoding.
    is_whole = b"\0" in head or (b"charset=" in head[:1024] and not head.isascii())
    if not (sample := head if is_whole else _beyond_ascii(file)):
        return "utf-8"
    import chardet

    # The other eras, such as the old Macintosh's, take English with a curly quote for their own.
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)
    detected = found["encoding"] and codec_name(found["encoding"])
    if detected and is_unicode(detected):
        return detected
    must_be_unicode = is_json or _JSON_START.match(head) or not detected
    return _given.get() or ("utf-8" if must_be_unicode else str(detected))


def _beyond_ascii(file: BinaryIO) -> bytes:
    """A sample of the bytes that depend on the encoding, which long runs of ASCII would drown."""
    file.seek(0)
    start = next((chunk for chunk in _byte_chunks(file) if not chunk.isascii()), b"")
    start += file.read(_CHUNK)
    return _LONG_ASCII.sub(rb"\1\2", start)[:_SAMPLE_BYTES]


def _decoded(file: BinaryIO, encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8-sig" if encoding == "utf-8" else encoding)()
    newlines, line, chunk = io.IncrementalNewlineDecoder(None, translate=True), 1, file.read(_CHUNK)
    while chunk:
        following, state = file.read(_CHUNK), decoder.getstate()
        try:
            text = newlines.decode(decoder.decode(chunk, not following), not following)
        except UnicodeError as error:
            decoder.setstate(state)
            raise _bad_byte(error, decoder, chunk, line, encoding) from None
        if (at := text.find("\0")) >= 0:
            line += text.count("\n", 0, at)
            raise NotText(f"not a text file: line {line} has a NUL byte. Save it as UTF-8.")
        # DOS ends a file with Ctrl-Z.
        yield text if following else text.removesuffix("\x1a")
        line, chunk = line + text.count("\n"), following


def _bad_byte(
    error: UnicodeError, decoder: codecs.IncrementalDecoder, chunk: bytes, line: int, encoding: str
) -> NotText:
    """`chunk` begins on `line`, and `decoder` is as it was before the chunk."""
    if not isinstance(error, UnicodeDecodeError):
        return NotText(f"not text in {encoding}. Save it as UTF-8.")
    if b"\0" in chunk and not encoding.startswith(("utf-16", "utf-32")):
        return NotText("not a text file. Save it as UTF-8.")
    good = decoder.decode(chunk[: max(len(chunk) - len(error.object) + error.start, 0)])
    line += len(re.findall(r"\r\n?|\n", good))
    return NotText(
        f"line {line} has the byte 0x{error.object[error.start]:02X}, which is not valid "
        f"{encoding.removesuffix('-sig').upper()}. Correct that line, or save the file as UTF-8."
    )


def _encoding_note(text: TextFile) -> str:
    if _given.get():
        return f"read as {text.encoding}."
    # Some of the result, by which a person can tell at once whether it is right.
    found = (re.search(r"\S{0,20}[^\x00-\x7f].{0,30}", c) for c in text.chunks() if not c.isascii())
    example = next(filter(None, found), [""])[0]
    return (
        f"not Unicode, so read as {text.encoding}, which gives {example!r}. "
        "If that is wrong, give --encoding or save it as UTF-8."
    )


@lru_cache(maxsize=1)
def _log_once(message: str) -> None:
    """A command may read a file twice."""
    _log.warning(message)


def _unreadable(path: Path, error: Exception) -> InvalidInput:
    why = error.strerror if isinstance(error, OSError) else "no file can have that name"
    return InvalidInput(f"{path!s:.500}: {why}.", "UNREADABLE_FILE")


def _too_large(path: Path, max_bytes: int) -> InvalidInput:
    limit = format_bytes(max_bytes)
    return InvalidInput(f"{path}: larger than the limit of {limit}.", "FILE_TOO_LARGE")
