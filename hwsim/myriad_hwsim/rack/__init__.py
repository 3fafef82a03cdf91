"""Cabinets at work: their power, heat and faults, and the controllers that watch them.

The power and heat constants, and the symptoms of each fault, are this project's own model, checked
against no real rack. A cabinet admits the power of its working supplies, counting at most the
non-spare number on each shelf, and slows all its trays if more are busy than that can run. With no
live feed, or too little power for the slowest clock, it goes dark. A card that overheats warns,
throttles, and at last switches off until its cooling is repaired. The worst cause sets a chip's
speed: causes do not multiply. Readings have no noise, so a probe raises no false alarm.
"""

from myriad_hwsim.faults.alarms import Action, Alarm, Event, Severity
from myriad_hwsim.rack.plant import Change, Plant
from myriad_hwsim.rack.speeds import Speed

__all__ = ["Action", "Alarm", "Change", "Event", "Plant", "Severity", "Speed"]
