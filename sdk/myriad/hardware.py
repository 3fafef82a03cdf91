"""What the server reports about the racks: their faults, their logs and diagnoses."""

from myriad.resources import Resource


class InjectedFault(Resource):
    pool: str
    kind: str
    part: str
    time_s: float
    repair_at_s: float | None = None


class HardwareEvent(Resource):
    """An entry in a tray's or a cabinet's event log, named as in Redfish."""

    sequence: int
    time_s: float
    origin: str
    severity: str
    message_id: str
    message: str
    action: str
    # Those that it stopped, slowed or had moved.
    jobs: tuple[str, ...] = ()
    unix_s: float = 0.0


class Finding(Resource):
    part: str
    cause: str
    evidence: tuple[str, ...]
    advice: str
    # Those that its alarms have hit, and whether the alarms have all cleared.
    jobs: tuple[str, ...] = ()
    cleared: bool = False
