"""Which column of a table of jobs plays which role."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from myriad.errors import InvalidInput, suggest
from myriad.files.grids import column_key

UNIT_S = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
UNIT_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "ns": "ns nanos nanoseconds",
        "us": "us µs usec micros microseconds",
        "ms": "ms msec millis milliseconds",
        "s": "s sec secs second seconds",
        "min": "m min mins minute minutes",
        "h": "h hr hrs hour hours",
        "d": "d day days",
    }.items()
    for spelling in spellings.split()
}
MOMENTS = ("submit", "start", "end", "eligible")
SPANS = ("duration", "turnaround", "wait", "limit")
LABELS = ("partition", "type", "qos", "priority", "nodes", "origin")
# Other schedulers mean other things by these.
SLURM_ROLES = ("eligible", "qos", "priority", "nodes")
# Of a chip, as Kubernetes counts a shared GPU.
THOUSANDTHS = ("gpumilli", "milligpu")

# Each role's headings, from the likeliest to the least. Those in one string rank alike.
_HEADINGS = {
    "name": ("jobid", "jobidraw", "id", "job", "jobname", "name"),
    "submit": (
        "submit submittime submitted submittedtime submittedat submitat submitdate submission "
        "submissiontime timesubmit submittimestamp arrival arrivaltime arrivedat",
        "queuedat createdat creationtime creationtimestamp createtime created",
        "timestamp",
        "at",
    ),
    "start": (
        "start starttime started startedat timestart begin begintime",
        "scheduledtime scheduledat",
    ),
    "end": (
        "end endtime ended endedat timeend finish finishtime finished finishedat completedat "
        "completiontime",
        "deletiontime deletiontimestamp deletedat",
    ),
    "duration": (
        "elapsedraw",
        "elapsed elapsedtime runtime runningtime runduration executiontime exectime",
        "duration jobduration",
    ),
    "turnaround": ("turnaround turnaroundtime jct",),
    "wait": ("wait waittime waitingtime queuetime queuewait queuedelay recordedwait", "queue"),
    "limit": (
        "timelimit walltimelimit walllimit requestedtime reqtime requestedwalltime",
        "timelimitraw",
    ),
    "chips": (
        "alloctres",
        "allocgres",
        "chips numchips chipcount gpus gpu numgpus numgpu gpunum ngpus ngpu gpucount totalgpus "
        "numberofgpus allocgpus gpusallocated npus numnpus tpus accelerators numaccelerators",
        "reqtres reqgpus gpusrequested requestedgpus",
    ),
    "share": (" ".join(THOUSANDTHS),),
    "tenant": (
        *("tenant", "account", "vc", "virtualcluster", "team", "project", "group", "namespace"),
        *("cluster", "user", "username"),
    ),
    "state": ("state", "status", "jobstate", "finalstatus", "podphase", "statusphase", "phase"),
    "partition": ("partition",),
    "type": ("chiptype gputype gpumodel acceleratortype",),
    "eligible": ("eligible eligibletime",),
    "qos": ("qos",),
    "priority": ("priority",),
    "nodes": ("nnodes allocnodes nodes",),
    # In a clean trace of Slurm's jobs, the Unix time from which its times count.
    "origin": ("slurmorigin",),
}
ROLES = tuple(_HEADINGS)
_RANKS = {
    heading: (role, rank)
    for role, tiers in _HEADINGS.items()
    for rank, tier in enumerate(tiers)
    for heading in tier.split()
}
_SLURM_UNITS = {"elapsedraw": "s", "timelimitraw": "min"}


@dataclass(frozen=True, slots=True)
class ColumnHeading:
    text: str
    position: int
    stem: str
    """The heading in lower case, without spaces and without its unit."""
    unit: str | None
    chosen: bool = False
    """Whether the user named this column, so that no rule may overrule it."""


def read_heading(text: str, position: int, chosen: bool = False) -> ColumnHeading:
    words = column_key(text[:200]).split("_")
    if len(words) > 1 and words[-1] == "utc":
        words.pop()
    unit = UNIT_SPELLINGS.get(words[-1]) if len(words) > 1 else None
    if unit:
        words = words[:-2] if words[-2] == "in" else words[:-1]
    stem = "".join(words)
    return ColumnHeading(text.strip(), position, stem, unit or _SLURM_UNITS.get(stem), chosen)


def known_headings(columns: Mapping[str, str]) -> dict[str, str]:
    """Headings that betray the header row, each with its role."""
    endings = ("", *UNIT_SPELLINGS)
    known = {stem + end: role for stem, (role, _) in _RANKS.items() for end in endings}
    return known | {squashed(heading): role for role, heading in columns.items() if heading}


def candidates(header: Sequence[str], columns: Mapping[str, str]) -> dict[str, list[ColumnHeading]]:
    """For each role, the columns with the best claim to it. `columns` overrules the headings."""
    keys = [squashed(text) for text in header]
    found: dict[str, list[ColumnHeading]] = {}
    for role, wanted in columns.items():
        if wanted and squashed(wanted) not in keys:
            hint = suggest(wanted, filter(None, header))
            raise InvalidInput(f"--column {role}={wanted}: there is no such column. {hint}")
        if wanted:
            position = keys.index(squashed(wanted))
            found[role] = [read_heading(header[position], position, chosen=True)]
    taken = {headings[0].position for headings in found.values()}
    best_ranks: dict[str, int] = {}
    for position, text in enumerate(header):
        heading = read_heading(text, position)
        role, rank = _RANKS.get(heading.stem, ("", 0))
        if not role or role in columns or (position in taken and role != "start"):
            continue
        if heading.unit and role not in (*MOMENTS, *SPANS, "origin"):  # `gpu_hours` counts no GPUs.
            continue
        if rank < best_ranks.setdefault(role, rank):
            best_ranks[role], found[role] = rank, []
        if rank == best_ranks[role]:
            found.setdefault(role, []).append(heading)
    return found


def ignored(header: Sequence[str], used: Iterable[ColumnHeading]) -> tuple[str, ...]:
    positions = {heading.position for heading in used}
    names = (text.strip()[:80] for at, text in enumerate(header) if at not in positions)
    return tuple(dict.fromkeys(filter(None, names)))


def squashed(heading: str) -> str:
    return column_key(heading[:200]).replace("_", "")
