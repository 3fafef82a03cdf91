"""The `myriad` command."""

import gc
import io
import os
import sys

from myriad.errors import InvalidInput, MyriadError, NotFound


def main() -> None:
    """Run a command. Exit with 2 for bad input and 1 for any other failure."""
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    import typer

    from myriad_ops.cli.app import build_app
    from myriad_ops.cli.output import note

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII terminal has no µ or ×.
    # Or each failed TLS handshake is a line on stderr, between the lines of the server's JSON.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    try:
        sys.exit(build_app(*sys.argv[1:2])(prog_name="myriad", standalone_mode=False))
    except typer.TyperException as error:
        from myriad_ops.cli.usage_errors import reworded

        reworded(error).show()
        sys.exit(2)
    except typer.Abort:
        note("Aborted.")
        sys.exit(1)
    except MyriadError as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput | NotFound) else 1)
    except Exception as error:
        if os.environ.get("MYRIAD_DEBUG"):
            raise
        note(f"error: {type(error).__name__}: {error}\nSet MYRIAD_DEBUG=1 for a traceback.")
        sys.exit(1)
    finally:
        gc.freeze()  # Spares the collection at exit, which is a tenth of a short command.
