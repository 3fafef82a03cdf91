"""Python runs this as it starts, given `forks.variables_for`. It then only waits for a fork."""

import os
import signal
import sys


def relay(address, arguments):
    from forks import Forked

    process = Forked(address, arguments, os.environ, [0, 1, 2])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: process.send_signal(number))
    status = process.wait()
    os._exit(status if status >= 0 else 128 - status)


if sys.argv[0].endswith("/myriad") and "WARM_MYRIAD" in os.environ:
    relay(os.environ["WARM_MYRIAD"], sys.argv[1:])
if sys.argv[0].endswith("/default_worker.py") and "WARM_RAY_WORKER" in os.environ:
    relay(os.environ["WARM_RAY_WORKER"], sys.argv)
