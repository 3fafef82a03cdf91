"""`python -m myriad_hwsim.calibration [ESTIMATOR] [--write]`"""

import argparse
import importlib
import sys
from pathlib import Path

from myriad.errors import MyriadError

# Each is a module here with `refit(measurements: Path, write: bool) -> None`. They are in the order
# in which they build on each other's constants.
ESTIMATORS = (
    "collectives",
    "training",
    "inference",
)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m myriad_hwsim.calibration",
        description="Refit the constants, and print the error on rows left out of the fit.",
    )
    parser.add_argument("estimator", nargs="?", choices=ESTIMATORS, help="by default, all")
    parser.add_argument("--write", action="store_true", help="save the fit to all rows")
    parser.add_argument(
        "--measurements", type=Path, default=Path("measurements"), help="the folder of tables"
    )
    options = parser.parse_args(arguments)
    try:
        for name in [options.estimator] if options.estimator else ESTIMATORS:
            module = importlib.import_module(f"{__package__}.{name}")
            module.refit(options.measurements, options.write)
    except MyriadError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
