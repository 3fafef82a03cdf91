"""Garbage collection for a process that runs for months."""

import gc

# Each refused call and closed stream leaves a cycle. At a command's threshold, ten times this,
# they would pile up for minutes at a time, and scatter the heap.
_OBJECTS_BETWEEN_COLLECTIONS = 5_000


def collect_steadily() -> None:
    """Call it once the libraries are loaded, so that no collection walks them while calls wait."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
