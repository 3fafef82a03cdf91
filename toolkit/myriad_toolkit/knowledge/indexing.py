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
from myriad_toolkit.knowledge.base_file import MOST_PASSAGES, Arrival, NewPassage, transaction
from myriad_toolkit.knowledge.cutting import cut
from myriad_toolkit.knowledge.sections import Omission, Undecodable, Unreadable
from myriad_toolkit.knowledge.terms import postings


@dataclass
class Findings:
    """What reading a document showed, besides its passages."""

    # What was left out.
    notices: list[str] = field(default_factory=list)
    # Unless it is Unicode.
    encoding: str = ""


def index(path: Path, arrival: Arrival, content: bytes) -> None:
    """An unreadable document keeps the passages that it had, and one that was emptied does not."""
    try:
        with transaction(path, writes=True) as base, using_encoding(arrival.encoding):
            document, findings = base.note(arrival, ""), Findings()
            passages = passages_of(arrival.source, content, findings)
            if not base.replace_passages(document, islice(passages, MOST_PASSAGES + 1)):
                base.note(arrival, "Empty: it has no text.")
            base.set_findings(document, " ".join(findings.notices), findings.encoding)
        return
    except Undecodable as error:
        problem, arrival = str(error), replace(arrival, digest="")
    except Unreadable as error:
        problem = str(error)
    except Conflict as error:
        if error.reason not in ("EXTRA_MISSING", "KNOWLEDGE_BASE_FULL"):
            raise
        # The same content may fare better next time.
        problem, arrival = str(error), replace(arrival, digest="")
    with transaction(path, writes=True) as base:
        base.note(arrival, problem)


def passages_of(source: str, content: bytes, findings: Findings) -> Iterator[NewPassage]:
    try:
        sections, findings.encoding = readers.read(source, content)
        for section in sections:
            if isinstance(section, Omission):
                findings.notices.append(section.notice)
                continue
            for each in cut(section):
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
    arrival = Arrival(**request["arrival"])
    content = sys.stdin.buffer.read(arrival.size_bytes)
    signal.setitimer(signal.ITIMER_PROF, request["cpu_s"])
    try:
        index(Path(request["path"]), arrival, content)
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
