"""Slurm's reasons and states, in plain words."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from myriad.resources import Cause, Refusal

_ASK_ADMINS = "Ask the site's admins."
_SHORTER = "Give it a shorter `time_limit`."
# By the beginning of Slurm's code: what it means, and what to do.
_REASONS = {
    "None": ("Slurm has yet to consider it", ""),
    "SchedDefer": ("Slurm has yet to consider it", ""),
    "MaxMemPerLimit": ("it asks for more memory than a job may have", "Give it less `memory`."),
    "Priority": ("other jobs are ahead of it", "With a shorter `time_limit` it may fill a gap."),
    "Resources": ("it is next, and waits for running jobs to free enough nodes", ""),
    "Nodes required for job are DOWN": ("the nodes that it needs are down or spoken for", ""),
    "ReqNodeNotAvail": (
        "nodes that it needs are down, drained or reserved",
        "Before a maintenance, a `time_limit` that ends in time lets it start.",
    ),
    "NodeDown": ("a node that it needs is down", ""),
    "ReservationDeleted": ("its reservation has been deleted", "Cancel it, and submit it again."),
    "Reservation": ("its reservation has yet to begin", ""),
    "BeginTime": ("Slurm has put off its start", ""),
    "Prolog": ("the site is preparing its nodes", ""),
    "Cleaning": ("its last run is being cleared up", ""),
    "Licenses": ("it waits for a licence", ""),
    "JobHeldUser": ("it has been held", "`scontrol release {id}` lets it go on."),
    "JobHeldAdmin": ("an admin has held it", _ASK_ADMINS),
    "PartitionDown": ("its partition is down", ""),
    "PartitionInactive": ("its partition takes no jobs for now", ""),
    "PartitionTimeLimit": ("its time limit is above the partition's", _SHORTER),
    "PartitionNodeLimit": ("the partition gives no job so many nodes", "Ask for fewer chips."),
    "PartitionConfig": ("the partition has no nodes that would do", "Ask for less."),
    "BadConstraints": ("no nodes have what it asks for", "Ask for less."),
    "InvalidAccount": ("Slurm does not know its account", "Correct the tenant's `account`."),
    "AccountNotAllowed": ("its account may not use the partition", "Set the tenant's `account`."),
    "InvalidQOS": ("Slurm does not know its QOS", "Correct the tenant's `qos`."),
    "QOSNotAllowed": ("its QOS is not allowed there", "Set the tenant's `qos`."),
}
_LIMIT = re.compile(r"(QOS|Association|Assoc|(?=Max))(\w+)")
_LIMITED = {
    "Wall|Time": "running time",
    "Minutes": "its budget of hours",
    "Submit": "waiting jobs",
    "GRES": "GPUs",
    "Cpu": "cores",
    "Mem": "memory",
    "(?<!Per)Node": "nodes",
    "(?<!Per)Job": "running jobs",
}
# A partition takes no jobs at all while it is drained for maintenance.
_QUEUE_IS_FULL = re.compile(r"(Max|Grp)Submit|\(inactive or drain\)", re.IGNORECASE)


class Fate(Enum):
    """What the end of a Slurm job means for ours."""

    CANCELLED = auto()
    PREEMPTED = auto()
    # Another run would end in the same way.
    FATAL = auto()
    # Myriad's agent failed: for good if it never ran, and otherwise as a worker may.
    CRASHED = auto()
    LOST = auto()


@dataclass(frozen=True)
class End:
    fate: Fate
    cause: str


_ENDS = {
    "CANCELLED": (Fate.CANCELLED, "was cancelled outside Myriad"),
    "PREEMPTED": (Fate.PREEMPTED, "was preempted"),
    "NODE_FAIL": (Fate.LOST, "lost a node"),
    "BOOT_FAIL": (Fate.LOST, "was given a node that did not boot"),
    "TIMEOUT": (
        Fate.FATAL,
        "reached its time limit. Give a longer `time_limit`, or go on with `resume_from`",
    ),
    "DEADLINE": (Fate.FATAL, "could not end by the deadline that the site set"),
    "OUT_OF_MEMORY": (Fate.FATAL, "ran out of memory. Ask for more `memory`, or more chips"),
    "FAILED": (Fate.CRASHED, "failed"),
    "COMPLETED": (Fate.LOST, "ended early"),
    "REVOKED": (Fate.LOST, "was moved to another cluster"),
}


def end_of(id: int, state: str) -> End | None:
    """None for a state that is not final. COMPLETING hides the one that will be."""
    if state not in _ENDS:
        return None
    fate, words = _ENDS[state]
    return End(fate, f"Slurm job {id} {words}.")


def waiting(id: int, reason: str) -> Refusal:
    known = next((words for code, words in _REASONS.items() if reason.startswith(code)), None)
    meaning, advice = known or _limit(reason) or ("Slurm holds it back", "")
    message = f"it waits as Slurm job {id}: {meaning} ({reason[:200]})."
    return Refusal(cause=Cause.QUEUE, message=message, suggestion=advice.format(id=id))


def starting(id: int) -> Refusal:
    return Refusal(cause=Cause.QUEUE, message=f"Slurm job {id} has its nodes, and is starting.")


def silence(problem: str) -> Refusal:
    message = f"Slurm does not answer: {problem}."
    return Refusal(cause=Cause.QUEUE, message=message, suggestion="Myriad keeps trying.")


def mismatch() -> Refusal:
    message = "Slurm's nodes start another version of Myriad than the server's, or lose its files."
    advice = "If you have upgraded Myriad, restart the server. It tries again every few minutes."
    return Refusal(cause=Cause.SOFTWARE, message=message, suggestion=advice)


def is_queue_full(words: str) -> bool:
    return bool(_QUEUE_IS_FULL.search(words))


def refused(words: str) -> Refusal:
    if is_queue_full(words):
        message = f"Slurm takes no more of this user's jobs for now: {words}."
        return Refusal(cause=Cause.QUEUE, message=message, suggestion="Myriad keeps trying.")
    advice = "`myriad submit --dry-run` prints the script that it was given."
    return Refusal(cause=Cause.QUEUE, message=f"Slurm refused it: {words}.", suggestion=advice)


def _limit(reason: str) -> tuple[str, str] | None:
    """There are some 150 of these, such as QOSMaxGRESPerUser and AssocGrpCpuLimit."""
    if not (found := _LIMIT.match(reason)):
        return None
    whose = "QOS" if found[1] == "QOS" else "account"
    kinds = (words for code, words in _LIMITED.items() if re.search(code, found[2], re.IGNORECASE))
    what = next(kinds, "resources")
    if re.match("Min(?!utes)", found[2]):
        return f"it asks for less than its {whose}'s minimum of {what}", "Ask for more."
    if "PerJob" in found[2]:
        advice = _SHORTER if what == "running time" else "Ask for less."
        return f"it is over its {whose}'s limit on {what} for one job", advice
    return f"its {whose} has reached its limit on {what}", ""
