"""The benchmarks behind docs/figures.md. Each is a module here with `run(inputs)`."""

# These measure wall time. `tuning` leaves a model that `triage` then uses.
ALONE = (
    *("simulator", "planning", "importing", "commands", "slurm", "server", "operations"),
    *("console", "registry", "route-latency", "knowledge", "apps", "serving", "tuning"),
    "learning",
    "tuning-ranks",
    "planner-flood",
    "bills",
    "dispatch",
    "gateway",
    "engines",
    *("queues", "replay-baseline"),
    "slurm-driver",
    "failover",
)
# These count, simulate or measure processor time. The longest come first, to end together.
SIDE_BY_SIDE = (
    *("soak", "tool-calls", "cascade", "replays", "throughput", "reliability", "crashes"),
    "wrong-predictions",
    "preferences",
    *("search-quality", "routing", "triage", "fault-trace", "limits", "training-estimates"),
    *("autoscaling", "calibration", "inference-estimates", "collectives", "diagnosis"),
    *("training-memory", "aiconfigurator", "fidelity", "sizes"),
)
NAMES = (*ALONE, *SIDE_BY_SIDE)


def module_of(name: str) -> str:
    return f"benchmarks.{name.replace('-', '_')}"
