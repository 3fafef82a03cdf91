"""What the kernel believes about the hardware, from alarms and heartbeats alone."""

from collections import defaultdict

from myriad_hwsim.faults import Action, Event, Severity
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.tray_messages import AlarmRaised

# Assumed: a tray that stops jobs this often within this long will do so again.
_STRIKES, _STRIKE_WINDOW_S = 3, 3 * 86400.0
_SAME_INCIDENT_S = 120.0


class Health:
    def __init__(self, inventory: Inventory) -> None:
        # Trays that cannot run anything.
        self.down: ChipSet = 0
        # Trays that still work, but show signs of failing.
        self.ailing: ChipSet = 0
        # Trays that their cabinet's remaining power supplies cannot feed.
        self.unpowered: ChipSet = 0
        # Those that have not cleared, by pool and key.
        self.alarms: dict[tuple[str, str], AlarmRaised] = {}
        self._inventory = inventory
        self._silent: ChipSet = 0
        self._condemned: dict[tuple[str, str], tuple[Action, ChipSet]] = {}
        self._strikes_s: dict[ChipSet, list[float]] = defaultdict(list)

    @property
    def unusable(self) -> ChipSet:
        return self.down | self.ailing | self.unpowered

    @property
    def unknown(self) -> ChipSet:
        """Those of real machines that do not answer, whether or not they are known to be lost."""
        silent = self._silent & ~self._inventory.simulated & ~self.left
        return self.machines_with(Event.UNREACHABLE) | silent

    @property
    def left(self) -> ChipSet:
        """Those of real machines that were stopped in good order."""
        return self.machines_with(Event.LEFT)

    def machines_with(self, event: Event) -> ChipSet:
        """The chips of those that have such an alarm about the whole machine."""
        return union(
            self._inventory.nodes.get((it.pool, it.alarm.origin), 0)
            for it in self.alarms.values()
            if it.alarm.message_id is event
        )

    def chips_out(self, raised: AlarmRaised) -> ChipSet:
        """A simulated tray is replaced whole, but a machine's other cards go on working."""
        inventory = self._inventory
        chips = inventory.across(raised.pool, raised.alarm.chips)
        return inventory.widened(chips, "tray") if chips & inventory.simulated else chips

    def note(self, raised: AlarmRaised, leased: ChipSet) -> None:
        alarm, key = raised.alarm, (raised.pool, raised.alarm.key)
        self.alarms[key] = raised
        if alarm.severity is Severity.OK:
            del self.alarms[key]
            self._condemned.pop(key, None)
        elif alarm.action in (Action.TAKE_OUT, Action.DRAIN):
            self._condemned[key] = (alarm.action, self.chips_out(raised))
        self._tally()
        if alarm.admitted_chips is not None:
            self._ration(self.chips_out(raised), alarm.admitted_chips, leased)

    def lose_contact(self, chips: ChipSet) -> None:
        self._silent |= chips
        self._tally()

    def forget(self, chips: ChipSet) -> None:
        """These trays answer again, and will repeat the alarms that they report."""
        self._silent &= ~chips
        self.alarms = {
            key: raised
            for key, raised in self.alarms.items()
            if not self._inventory.across(raised.pool, (own := raised.alarm.chips) & -own) & chips
        }
        self._condemned = {
            key: (action, trays)
            for key, (action, trays) in self._condemned.items()
            if not trays & -trays & chips
        }
        for cabinet in self._inventory.blocks(self.unpowered, "cabinet"):
            if cabinet & -cabinet & chips:
                self.unpowered &= ~cabinet
        self._tally()

    def is_repeat_offender(self, tray: ChipSet, now_s: float) -> bool:
        """Count a fault against a tray."""
        recent = [at_s for at_s in self._strikes_s[tray] if at_s > now_s - _STRIKE_WINDOW_S]
        is_new = not recent or now_s > recent[-1] + _SAME_INCIDENT_S
        self._strikes_s[tray] = recent + [now_s] * is_new
        return is_new and len(recent) + 1 >= _STRIKES

    def _ration(self, cabinet: ChipSet, admitted_chips: int, leased: ChipSet) -> None:
        """Withhold trays until the rest can be fed, the idle ones first."""
        self.unpowered &= ~cabinet
        trays = self._inventory.blocks(cabinet, "tray")
        for tray in sorted(trays, key=lambda tray: (bool(tray & leased), -tray)):
            if (cabinet & ~self.unpowered).bit_count() > admitted_chips:
                self.unpowered |= tray

    def _tally(self) -> None:
        condemned = self._condemned.values()
        self.down = self._silent | union(t for action, t in condemned if action is Action.TAKE_OUT)
        self.ailing = union(trays for action, trays in condemned if action is Action.DRAIN)
