"""What can break. Only the injector and the plant ever hold a `Fault`."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from myriad.errors import InvalidInput, suggest
from myriad_hwsim.faults.alarms import Action
from myriad_hwsim.faults.xids import LINK_XIDS, OFF_THE_BUS, XIDS

USUAL_SLOW_SPEED = 0.7


class FaultKind(StrEnum):
    CARD = "card"
    CPU = "cpu"
    MEMORY = "memory"
    """A host's memory module. A card's memory is a card fault, such as Xid 48."""
    NIC = "nic"
    DPU = "dpu"
    DISK = "disk"
    FAN = "fan"
    BOARD = "board"
    LINK = "link"
    """A scale-up link. It only slows, unless it comes with an Xid."""
    SWITCH_TRAY = "switch_tray"
    SUPPLY = "supply"
    FEED = "feed"
    PUMP = "pump"
    LEAK = "leak"
    HANG = "hang"
    SLOW_CHIP = "slow_chip"
    SOFTWARE = "software"

    @classmethod
    def parse(cls, text: str) -> "FaultKind":
        name = text.strip().lower().replace("-", "_").replace(" ", "_")
        try:
            return cls(name)
        except ValueError:
            raise InvalidInput(
                f"Unknown kind of fault {text[:80]!r}. {suggest(name, [it.value for it in cls])}",
                "INVALID_FAULT",
            ) from None


CABINET_KINDS = frozenset(
    (FaultKind.SWITCH_TRAY, FaultKind.SUPPLY, FaultKind.FEED, FaultKind.PUMP, FaultKind.LEAK)
)
CHIP_KINDS = frozenset((FaultKind.CARD, FaultKind.HANG, FaultKind.SLOW_CHIP))
_CAN_WARN = ("card", "cpu", "memory", "nic", "dpu", "disk", "board", "link")


@dataclass(frozen=True)
class Fault:
    """One broken part. `fault_on` and `fault_at` also check it against a pool, and name it."""

    kind: FaultKind
    tray: int
    """A cabinet-level fault strikes this tray's cabinet."""
    index: int = 0
    """Which card, fan, ... of the tray, or which supply, pump, ... of the cabinet."""
    xid: int | None = None
    speed: float | None = None
    """Of a slow chip, as a share of full speed."""
    warning_s: float = 0.0
    """How long correctable errors rise before the fault strikes."""
    part: str = field(default="", compare=False)
    """Such as `tray-3/card-2` or `cabinet-0/shelf-1/supply-4`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", FaultKind.parse(self.kind))
        if problem := self._problem():
            raise InvalidInput(problem, "INVALID_FAULT")
        if not self.part:
            # Without the pool, a cabinet can only be named by one of its trays.
            owner = "cabinet-of-tray" if self.kind in CABINET_KINDS else "tray"
            object.__setattr__(self, "part", f"{owner}-{self.tray}/{leaf(self.kind, self.index)}")

    @property
    def card_xid(self) -> int:
        """The code that a card fault logs."""
        return self.xid or OFF_THE_BUS

    @property
    def clears_itself(self) -> bool:
        """Whether it needs no repair: at most the job must restart."""
        if self.kind is FaultKind.CARD:
            return XIDS[self.card_xid].action in (Action.NONE, Action.RESTART_JOB)
        return self.kind is FaultKind.SOFTWARE

    def _problem(self) -> str | None:
        if self.xid is not None:
            known = {FaultKind.CARD: tuple(XIDS), FaultKind.LINK: LINK_XIDS}.get(self.kind)
            if known is None:
                return f"Only card and link faults have an Xid, not a {self.kind} fault."
            if self.xid not in known:
                listed = ", ".join(map(str, known))
                return f"A {self.kind} fault has no Xid {self.xid}. Choose from: {listed}."
        if self.speed is not None:
            if self.kind is not FaultKind.SLOW_CHIP:
                return f"Only a slow_chip fault has a speed, not a {self.kind} fault."
            if not 0 < self.speed < 1:
                return f"A slow chip's speed lies between 0 and 1, such as 0.7, not {self.speed:g}."
        if not 0 <= self.warning_s < math.inf:
            return f"A warning lasts 0 seconds or more, not {self.warning_s:g}."
        if self.warning_s and self.kind not in _CAN_WARN:
            return f"A {self.kind} fault gives no warning. These do: {', '.join(_CAN_WARN)}."
        return None


class Incident(NamedTuple):
    """Inject `fault` at `time_s`, and repair it `repair_s` later."""

    time_s: float
    pool: str
    fault: Fault
    repair_s: float


def leaf(kind: FaultKind, index: int) -> str:
    """The last step of a part's name."""
    match kind:
        case FaultKind.BOARD | FaultKind.SOFTWARE:
            return kind.value
        case FaultKind.LEAK:
            return "loop"
    return f"{'card' if kind in CHIP_KINDS else kind.replace('_', '-')}-{index}"
