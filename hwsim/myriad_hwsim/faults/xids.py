"""NVIDIA's Xid codes, which stand in for every vendor's card errors."""

from typing import NamedTuple

from myriad_hwsim.faults.alarms import Action


class Xid(NamedTuple):
    meaning: str
    action: Action
    advice: str


_RESTART = "Restart the job. Suspect the card only if this recurs with other jobs."
_RESET = "Reset the card, and replace it if the error returns."
_LINK = "Reset the card, and check its link cables."

XIDS = {
    13: Xid("exception in the compute engine", Action.RESTART_JOB, _RESTART),
    31: Xid("page fault", Action.RESTART_JOB, _RESTART),
    43: Xid("the card stopped a workload", Action.RESTART_JOB, _RESTART),
    45: Xid("clean-up after an earlier error", Action.RESTART_JOB, "Restart the fabric manager."),
    48: Xid("double-bit ECC error", Action.TAKE_OUT, "Test the card's memory, or replace it."),
    54: Xid("auxiliary power missing", Action.TAKE_OUT, "Inspect the card's power cables."),
    62: Xid("on-board controller halted", Action.TAKE_OUT, _RESET),
    63: Xid("memory row remapped", Action.NONE, "Nothing is needed."),
    64: Xid("remapping failed", Action.TAKE_OUT, "Reset the card, and have it replaced."),
    74: Xid("scale-up link error", Action.TAKE_OUT, _LINK),
    79: Xid("the card fell off the bus", Action.TAKE_OUT, "Restart the host; reseat the card."),
    92: Xid("many single-bit errors", Action.DRAIN, "Empty the tray, and have the card replaced."),
    94: Xid("memory error, contained", Action.RESTART_JOB, _RESTART),
    95: Xid("memory error, not contained", Action.TAKE_OUT, _RESET),
    109: Xid("context switch timed out", Action.TAKE_OUT, _RESET),
    119: Xid("firmware timeout", Action.TAKE_OUT, _RESET),
    120: Xid("firmware error", Action.TAKE_OUT, _RESET),
    140: Xid("ECC error not recovered", Action.TAKE_OUT, _RESET),
    143: Xid("initialisation failed", Action.TAKE_OUT, _RESET),
    **dict.fromkeys((144, 145, 149), Xid("scale-up link error", Action.TAKE_OUT, _LINK)),
}
CLEAN_UP = 45
DOUBLE_BIT = 48
ROW_REMAPPED = 63
OFF_THE_BUS = 79
LINK_XIDS = (74, 144, 145, 149)
