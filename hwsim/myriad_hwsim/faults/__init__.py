"""What breaks, how often, what the controllers log, and how to reason back from the log."""

from myriad_hwsim.faults import closed_form, timings
from myriad_hwsim.faults.alarms import Action, Alarm, Event, Severity
from myriad_hwsim.faults.diagnosis import Finding, diagnose
from myriad_hwsim.faults.fault import Fault, FaultKind, Incident
from myriad_hwsim.faults.parts import fault_at, fault_on
from myriad_hwsim.faults.poisson import random_faults
from myriad_hwsim.faults.trace import read_fault_trace

__all__ = [
    "Action",
    "Alarm",
    "Event",
    "Fault",
    "FaultKind",
    "Finding",
    "Incident",
    "Severity",
    "closed_form",
    "diagnose",
    "fault_at",
    "fault_on",
    "random_faults",
    "read_fault_trace",
    "timings",
]
