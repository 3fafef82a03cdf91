"""The process that reads documents into bases. `indexer.py` is the server's end of it.

A request is a line of JSON and then the document, and the reply a line of JSON. Running out of
time ends the process, since a parser could swallow an exception.
"""

import json
import logging
import os
import resource
import select
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from myriad.errors import Conflict, MyriadError
from myriad.files.text import using_encoding
from myriad.units import format_bytes
from myriad_toolkit.knowledge import readers
from myriad_toolkit.knowledge.base_file import (
    MOST_PASSAGES,
    DocumentVersion,
    NewPassage,
    transaction,
)
from myriad_toolkit.knowledge.chunking import chunk
from myriad_toolkit.knowledge.sections import Omission, Undecodable, Unreadable
from myriad_toolkit.knowledge.terms import postings


@dataclass
class ReadReport:
    """What reading a document showed, besides its passages."""

    # What was left out.
    notices: list[str] = field(default_factory=list)
    # Unless it is Unicode.
    encoding: str = ""


def index(path: Path, version: DocumentVersion, content: bytes) -> None:
    """An unreadable document keeps the passages that it had, and one that was emptied does not."""
    try:
        with transaction(path, writes=True) as base, using_encoding(version.encoding):
            document, report = base.record_version(version, ""), ReadReport()
            passages = passages_of(version.source, content, report)
            if not base.replace_passages(document, islice(passages, MOST_PASSAGES + 1)):
                base.record_version(version, "Empty: it has no text.")
            base.set_read_report(document, " ".join(report.notices), report.encoding)
        return
    except Undecodable as error:
        problem, version = str(error), replace(version, digest="")
    except Unreadable as error:
        problem = str(error)
    except Conflict as error:
        if error.reason not in ("EXTRA_MISSING", "KNOWLEDGE_BASE_FULL"):
            raise
        # The same content may be readable next time.
        problem, version = str(error), replace(version, digest="")
    with transaction(path, writes=True) as base:
        base.record_version(version, problem)


def passages_of(source: str, content: bytes, report: ReadReport) -> Iterator[NewPassage]:
    try:
        sections, report.encoding = readers.read(source, content)
        for section in sections:
            if isinstance(section, Omission):
                report.notices.append(section.notice)
                continue
            for each in chunk(section):
                yield NewPassage(*each, postings(source, each.context, each.text))
    except MyriadError:
        raise
    except MemoryError:
        limit = format_bytes(resource.getrlimit(resource.RLIMIT_AS)[0])
        raise Unreadable(f"Reading it takes more than the limit of {limit} of memory.") from None
    except Exception as error:  # A parser fails on a broken file in any way that it likes.
        detail = ascii(str(error)[:200])[1:-1].rstrip(".") or type(error).__name__
        raise Unreadable(f"Broken: {detail}.") from None


def _answer(request: dict[str, Any]) -> dict[str, str]:
    version = DocumentVersion(**request["version"])
    content = sys.stdin.buffer.read(version.size_bytes)
    signal.setitimer(signal.ITIMER_PROF, request["cpu_s"])
    try:
        index(Path(request["path"]), version, content)
    except MyriadError as error:
        return {"error": str(error), "reason": error.reason}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return {}


def _end_with_server() -> None:
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    hang_up.poll()
    os._exit(0)


def _main(memory_bytes: int) -> None:
    threading.Thread(target=_end_with_server, daemon=True).start()
    ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
    if ceiling == resource.RLIM_INFINITY or ceiling > memory_bytes:
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    os.nice(5)
    logging.disable()  # pypdf remarks on every flaw that it gets past.
    replies, sys.stdout = sys.stdout, sys.stderr
    while line := sys.stdin.buffer.readline():
        print(json.dumps(_answer(json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
