"""The benchmarks behind docs/figures.md. Each is a module here with `run(inputs)`."""

# These measure wall time. `tuning` leaves a model that `triage` then uses.
ALONE = (
    *("simulator", "commands", "slurm", "server", "queues", "operations", "console", "registry"),
    *("planner-flood", "dispatch", "slurm-driver", "failover", "learning", "gateway"),
    *("route-latency", "knowledge", "apps", "serving", "engines", "tuning", "tuning-ranks"),
)
# This one mostly waits, so it takes no core's turn.
BACKGROUND = ("soak",)
# These count, simulate or measure processor time. The longest come first, to end together.
SIDE_BY_SIDE = (
    *("tool-calls", "cascade", "wrong-predictions", "throughput", "sizes", "reliability"),
    *("replays", "preferences", "large-cluster", "crashes", "search-quality", "aiconfigurator"),
    *("autoscaling", "fault-trace", "training-estimates", "routing", "limits", "triage"),
    *("importing", "planning", "inference-estimates", "bills", "calibration", "collectives"),
    *("fidelity", "diagnosis", "training-memory"),
)
NAMES = (*ALONE, *BACKGROUND, *SIDE_BY_SIDE)


def module_of(name: str) -> str:
    return f"benchmarks.{name.replace('-', '_')}"
