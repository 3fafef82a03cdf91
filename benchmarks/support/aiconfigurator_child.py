"""Run by AIConfigurator's own Python: its estimates for the calls on stdin, as lines of JSON."""

import functools
import importlib
import json
import sys
import time


def main() -> None:
    cli_estimate = importlib.import_module("aiconfigurator.cli.api").cli_estimate
    # Left to itself, it spends over a second of every call on finding its newest profiles.
    database = importlib.import_module("aiconfigurator.sdk.perf_database")
    newest = functools.cache(database.get_latest_database_version)
    with open(sys.argv[1], "w", encoding="utf-8") as out:  # noqa: PTH123
        for arguments in json.load(sys.stdin):
            version = newest(arguments["system_name"], arguments["backend_name"])
            began_s = time.process_time()
            try:
                result = cli_estimate(**arguments, backend_version=version)
                answer = {"ttft_ms": result.ttft, "tpot_ms": result.tpot}
            except Exception as error:  # It refuses a run with errors of many types.
                answer = {"refused": f"{type(error).__name__}: {error}"[:200]}
            print(json.dumps(answer | {"cpu_s": time.process_time() - began_s}), file=out)


if __name__ == "__main__":
    main()
