"""The C heap of a process that lives long."""

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps whatever has been freed between blocks that are still in use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
