"""The server's log: lines for a person at a terminal, and JSON for anything else."""

import logging
import os
import sys
from contextlib import suppress

import structlog


class _Stderr:
    """A log on a full disk, or on a closed pipe, must not take the server down."""

    def info(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode())

    debug = warning = error = exception = critical = info


class _Forwarder(logging.Handler):
    """Libraries log through the standard module, whose lines would not be JSON."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING,
            "library_message",
            library=record.name,
            detail=record.getMessage(),
            exc_info=record.exc_info,
        )


def configure_logs() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Forwarder()], force=True)
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer()
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            renderer,
        ],
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
