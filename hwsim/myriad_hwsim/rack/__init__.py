"""Cabinets at work: their power, heat and faults, and the controllers that watch them."""

from myriad_hwsim.faults.alarms import Action, Alarm, Event, Severity
from myriad_hwsim.rack.plant import Change, Plant
from myriad_hwsim.rack.speeds import Speed

__all__ = ["Action", "Alarm", "Change", "Event", "Plant", "Severity", "Speed"]
